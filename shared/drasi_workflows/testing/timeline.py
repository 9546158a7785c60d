"""The sandbox's clock, and the work that is due on it.

Whatever waits, waits on an event loop. Where a real loop would sleep, ours does the work that is due, and if there
is none, moves the clock. So everything runs in one order, in the caller's thread, and takes no time.
"""

import asyncio
import heapq
import itertools
import selectors
from collections.abc import Callable, Coroutine
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any, TypeVar

from drasi_workflows.authoring.client.connection import blocking

T = TypeVar("T")
_MICROSECOND = timedelta(microseconds=1)
_MOST_WORK_AT_ONE_TIME = 20_000


class Timeline:
    def __init__(self, start: datetime) -> None:
        self.now = self._start = start
        self.loop = _Loop(self)
        """For the test's own calls, and for the reaction, whose tasks go on between them."""
        self._due: list[tuple[datetime, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._work_at_this_time = 0
        self._is_running = False
        self._failure: BaseException | None = None

    def seconds(self) -> float:
        return (self.now - self._start).total_seconds()

    def at(self, time: datetime, work: Callable[[], None]) -> None:
        heapq.heappush(self._due, (max(time, self.now), next(self._order), work))

    def soon(self, work: Callable[[], None]) -> None:
        self.at(self.now, work)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """A test's call begins and ends with everything at rest. An activity's call is part of the unrest."""
        if self._is_running:
            with closing(_Loop(self)) as loop:
                return blocking(work, loop)
        self._is_running, self._work_at_this_time = True, 0
        try:
            return blocking(self._between_rests(work), self.loop)
        finally:
            self._is_running = False

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Returns when nothing is due and the condition holds, or after `seconds`."""
        loop = asyncio.get_running_loop()
        assert isinstance(loop, _Loop)
        met = loop.create_future()
        loop.conditions[met] = condition
        try:
            await asyncio.wait([met], timeout=seconds)
        finally:
            del loop.conditions[met]

    def close(self) -> None:
        async def cancel_all() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self._due.clear()
        self._failure = None
        blocking(cancel_all(), self.loop)
        self.loop.close()

    def wait(self, loop: "_Loop", seconds: float | None) -> None:
        """In place of a sleep."""
        if self._due and self._due[0][0] <= self.now and not self._failure:
            self._work(loop, heapq.heappop(self._due)[2])
        elif met := [future for future, condition in loop.conditions.items() if condition()]:
            for future in met:
                future.set_result(None)
        else:
            times = [self._due[0][0]] if self._due else []
            if seconds is not None:
                times.append(self.now + max(timedelta(seconds=seconds), _MICROSECOND))
            self.now, self._work_at_this_time = min(times), 0
        # An activity that called the client may have caught it, so every loop raises it again.
        if self._failure:
            raise self._failure

    def _work(self, loop: "_Loop", work: Callable[[], None]) -> None:
        # Workflow code and activities run outside any event loop, as they do in Dapr's threads.
        asyncio._set_running_loop(None)
        try:
            self._work_at_this_time += 1
            if self._work_at_this_time > _MOST_WORK_AT_ONE_TIME:
                raise RuntimeError(
                    f"The workflows took {_MOST_WORK_AT_ONE_TIME:,} steps while no time passed. Activities take no "
                    "time in a sandbox, so a loop that never ends needs a flow.sleep()."
                )
            work()
        except Exception as error:
            self._failure = self._failure or error
        finally:
            asyncio._set_running_loop(loop)

    async def _between_rests(self, work: Coroutine[Any, Any, T]) -> T:
        with closing(work):
            await self.until(lambda: True)
            result = await work
        await self.until(lambda: True)
        return result


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, timeline: Timeline) -> None:
        self.conditions: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._timeline = timeline
        super().__init__(_Selector(lambda seconds: timeline.wait(self, seconds)))

    def time(self) -> float:
        return self._timeline.seconds()


class _Selector(selectors.SelectSelector):
    def __init__(self, wait: Callable[[float | None], None]) -> None:
        super().__init__()
        self._wait = wait

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout != 0:
            self._wait(timeout)
        return []
