"""The Dapr topic trigger. It gets the whole CloudEvent, and an exception hands that back."""

import asyncio
import os
from functools import partial

import azure.functions as func

from drasi_workflows import ConfigError
from drasi_workflows.config import settings
from drasi_workflows.runtime.redelivery import FUNCTIONS_TOPIC
from drasi_workflows.transports.redis_streams import PubSub, repeat_while
from handlers.current import current_reaction

if not os.environ.get(settings.PUBSUB_NAME):
    raise ConfigError(
        f"{settings.TOPIC_NAME} is set, so set {settings.PUBSUB_NAME} to its Dapr pub/sub component."
    )

_pubsub = PubSub(os.environ[settings.PUBSUB_NAME])

blueprint = func.Blueprint()


@blueprint.dapr_topic_trigger("event", "%DRASI_PUBSUB_NAME%", "%DRASI_TOPIC_NAME%")
async def on_topic_message(event: str) -> None:
    handle = partial(current_reaction().handle, event, transport=FUNCTIONS_TOPIC)
    if await _pubsub.drops_hand_backs():
        # That is far past Dapr's processingTimeout, after which it delivers again.
        await asyncio.wait_for(repeat_while(lambda _: True, handle), FUNCTIONS_TOPIC.holds_seconds)
    else:
        await handle()
