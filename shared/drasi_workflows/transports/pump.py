"""Works off a stream of jobs as a queue would: many at once, and a job that is handed back comes again."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from drasi_workflows.errors import CannotPark, RetryLater, Unavailable
from drasi_workflows.runtime.redelivery import holds_up_stream, pause_seconds, repeat_while
from drasi_workflows.telemetry import warn_now_and_then
from drasi_workflows.transports import IN_FLIGHT, PATIENCE_SECONDS

Job = TypeVar("Job")

_AGAIN_SECONDS = 1
_TELL_AFTER_SECONDS = 5
# Other jobs may pass those of a dead app, until this many wait in memory.
_MAX_PASSED_BY = 20_000


async def pump(
    jobs: AsyncIterable[Job],
    do: Callable[[Job], Awaitable[object]],
    *,
    do_after_end: Callable[[Job], Awaitable[object]] | None = None,
    in_flight: int = IN_FLIGHT,
    patience_seconds: float = PATIENCE_SECONDS,
) -> None:
    """Raises Unavailable once Dapr has let no job finish for `patience_seconds`.

    `do_after_end` takes the place of `do` once the stream has ended and each of its jobs has been tried.
    """
    try:
        async with asyncio.TaskGroup() as tasks:
            await _Pump(tasks, do, in_flight=in_flight, patience=patience_seconds).run(
                jobs, do_after_end or do
            )
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


class _Pump(Generic[Job]):
    def __init__(
        self,
        tasks: asyncio.TaskGroup,
        do: Callable[[Job], Awaitable[object]],
        *,
        in_flight: int,
        patience: float,
    ) -> None:
        self._tasks = tasks
        self._do = do
        self._patience_seconds = patience
        self._note = f"Trying again for up to {patience:g} s."
        self._now = asyncio.get_running_loop().time
        self._room = asyncio.Semaphore(in_flight)
        self._handed_back: deque[tuple[float, Job]] = deque()
        self._untried = _Count()
        self._unfinished = _Count()
        self._backlog_until = 0.0
        self._last_finish = self._last_failure = self._now()
        self._outage_since: float | None = None

    async def run(self, jobs: AsyncIterable[Job], do_after_end: Callable[[Job], Awaitable[object]]) -> None:
        redelivery = self._tasks.create_task(self._redeliver())
        async for job in jobs:
            self._untried.add(1)
            self._unfinished.add(1)
            if is_backlog := self._room.locked():
                self._backlog_until = float("inf")
            await self._deliver(job, is_first=True)
            if is_backlog:
                self._backlog_until = self._now() + _AGAIN_SECONDS
        self._backlog_until = 0
        await self._untried.is_zero.wait()
        self._do = do_after_end
        await self._unfinished.is_zero.wait()
        redelivery.cancel()

    async def _deliver(self, job: Job, *, is_first: bool = False) -> None:
        await self._room.acquire()
        self._tasks.create_task(self._work(job, is_first=is_first))

    async def _redeliver(self) -> None:
        # A job goes to the back, behind all input that is waiting. The rules count on that:
        # they give up on a missing change once the queue has gone round.
        while True:
            if self._handed_back and max(self._handed_back[0][0], self._backlog_until) <= self._now():
                await self._deliver(self._handed_back.popleft()[1])
            else:
                await asyncio.sleep(_AGAIN_SECONDS / 20)

    async def _work(self, job: Job, *, is_first: bool) -> None:
        try:
            with suppress(CannotPark):
                await repeat_while(self._keeps_its_place, partial(self._do, job), note=self._note)
        except RetryLater as error:
            if isinstance(error, Unavailable) and self._has_lost_patience:
                raise
            if self._now() - self._last_finish > _TELL_AFTER_SECONDS:
                warn_now_and_then(f"Waiting: {error}")
            self._handed_back.append((self._now() + pause_seconds(error, deliveries=1), job))
        else:
            self._unfinished.add(-1)
            self._last_finish, self._outage_since = self._now(), None
        finally:
            self._untried.add(-is_first)
            self._room.release()

    def _keeps_its_place(self, error: RetryLater) -> bool:
        """In an outage it does, so that no more input piles up in memory. This also times the outage."""
        if not isinstance(error, Unavailable):
            if self._now() - self._last_failure > PATIENCE_SECONDS:
                self._outage_since = None
            return False
        self._outage_since, self._last_failure = self._outage_since or self._now(), self._now()
        return not self._has_lost_patience and (
            holds_up_stream(error) or len(self._handed_back) >= _MAX_PASSED_BY
        )

    @property
    def _has_lost_patience(self) -> bool:
        return self._outage_since is not None and self._now() - self._outage_since >= self._patience_seconds


class _Count:
    def __init__(self) -> None:
        self._value = 0
        self.is_zero = asyncio.Event()
        self.is_zero.set()

    def add(self, amount: int) -> None:
        self._value += amount
        if self._value:
            self.is_zero.clear()
        else:
            self.is_zero.set()
