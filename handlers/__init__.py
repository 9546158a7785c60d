"""One module per trigger. The host cannot index a trigger without its settings, so each loads only with them."""

import os
from importlib import import_module

import azure.functions as func

from drasi_workflows.config import settings
from handlers.current import check_at_start_up, current_reaction

_MODULES = {
    settings.QUEUE_NAME: "queue",
    settings.SERVICE_BUS_QUEUE: "service_bus",
    settings.TOPIC_NAME: "topic",
    settings.HTTP_ROUTE: "http",
}


def configured_blueprints() -> list[func.Blueprint]:
    """Raises ConfigError, which stops the app."""
    check_at_start_up()
    # With no setting at all, the host's own error names the one that the queue trigger lacks.
    names = [module for setting, module in _MODULES.items() if os.environ.get(setting)] or ["queue"]
    if os.environ.get(settings.QUEUE_NAME) and current_reaction().config.state_store:
        names.append("poison")
    return [import_module(f"handlers.{name}").blueprint for name in names]
