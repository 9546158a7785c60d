"""Makes the engine calls for the first steps of a record. There is one for each workflow app."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from drasi_workflows.config import Query
from drasi_workflows.core import calls
from drasi_workflows.core.signals import CallOutcome, Done, Found, IdTaken, Refused
from drasi_workflows.core.steps import Call, Raise, Start, Step, Terminate
from drasi_workflows.dapr import inbox
from drasi_workflows.dapr.api import Engine, InstanceExists, InstanceMissing, Status
from drasi_workflows.errors import RetryLater, Unavailable, Unclear, Unusable
from drasi_workflows.runtime.breaker import Breaker
from drasi_workflows.runtime.executor import MayCall
from drasi_workflows.timing import Pacer, pauses, retried, stopwatch

T = TypeVar("T")

CALLS_AT_ONCE = 64
STUCK_SECONDS = 1
SILENT = "The workflow app is slow, or does not answer. Is it running?"
_WATCH_SECONDS = 5
_NAME_TRUSTED_SECONDS = 5


class Caller:
    def __init__(self, engine: Engine, pacer: Pacer) -> None:
        self._engine = engine
        self._pacer = pacer
        self._room = asyncio.Semaphore(CALLS_AT_ONCE)
        self._under_way = 0
        self._answered_at = 0.0
        self._breaker = Breaker()
        self._name_checks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._name_trusted_until: dict[str, float] = {}

    @property
    def is_saturated(self) -> bool:
        return self._room.locked()

    @property
    def is_stuck(self) -> bool:
        """Whether calls are under way, and none is being answered."""
        is_silent = stopwatch() - self._answered_at >= STUCK_SECONDS
        return self._under_way > 0 and (is_silent or self._breaker.is_blocked)

    async def status(self, instance: str) -> Status | None:
        async with self._room:
            return await self._status(instance)

    async def perform(self, query: Query, steps: Sequence[Step], may_call: MayCall) -> CallOutcome | None:
        """`steps` is a `calls.first_call`. None means that they must wait."""
        step = steps[0]
        assert isinstance(step, Call)
        if (instance := step.target.instance) is None:
            return Found(None)
        if isinstance(step, Start) and step.decided and not await self._pacer.take_turn():
            return None
        if self.is_saturated and self.is_stuck:
            raise Unavailable(SILENT)
        async with self._room:
            if not self._under_way:
                self._answered_at = stopwatch()
            self._under_way += 1
            try:
                outcome = await self._look_and_call(query, steps, instance, may_call)
            finally:
                self._under_way -= 1
            self._answered_at = stopwatch()
            return outcome

    async def _look_and_call(
        self, query: Query, steps: Sequence[Step], instance: str, may_call: MayCall
    ) -> CallOutcome | None:
        step, status = steps[0], await self._status(instance)
        verdict = calls.judge(steps, status)
        if verdict != "call":
            return verdict if isinstance(verdict, Found) else None
        try:
            if isinstance(step, Start):
                return await self._start(step, instance, may_call)
            if isinstance(step, Terminate):
                return await self._terminate(step, instance, may_call)
            if isinstance(step, Raise) and not step.inbox:
                return await self._raise(step, instance, status, may_call)
            envelopes = calls.envelopes(query.id, steps)
            sent = await self._call(
                instance,
                lambda: inbox.send(self._engine, instance, envelopes, seconds=_WATCH_SECONDS),
                may_call,
            )
            return Found(sent.status) if sent.unread else Done()
        except InstanceExists:
            return IdTaken()
        except InstanceMissing:
            return Found(None)
        except Unusable as error:
            return Refused(str(error))
        except Unavailable:
            raise
        except RetryLater:
            # Either no call was made, or it was an inbox's raise, which may safely be repeated.
            return None

    async def _start(self, step: Start, instance: str, may_call: MayCall) -> CallOutcome:
        name = step.target.workflow or ""
        await self._call(instance, lambda: self._engine.start(name, instance, bytes(step.payload)), may_call)
        # Dapr accepts any name and fails an unknown one later. So starts are watched until the name is
        # seen to run, and from then on one in a while.
        if name in self._name_trusted_until:
            if self._name_trusted_until[name] > stopwatch():
                return Done()
            self._name_trusted_until[name] = stopwatch() + _NAME_TRUSTED_SECONDS
            return await self._watch_start(step, name, instance)
        async with self._name_checks[name]:
            if name in self._name_trusted_until:
                return Done()
            return await self._watch_start(step, name, instance)

    async def _watch_start(self, step: Start, name: str, instance: str) -> CallOutcome:
        status = await self._watch(instance, lambda status: status is None or status.state != "PENDING")
        if status and status.unregistered:
            self._name_trusted_until.pop(name, None)
            return Refused(calls.unregistered(step))
        if status:
            self._name_trusted_until[name] = stopwatch() + _NAME_TRUSTED_SECONDS
        return Done()

    async def _terminate(self, step: Terminate, instance: str, may_call: MayCall) -> CallOutcome:
        output = None if bytes(step.payload) == b"null" else bytes(step.payload)
        await self._call(instance, lambda: self._engine.terminate(instance, output), may_call)
        await self._watch(instance, lambda status: status is None or status.finished)
        return Done()

    async def _raise(
        self, step: Raise, instance: str, before: Status | None, may_call: MayCall
    ) -> CallOutcome:
        event, payload = step.event or "", bytes(step.payload)
        await self._call(instance, lambda: self._engine.raise_event(instance, event, payload), may_call)
        if not (step.may_stall and before and before.updated_at):
            return Done()
        # Dapr accepts the event that takes an instance past its limit, and only then stalls it.
        try:
            after = await self._watch(
                instance, lambda now: now is None or now.updated_at != before.updated_at
            )
        except Unclear:
            return Done()
        return Found(after) if after and after.state == "STALLED" else Done()

    async def _status(self, instance: str) -> Status | None:
        return await retried(lambda: self._engine.status(instance))

    async def _call(self, instance: str, call: Callable[[], Awaitable[T]], may_call: MayCall) -> T:
        async def within_lease() -> T:
            if not may_call():
                raise RetryLater("The lease must be renewed first.")
            return await call()

        return await self._breaker.call(instance, lambda: retried(within_lease))

    async def _watch(self, instance: str, settled: Callable[[Status | None], bool]) -> Status | None:
        """Reads the status after a call until it shows the call's effect."""
        deadline, waits = stopwatch() + _WATCH_SECONDS, pauses(0.01, 0.25)
        try:
            while not settled(status := await self._status(instance)):
                if stopwatch() > deadline:
                    raise Unclear("A workflow has not yet reacted to its call. Is the workflow app running?")
                await asyncio.sleep(next(waits))
        except Unavailable as error:
            raise Unclear(str(error)) from None
        return status
