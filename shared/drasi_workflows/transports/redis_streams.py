"""Hands messages back where Dapr would drop them.

From Dapr 1.17 on, its Redis pub/sub acknowledges a message that the app has asked it to retry. Only a message
whose `processingTimeout` has passed without an answer is delivered again.
"""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.sidecar import Sidecar
from drasi_workflows.errors import RetryLater, Unavailable
from drasi_workflows.runtime.redelivery import pause_seconds
from drasi_workflows.telemetry import log, warn_now_and_then
from drasi_workflows.text import quoted

_DROPS_SINCE = [1, 17]


class PubSub:
    def __init__(self, name: str) -> None:
        self.name = name
        self._drops: bool | None = None

    async def drops_hand_backs(self, *, if_unknown: bool = True) -> bool:
        """It is unknown for as long as the sidecar cannot be asked, or lacks the component."""
        if self._drops is None:
            with suppress(Unavailable):
                self._drops = await self._ask()
        return if_unknown if self._drops is None else self._drops

    async def publish(self, topic: str, cloud_event: bytes) -> None:
        path = f"/publish/{quote(self.name, safe='')}/{quote(topic, safe='')}"
        headers = {"Content-Type": "application/cloudevents+json"}
        async with _sidecar() as sidecar:
            reply = await sidecar.call("POST", path, cloud_event, repeatable=True, headers=headers)
        if reply.status >= 300:
            raise Unavailable(f"Dapr did not publish to {quoted(topic)} ({reply.error_code}).")

    async def _ask(self) -> bool | None:
        async with _sidecar() as sidecar:
            metadata = await sidecar.metadata()
        types = {each.get("name"): each.get("type") for each in metadata.get("components") or ()}
        if self.name not in types:
            return None
        # A runtime that was built from source calls its version "edge".
        version = [int(part) for part in re.findall(r"\d+", str(metadata.get("runtimeVersion")))[:2]]
        drops = types[self.name] == "pubsub.redis" and (not version or version >= _DROPS_SINCE)
        if drops and not metadata.get("resiliencies"):
            log.warning(
                "This Dapr drops the messages of %s that it cannot deliver while we are down. Give that "
                "component a Resiliency policy with an inbound retry of maxRetries: -1, if it has none.",
                quoted(self.name),
            )
        return drops


@asynccontextmanager
async def _sidecar() -> AsyncIterator[Sidecar]:
    """These calls are rare, and the Functions worker has no hook to close a lasting session in."""
    sidecar = Sidecar(DaprSettings.from_environment())
    try:
        yield sidecar
    finally:
        await sidecar.close()


async def repeat_while(applies: Callable[[RetryLater], bool], call: Callable[[], Awaitable[None]]) -> None:
    """Repeats the call until it gets past such faults, so that Dapr has no answer until then."""
    for deliveries in itertools.count(1):
        try:
            return await call()
        except RetryLater as error:
            if not applies(error):
                raise
            warn_now_and_then(f"Waiting: {error}")
            await asyncio.sleep(pause_seconds(error, deliveries))
    return None
