"""The Dapr topic trigger, and one for the messages that it hands back on Redis. Each gets the whole CloudEvent."""

import asyncio
import os
from functools import partial

import azure.functions as func

from drasi_workflows import ConfigError
from drasi_workflows.config import settings
from drasi_workflows.runtime.redelivery import FUNCTIONS_TOPIC
from drasi_workflows.transports.topics import PubSub
from handlers.current import current_reaction

if not os.environ.get(settings.PUBSUB_NAME):
    raise ConfigError(
        f"{settings.TOPIC_NAME} is set, so set {settings.PUBSUB_NAME} to its Dapr pub/sub component."
    )

_pubsub = PubSub(os.environ[settings.PUBSUB_NAME], current_reaction().config)

blueprint = func.Blueprint()


@blueprint.dapr_topic_trigger("event", "%DRASI_PUBSUB_NAME%", "%DRASI_TOPIC_NAME%")
async def on_topic_message(event: str) -> None:
    await _deliver(event, is_retry=False)


@blueprint.dapr_topic_trigger("event", "%DRASI_PUBSUB_NAME%", _pubsub.retry_topic)
async def on_topic_retry(event: str) -> None:
    await _deliver(event, is_retry=True)


async def _deliver(event: str, *, is_retry: bool) -> None:
    body = event.encode(errors="surrogatepass")
    handle = partial(current_reaction().handle, body, transport=FUNCTIONS_TOPIC)
    # On Redis that is far past Dapr's processingTimeout, after which it delivers again.
    async with asyncio.timeout(FUNCTIONS_TOPIC.holds_seconds):
        await _pubsub.deliver(body, handle, is_retry=is_retry)
