"""The reaction's triggers for Azure Functions, one module for each. `register(app)` adds them to any app."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import azure.functions as func

from drasi_workflows.config import Config, load_file, settings
from drasi_workflows.decision import Observer
from drasi_workflows.errors import ConfigError
from drasi_workflows.functions import drasi_server, health, host_json, http, poison, queue, service_bus, topic
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.telemetry import log

__all__ = ["register"]

_WAYS_IN = {
    settings.QUEUE_NAME: queue.blueprint,
    settings.SERVICE_BUS_QUEUE: service_bus.blueprint,
    settings.TOPIC_NAME: topic.blueprint,
    settings.HTTP_ROUTE: http.blueprint,
    settings.SERVER_TOKEN: drasi_server.blueprint,
}
_CONNECTIONS = {
    settings.QUEUE_NAME: settings.QUEUE_CONNECTION,
    settings.SERVICE_BUS_QUEUE: settings.SERVICE_BUS_CONNECTION,
}


def register(
    app: func.FunctionApp,
    *,
    folder: str | os.PathLike[str] | None = None,
    observers: Sequence[Observer] = (),
) -> None:
    """Adds each trigger whose settings are present. Call it once, at the top level of `function_app.py`.

    `folder` holds `host.json` and the configuration, and is by default the function app's own. Each observer is
    called with every `Decision`. Raises ConfigError, which stops the app, for a bad configuration or setting.
    """
    root = Path(folder or os.environ.get("AzureWebJobsScriptRoot") or Path.cwd())  # noqa: SIM112
    config = load_file(root / (os.environ.get(settings.REACTION_CONFIG) or settings.DEFAULT_CONFIG_FILE))
    builders = [build for setting, build in _WAYS_IN.items() if os.environ.get(setting)]
    if not builders:
        raise ConfigError(f"The reaction has no trigger. Set one of {', '.join(_WAYS_IN)}.")
    _require_connections()
    if os.environ.get(settings.QUEUE_NAME):
        for warning in host_json.warnings(root / "host.json"):
            log.warning("%s", warning)
        if config.state_store:
            builders.append(poison.blueprint)
    if os.environ.get(settings.HEALTH_ROUTE):
        builders.append(health.blueprint)
    reaction = Reaction(config, observers=observers)
    blueprints = [build(reaction) for build in builders]
    _check_with_dapr(config)
    for blueprint in blueprints:
        app.register_functions(blueprint)


def _require_connections() -> None:
    """The host would only switch off the one function, and the app would pass for healthy."""
    for setting, connection in _CONNECTIONS.items():
        # An identity's settings add a suffix to the name, and Azure adds a prefix to a connection string's.
        is_given = any(value and connection in name.upper() for name, value in os.environ.items())
        if os.environ.get(setting) and not is_given:
            raise ConfigError(f"{setting} is set, so set {connection} too.")


def _check_with_dapr(config: Config) -> None:
    """Raises ConfigError for a configuration that the sidecar, if it is up already, cannot serve."""

    async def check() -> None:
        async with Reaction(config):
            pass

    # The worker imports the app inside its running loop and has no start-up hook, so this takes a loop of its own.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, check()).result()
