"""The Dapr topic trigger, and one for the messages that it hands back on Redis. Each gets the whole CloudEvent."""

import asyncio
import os
from functools import partial

import azure.functions as func

from drasi_workflows.config.settings import PUBSUB_NAME, TOPIC_NAME
from drasi_workflows.errors import ConfigError
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import FUNCTIONS_TOPIC
from drasi_workflows.transports.topics import PubSub


def blueprint(reaction: Reaction) -> func.Blueprint:
    if not os.environ.get(PUBSUB_NAME):
        raise ConfigError(f"{TOPIC_NAME} is set, so set {PUBSUB_NAME} to its Dapr pub/sub component.")
    functions, pubsub = func.Blueprint(), PubSub(os.environ[PUBSUB_NAME], reaction.config)

    @functions.dapr_topic_trigger("event", f"%{PUBSUB_NAME}%", f"%{TOPIC_NAME}%")
    async def on_topic_message(event: str) -> None:
        await deliver(event, is_retry=False)

    @functions.dapr_topic_trigger("event", f"%{PUBSUB_NAME}%", pubsub.retry_topic)
    async def on_topic_retry(event: str) -> None:
        await deliver(event, is_retry=True)

    async def deliver(event: str, *, is_retry: bool) -> None:
        body = event.encode(errors="surrogatepass")
        handle = partial(reaction.handle, body, transport=FUNCTIONS_TOPIC)
        # On Redis that is far past Dapr's processingTimeout, after which it delivers again.
        async with asyncio.timeout(FUNCTIONS_TOPIC.holds_seconds):
            await pubsub.deliver(body, handle, is_retry=is_retry)

    return functions
