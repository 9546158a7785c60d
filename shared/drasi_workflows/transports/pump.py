"""Works off a stream of jobs as a queue would: many at once, and a job that is handed back comes again."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Generic, TypeVar

from drasi_workflows.errors import CannotPark, RetryLater, Unavailable
from drasi_workflows.runtime.redelivery import holds_up_stream, pause_seconds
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
    in_flight: int = IN_FLIGHT,
    patience_seconds: float = PATIENCE_SECONDS,
) -> None:
    """Raises Unavailable once Dapr has let no job finish for `patience_seconds`."""
    try:
        async with asyncio.TaskGroup() as tasks:
            await _Pump(tasks, do, in_flight, patience_seconds).run(jobs)
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


class _Pump(Generic[Job]):
    def __init__(
        self,
        tasks: asyncio.TaskGroup,
        do: Callable[[Job], Awaitable[object]],
        in_flight: int,
        patience: float,
    ) -> None:
        self._tasks = tasks
        self._do = do
        self._patience_seconds = patience
        self._now = asyncio.get_running_loop().time
        self._room = asyncio.Semaphore(in_flight)
        self._handed_back: deque[tuple[float, Job]] = deque()
        self._unfinished = 0
        self._input_ended = False
        self._all_finished = asyncio.Event()
        self._backlog_until = 0.0
        self._last_finish = self._last_failure = self._now()
        self._outage_since: float | None = None

    async def run(self, jobs: AsyncIterable[Job]) -> None:
        redelivery = self._tasks.create_task(self._redeliver())
        async for job in jobs:
            self._unfinished += 1
            if self._room.locked():
                self._backlog_until = float("inf")
                await self._deliver(job)
                self._backlog_until = self._now() + _AGAIN_SECONDS
            else:
                await self._deliver(job)
        self._input_ended, self._backlog_until = True, 0
        if self._unfinished:
            await self._all_finished.wait()
        redelivery.cancel()

    async def _deliver(self, job: Job) -> None:
        await self._room.acquire()
        self._tasks.create_task(self._work(job))

    async def _redeliver(self) -> None:
        # A job goes to the back, behind all input that is waiting. The rules count on that:
        # they give up on a missing change once the queue has gone round.
        while True:
            if self._handed_back and max(self._handed_back[0][0], self._backlog_until) <= self._now():
                await self._deliver(self._handed_back.popleft()[1])
            else:
                await asyncio.sleep(_AGAIN_SECONDS / 20)

    async def _work(self, job: Job) -> None:
        try:
            await self._outlast_outage(job)
        except CannotPark:
            self._finish()
        except RetryLater as error:
            if isinstance(error, Unavailable) and self._has_lost_patience:
                raise
            if not isinstance(error, Unavailable) and self._now() - self._last_failure > PATIENCE_SECONDS:
                self._outage_since = None
            if self._now() - self._last_finish > _TELL_AFTER_SECONDS:
                warn_now_and_then(f"Waiting: {error}")
            self._handed_back.append((self._now() + pause_seconds(error, deliveries=1), job))
        else:
            self._finish()
        finally:
            self._room.release()

    async def _outlast_outage(self, job: Job) -> None:
        """The job keeps its place meanwhile, so that no more input piles up in memory."""
        while True:
            try:
                await self._do(job)
                return
            except Unavailable as error:
                self._outage_since, self._last_failure = self._outage_since or self._now(), self._now()
                if self._has_lost_patience:
                    raise
                warn_now_and_then(f"{error} Trying again for up to {self._patience_seconds:g} s.")
                if not holds_up_stream(error) and len(self._handed_back) < _MAX_PASSED_BY:
                    raise
                await asyncio.sleep(pause_seconds(error, deliveries=1))

    @property
    def _has_lost_patience(self) -> bool:
        return self._outage_since is not None and self._now() - self._outage_since >= self._patience_seconds

    def _finish(self) -> None:
        self._unfinished -= 1
        self._last_finish, self._outage_since = self._now(), None
        if self._input_ended and not self._unfinished:
            self._all_finished.set()
