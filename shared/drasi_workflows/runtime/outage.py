"""Waits out an outage of the state store, so that what was taken before it is entered first after it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf

from drasi_workflows.timing import stopwatch

_TRY_SECONDS = 0.1
# Other replicas hold messages too, and need a moment to enter them.
_CALM_SECONDS = 1
_LOOK_SECONDS = 1


class Outage:
    """Those whose call failed wait in line. One at a time tries again, and its success lets them all go on."""

    def __init__(self) -> None:
        self.calm_until = -inf
        """No wait for a missing change counts as having begun before this time."""
        self._looked_at = self._worked_at = -inf
        self._line: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_on(self) -> bool:
        return bool(self._line)

    async def wait_to_try_again(self, deadline: float = inf) -> None:
        self._line.append(go := asyncio.get_running_loop().create_future())
        self._timer = self._timer or asyncio.get_running_loop().call_later(_TRY_SECONDS, self._let_one_try)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline if deadline < inf else None):
                await go

    async def has_worked_since(self, time: float, can_write: Callable[[], Awaitable[bool]]) -> bool:
        """If so, and a key's call still fails, the trouble is that key's alone. It looks only now and then."""
        if stopwatch() - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = stopwatch()
            if await can_write():
                self._worked_at = stopwatch()
                self.end()
        return self._worked_at > time

    def end(self) -> None:
        """Call it when a call that had failed succeeds."""
        self.calm_until = stopwatch() + _CALM_SECONDS
        while self._line:
            self._let_go()

    def _let_one_try(self) -> None:
        while self._line and self._line[0].done():
            self._line.popleft()
        if self._line:
            self._let_go()
        self._timer = (
            asyncio.get_running_loop().call_later(_TRY_SECONDS, self._let_one_try) if self._line else None
        )

    def _let_go(self) -> None:
        if not (go := self._line.popleft()).done():
            go.set_result(None)
