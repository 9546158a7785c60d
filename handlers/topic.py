"""The Dapr topic trigger. It gets the whole CloudEvent, and an exception hands that back."""

import os

import azure.functions as func

from drasi_workflows import ConfigError
from drasi_workflows.config import settings
from handlers.current import current_reaction

if not os.environ.get(settings.PUBSUB_NAME):
    raise ConfigError(
        f"{settings.TOPIC_NAME} is set, so set {settings.PUBSUB_NAME} to its Dapr pub/sub component."
    )

blueprint = func.Blueprint()


@blueprint.dapr_topic_trigger("event", "%DRASI_PUBSUB_NAME%", "%DRASI_TOPIC_NAME%")
async def on_topic_message(event: str) -> None:
    await current_reaction().handle(event)
