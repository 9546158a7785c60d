"""Lets the blocking `Client` use the package's async Dapr calls, each within a deadline."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, TypeVar

from dapr.ext.workflow import DaprWorkflowClient

from drasi_workflows.authoring.client.description import Description, describe
from drasi_workflows.authoring.replay.tasks import checked_id
from drasi_workflows.dapr.api import AccessDenied, InstanceMissing, InstanceStalled, StatusWithOutput
from drasi_workflows.dapr.grpc_engine import GrpcEngine
from drasi_workflows.dapr.sdk import BlockingStub
from drasi_workflows.errors import Unavailable, Unclear, Unusable

T = TypeVar("T")
_LONG_POLL_SECONDS = 5.0
_SHORTEST_CALL_SECONDS = 1.0


def blocking(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """Runs the work on that event loop or a new one, in the caller's thread if that has none running."""
    if not loop:
        with closing(asyncio.new_event_loop()) as own:
            return blocking(work, own)
    if not _is_in_event_loop():
        return loop.run_until_complete(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(loop.run_until_complete, work).result()


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class Deadline:
    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds = seconds
        self._clock = clock
        self._at = clock() + seconds

    @property
    def left(self) -> float:
        return max(self._at - self._clock(), 0)

    def pauses(self, first: float = 0.002) -> Iterator[float]:
        """How long to sleep before each try: not at all, and then ever longer until the time is up."""
        pause = first
        yield 0
        while self.left:
            yield min(pause, self.left)
            pause = min(pause * 1.3, 0.25)


class Connection:
    def __init__(self, dapr: DaprWorkflowClient) -> None:
        self.dapr = dapr
        self._stub = BlockingStub(dapr)

    def close(self) -> None:
        self._stub.close()

    def within(self, seconds: float) -> "PatientEngine":
        """For one piece of work, which must be given to `run`."""
        return PatientEngine(self._stub, Deadline(seconds, self.clock))

    # A sandbox replaces the rest, to keep its own time.

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return blocking(work)

    def clock(self) -> float:
        return time.monotonic()

    async def await_end(self, instance: str, seconds: float) -> None:
        """May return early."""
        await GrpcEngine(self._stub, seconds=min(max(seconds, 0.001), _LONG_POLL_SECONDS)).await_end(instance)


class PatientEngine:
    """A `ClientEngine` that repeats a call until its deadline, and raises only the errors that the manual lists.

    It may repeat a raise because it carries only envelopes, whose ids make a repeat harmless.
    """

    def __init__(self, stub: BlockingStub, deadline: Deadline) -> None:
        self.deadline = deadline
        self._stub = stub

    async def describe(self, instance: str) -> Description:
        return describe(instance, await self.status(instance))

    async def status(self, instance: str) -> StatusWithOutput | None:
        return await self._repeated(lambda engine: engine.status(checked_id(instance)))

    async def start(self, workflow: str, instance: str, payload: bytes) -> None:
        """It is never repeated, since Dapr runs a finished id again."""
        try:
            await self._engine().start(workflow, checked_id(instance), payload)
        except (Unavailable, InstanceStalled, Unusable) as error:
            raise Unclear(
                f"The start of {instance!r} got no definite answer. {error} Check that the workflow app "
                "is running, then start it again with the same request_id."
            ) from _dapr_error(error)

    async def raise_event(self, instance: str, event: str, payload: bytes) -> None:
        """Like a finished instance, a missing one drops the event."""
        with suppress(InstanceMissing):
            await self._repeated(lambda engine: engine.raise_event(checked_id(instance), event, payload))

    async def terminate(self, instance: str, output: bytes | None) -> None:
        with suppress(InstanceMissing):
            await self._repeated(lambda engine: engine.terminate(checked_id(instance), output))

    async def history(self, instance: str) -> Sequence[Any]:
        return await self._repeated(lambda engine: engine.history(checked_id(instance)))

    async def instance_ids(self, token: str | None) -> tuple[Sequence[str], str | None]:
        return await self._repeated(lambda engine: engine.instance_ids(token))

    async def workflow_name(self, instance: str) -> str | None:
        return await self._repeated(lambda engine: engine.workflow_name(instance))

    def _engine(self) -> GrpcEngine:
        # A slow raise is awaited, not overtaken: it could land after its ids were forgotten.
        return GrpcEngine(self._stub, seconds=max(self.deadline.left, _SHORTEST_CALL_SECONDS))

    async def _repeated(self, call: Callable[[GrpcEngine], Awaitable[T]]) -> T:
        for pause in self.deadline.pauses(0.05):
            await asyncio.sleep(pause)
            try:
                return await call(self._engine())
            except (AccessDenied, InstanceStalled, Unusable) as error:
                raise Unavailable(str(error)) from _dapr_error(error)
            except Unavailable as error:
                last = error
        raise Unclear(
            f"Dapr did not serve the call within {self.deadline.seconds:g} s. {last}"
        ) from _dapr_error(last)


def _dapr_error(error: Exception) -> BaseException | None:
    """Our errors leave Dapr's own words out, to be safe in a log. A caller's traceback may show them."""
    return error.__context__
