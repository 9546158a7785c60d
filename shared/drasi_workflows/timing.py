"""The wall clock, pauses between tries, and pacing."""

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


class Pacer:
    """Spaces turns evenly."""

    def __init__(self, per_second: float | None, clock: Clock, longest_ms: float = 3_000) -> None:
        self._longest_ms = longest_ms
        self._interval_ms = 1000 / per_second if per_second else 0
        self._clock = clock
        self._next_ms = 0.0

    async def take_turn(self) -> bool:
        """False, at once, if the turn is so far off that the message should wait on its queue."""
        if not self._interval_ms:
            return True
        now = self._clock()
        turn = max(self._next_ms, now)
        if turn - now > self._longest_ms:
            return False
        self._next_ms = turn + self._interval_ms
        await asyncio.sleep((turn - now) / 1000)
        return True
