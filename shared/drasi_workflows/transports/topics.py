"""Hands a message of a Dapr topic back. On Redis, that means publishing it again on a topic of our own.

From Dapr 1.17 on, its Redis pub/sub acknowledges a message that the app has asked it to retry, unless a
resiliency policy retries it in place. That holds up all the messages behind it.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.parse import quote

import msgspec

from drasi_workflows.config import Config
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.sidecar import Sidecar
from drasi_workflows.errors import DrasiWorkflowsError, Unavailable
from drasi_workflows.runtime.redelivery import holds_up_stream, repeat_while
from drasi_workflows.telemetry import log, warn_now_and_then
from drasi_workflows.text import quoted
from drasi_workflows.timing import stopwatch

_ROUND_SECONDS = 0.5


class _CloudEvent(msgspec.Struct):
    data: msgspec.Raw


class PubSub:
    def __init__(self, name: str, config: Config) -> None:
        self.name = name
        self.retry_topic = f"{config.name}-retries"
        """Whoever calls `deliver` must subscribe to it."""
        self._is_redis: bool | None = None
        self._this_round: set[int] = set()
        self._round_began_at = 0.0

    async def deliver(
        self, cloud_event: bytes, handle: Callable[[], Awaitable[None]], *, is_retry: bool
    ) -> None:
        """Returns when the message can be acknowledged. It raises only where the broker will deliver it again."""
        if not await self._may_be_redis():
            return await handle()
        try:
            # An outage holds up the stream, which keeps its order. Anything else must let other messages pass.
            return await repeat_while(holds_up_stream, handle)
        except DrasiWorkflowsError as error:
            if not await self._may_be_redis():
                raise
            if is_retry:
                warn_now_and_then(f"Handed back: {error}")
                await self._pause_once_a_round(cloud_event)
        return await repeat_while(holds_up_stream, partial(self._publish, cloud_event))

    async def _pause_once_a_round(self, cloud_event: bytes) -> None:
        """A pause keeps every other message out, so there is one for each round and not for each message."""
        if (name := _name_of(cloud_event)) in self._this_round:
            await asyncio.sleep(self._round_began_at + _ROUND_SECONDS - stopwatch())
            self._this_round.clear()
            self._round_began_at = stopwatch()
        self._this_round.add(name)

    async def _publish(self, cloud_event: bytes) -> None:
        path = f"/publish/{quote(self.name, safe='')}/{quote(self.retry_topic, safe='')}"
        headers = {"Content-Type": "application/cloudevents+json"}
        async with _sidecar() as sidecar:
            reply = await sidecar.call("POST", path, cloud_event, repeatable=True, headers=headers)
        if reply.status >= 300:
            raise Unavailable(f"Dapr did not publish to {quoted(self.retry_topic)} ({reply.error_code}).")

    async def _may_be_redis(self) -> bool:
        """It may be for as long as the sidecar cannot be asked, or lacks the component."""
        if self._is_redis is None:
            with suppress(Unavailable):
                self._is_redis = await self._ask_if_redis()
        return self._is_redis is not False

    async def _ask_if_redis(self) -> bool | None:
        async with _sidecar() as sidecar:
            metadata = await sidecar.metadata()
        types = {each.get("name"): each.get("type") for each in metadata.get("components") or ()}
        if self.name not in types:
            return None
        is_redis: bool = types[self.name] == "pubsub.redis"
        if is_redis and not metadata.get("resiliencies"):
            log.warning(
                "From version 1.17, Dapr drops the messages of %s that it cannot deliver while we are down. Give "
                "that component a Resiliency policy with an inbound retry of maxRetries: -1, if it has none.",
                quoted(self.name),
            )
        return is_redis


def _name_of(cloud_event: bytes) -> int:
    """Dapr rewrites a CloudEvent's envelope each time that it is published, but not its data."""
    with suppress(msgspec.DecodeError):
        return hash(bytes(msgspec.json.decode(cloud_event, type=_CloudEvent).data))
    return 0


@asynccontextmanager
async def _sidecar() -> AsyncIterator[Sidecar]:
    """These calls are rare, and the Functions worker has no hook to close a lasting session in."""
    sidecar = Sidecar(DaprSettings.from_environment())
    try:
        yield sidecar
    finally:
        await sidecar.close()
