"""The wall clock and the stopwatch, pauses between tries, and pacing."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime
from typing import TypeVar

from drasi_workflows.errors import Unavailable, Unclear

T = TypeVar("T")
Clock = Callable[[], int]

_TRIES = 4


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def stopwatch() -> float:
    """Seconds on a clock that never jumps. Every wait is measured with it."""
    return asyncio.get_running_loop().time()


def iso_time(time_ms: int) -> str:
    return (
        datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )


def pauses(first_seconds: float, longest_seconds: float) -> Iterator[float]:
    """Doubling, with jitter, without end."""
    pause = first_seconds
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, longest_seconds)


async def retried(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats a call briefly while it fails without effect."""
    waits = pauses(0.05, 1)
    for _ in range(_TRIES - 1):
        try:
            return await call()
        except Unclear:
            raise
        except Unavailable:
            await asyncio.sleep(next(waits))
    return await call()


class Alarm:
    """Lets one task sleep until a time on the stopwatch, or until another task rings."""

    __slots__ = ("_has_rung", "_sleep")

    def __init__(self) -> None:
        self._has_rung = False
        self._sleep: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._has_rung = True
        self._wake()

    def reset(self) -> None:
        self._has_rung = False

    async def wait(self, until: float) -> bool:
        """Whether it has rung since the last `reset`."""
        if not self._has_rung:
            loop = asyncio.get_running_loop()
            # A timer may fire a hair early, and its sleeper must then find that the time has come.
            timer = loop.call_at(max(until, loop.time()) + 0.0005, self._wake)
            self._sleep = loop.create_future()
            try:
                await self._sleep
            finally:
                timer.cancel()
        return self._has_rung

    def _wake(self) -> None:
        if self._sleep and not self._sleep.done():
            self._sleep.set_result(None)


class Pacer:
    """Spaces turns evenly."""

    def __init__(self, per_second: float | None, longest_seconds: float = 3) -> None:
        self._longest_seconds = longest_seconds
        self._interval = 1 / per_second if per_second else 0
        self._next = 0.0

    async def take_turn(self) -> bool:
        """False, at once, if the turn is so far off that the message should wait on its queue."""
        if not self._interval:
            return True
        now = stopwatch()
        turn = max(self._next, now)
        if turn - now > self._longest_seconds:
            return False
        self._next = turn + self._interval
        await asyncio.sleep(turn - now)
        return True
