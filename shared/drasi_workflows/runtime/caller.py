"""Makes the engine calls for the first steps of a record. There is one `Caller` for each workflow app."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from drasi_workflows.config import Query
from drasi_workflows.core import calls
from drasi_workflows.core.inputs_and_effects import CallOutcome, Found, IdTaken, Refused
from drasi_workflows.core.steps import Call, Raise, Start, Step, Terminate
from drasi_workflows.dapr.api import InstanceExists, InstanceMissing, OpenWork, ReactionEngine, Status
from drasi_workflows.errors import RetryLater, Unavailable, Unusable
from drasi_workflows.runtime.breaker import Breaker
from drasi_workflows.runtime.executor import MayCall
from drasi_workflows.runtime.instance_calls import InstanceCalls
from drasi_workflows.runtime.stopwatches import Stopwatches
from drasi_workflows.runtime.suffixes import later_run
from drasi_workflows.timing import Pacer, retried, stopwatch

CALLS_AT_ONCE = 64
STUCK_SECONDS = 1
SILENT = "The workflow app is slow, or does not answer. Is it running?"
_LONGEST_HISTORY_PAUSE_SECONDS = 15

Wait = Literal["earlier step", "start", "end", "resume", "activities", "history"]
"""What a step can wait for. Each has all of WaitForEnd."""


class Caller:
    def __init__(self, engine: ReactionEngine, pacer: Pacer) -> None:
        self._engine = engine
        self._pacer = pacer
        self._room = asyncio.Semaphore(CALLS_AT_ONCE)
        self._under_way = 0
        self._answered_at = 0.0
        self._breaker = Breaker()
        self._waits = Stopwatches()
        self._since_history_read = Stopwatches()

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
            return await retried(lambda: self._engine.status(instance))

    async def perform(
        self, query: Query, steps: Sequence[Step], may_call: MayCall
    ) -> tuple[int, CallOutcome] | None:
        """Does the first step, or several. Returns how many, and their outcome; or None if they must wait."""
        step = steps[0]
        assert isinstance(step, Call)
        if (id := calls.instance_to_judge(step)) is None:
            return len(calls.first_call(steps, None)), Found(None)
        if isinstance(step, Start) and step.decided and not step.after and not await self._pacer.take_turn():
            return None
        if self.is_saturated and self.is_stuck:
            raise Unavailable(SILENT)
        async with self._room:
            if not self._under_way:
                self._answered_at = stopwatch()
            self._under_way += 1
            try:
                status = await retried(lambda: self._engine.status(id))
                steps = calls.first_call(steps, status)
                instance = InstanceCalls(self._engine, id, breaker=self._breaker, may_call=may_call)
                outcome = await self._outcome(query, steps, instance, status)
            finally:
                self._under_way -= 1
            self._answered_at = stopwatch()
            return (len(steps), outcome) if outcome else None

    def has_outwaited(self, query: Query, step: Step, wait: Wait) -> bool:
        """Whether WaitForEnd is over. The first time that this is asked begins the wait."""
        return self._waits.elapsed((step.id, wait)) >= query.wait_for_end_ms / 1000

    async def _outcome(
        self, query: Query, steps: Sequence[Step], instance: InstanceCalls, status: Status | None
    ) -> CallOutcome | None:
        try:
            return await self._judge_and_call(query, steps, instance, status)
        except InstanceExists:
            return IdTaken()
        except InstanceMissing:
            return Found(None)
        except Unusable as error:
            return Refused(str(error))
        except Unavailable:
            raise
        except RetryLater:
            # Either no call was made, or Dapr has accepted it, and the next look shows what is left to do.
            return None

    async def _judge_and_call(
        self, query: Query, steps: Sequence[Step], instance: InstanceCalls, status: Status | None
    ) -> CallOutcome | None:
        step = steps[0]
        assert isinstance(step, Call)
        if moved := await later_run(self._engine, step, status):
            return moved
        match calls.judge(step, status):
            case "wait":
                return None
            case "wait for end":
                return Found(status) if self.has_outwaited(query, step, "end") else None
            case Found() if calls.would_replace(step, status):
                return Found(status, await self._work_left_open(query, step, instance))
            case Found() | Refused() as outcome:
                return outcome
        if isinstance(step, Start):
            return await instance.start(step)
        assert status
        if isinstance(step, Terminate):
            may_wait = step.frees_id and query.route.has_history
            if may_wait and not self.has_outwaited(query, step, "activities"):
                is_resting = calls.is_halting(step, status) and not self._is_history_due(step)
                if is_resting or await instance.halt(status):
                    return None
            return await instance.terminate(step)
        if calls.meets_pause(step, status) and not self.has_outwaited(query, step, "resume"):
            return None
        if calls.uses_inbox(step, status):
            return await instance.send(query, [each for each in steps if isinstance(each, Raise)], status)
        return await instance.raise_event(step, status)

    def _is_history_due(self, step: Terminate) -> bool:
        """A history is read whole, so the longer an activity has taken, the more rarely we look."""
        pause = min(self._waits.elapsed((step.id, "activities")) / 8, _LONGEST_HISTORY_PAUSE_SECONDS)
        read_at = self._since_history_read.since(step.id)
        if read_at is not None and stopwatch() - read_at < pause:
            return False
        self._since_history_read.stop(step.id)
        self._since_history_read.start(step.id, stopwatch())
        return True

    async def _work_left_open(self, query: Query, step: Call, instance: InstanceCalls) -> OpenWork:
        """A run whose history stays unreadable cannot be shown to be idle."""
        try:
            return await instance.open_work()
        except RetryLater:
            if self.has_outwaited(query, step, "history"):
                return "activities"
            raise
