"""The Dapr topic trigger. It gets the whole CloudEvent, and an exception hands that back."""

import asyncio
import os
from functools import partial

import azure.functions as func

from drasi_workflows import ConfigError, RetryLater
from drasi_workflows.config import settings
from drasi_workflows.transports.redis_streams import PubSub, outlast
from handlers.current import current_reaction

if not os.environ.get(settings.PUBSUB_NAME):
    raise ConfigError(
        f"{settings.TOPIC_NAME} is set, so set {settings.PUBSUB_NAME} to its Dapr pub/sub component."
    )

# Far past Dapr's processingTimeout, after which it delivers again, and short of any function timeout.
_LONGEST_HOLD_SECONDS = 240
_pubsub = PubSub(os.environ[settings.PUBSUB_NAME])

blueprint = func.Blueprint()


@blueprint.dapr_topic_trigger("event", "%DRASI_PUBSUB_NAME%", "%DRASI_TOPIC_NAME%")
async def on_topic_message(event: str) -> None:
    handle = partial(current_reaction().handle, event)
    if await _pubsub.drops_hand_backs():
        await asyncio.wait_for(outlast(RetryLater, handle), _LONGEST_HOLD_SECONDS)
    else:
        await handle()
