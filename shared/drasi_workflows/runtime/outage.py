"""Waits out an outage of the state store, so that what was taken before it is entered first after it.

Whoever meets a failure waits here. One task probes the store, and its success lets them all go on together.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from math import inf

from drasi_workflows.errors import Unavailable
from drasi_workflows.runtime.in_flight import Message
from drasi_workflows.telemetry import warn_now_and_then
from drasi_workflows.timing import stopwatch

_PROBE_SECONDS = 0.1
# A sidecar that starts together with us is not worth a warning.
_QUIET_PROBES = 10
# Other replicas hold messages too, and need a moment to enter them.
_CALM_SECONDS = 1


class Outage:
    def __init__(self, probe: Callable[[], Awaitable[None]]) -> None:
        """`probe` raises Unavailable for as long as the outage lasts."""
        self.error: Unavailable | None = None
        """The last failure, until a probe succeeds."""
        self.calm_until = -inf
        """No wait for a missing change counts as having begun before this time."""
        self._probe = probe
        self._probing: asyncio.Task[None] | None = None
        self._is_closed = False
        self._hand_backs: dict[Message, asyncio.TimerHandle | None] = {}

    @property
    def rounds_count_from(self) -> float:
        """A message that comes round during an outage says nothing of those that are stuck behind it."""
        return inf if self.error else self.calm_until

    def note(self, error: Unavailable) -> None:
        """A call to the store has failed."""
        is_news, self.error = self.error is None, error
        for message in self._hand_backs if is_news else ():
            self.watch(message)
        self._start_probing()

    async def wait(self, seconds: float = inf) -> bool:
        """Until a probe succeeds or we close; False if the time is up first. Raises a probe's ConfigError."""
        probing = self._start_probing()
        if probing and not (await asyncio.wait([probing], timeout=seconds if seconds < inf else None))[0]:
            return False
        if probing and not probing.cancelled():
            probing.result()
        return True

    def stay_calm(self) -> None:
        """Call it when a call that had failed succeeds."""
        self.calm_until = stopwatch() + _CALM_SECONDS

    def watch(self, message: Message) -> None:
        """From now on, the message is handed back once an outage has lasted as long as its transport allows."""
        self._hand_backs[message] = None
        if self.error and (seconds := message.transport.holds_seconds) < inf:
            loop = asyncio.get_running_loop()
            self._hand_backs[message] = loop.call_later(seconds, message.answer_now, self.error)

    def stop_watching(self, message: Message) -> None:
        if timer := self._hand_backs.pop(message):
            timer.cancel()

    async def close(self) -> None:
        self._is_closed = True
        if self._probing:
            self._probing.cancel()
            await asyncio.wait([self._probing])

    def _start_probing(self) -> asyncio.Task[None] | None:
        if not self._is_closed and (self._probing is None or self._probing.done()):
            self._probing = asyncio.create_task(self._probe_until_served())
        return self._probing

    async def _probe_until_served(self) -> None:
        for tries in count(1):
            try:
                await self._probe()
                break
            except Unavailable as error:
                self.note(error)
                if tries > _QUIET_PROBES:
                    warn_now_and_then(str(error))
            await asyncio.sleep(_PROBE_SECONDS)
        if tries > 1:
            self.stay_calm()
        self.error = None
        for message in [message for message, timer in self._hand_backs.items() if timer]:
            self.stop_watching(message)
            self.watch(message)
