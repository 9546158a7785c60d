"""Each kind of call to one instance, followed until its status shows what became of it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from drasi_workflows.config import Query
from drasi_workflows.core.inputs_and_effects import CallOutcome, Done, Found
from drasi_workflows.core.steps import Cancel, Raise, Start, Terminate
from drasi_workflows.dapr import inbox
from drasi_workflows.dapr.api import OpenWork, ReactionEngine, Status
from drasi_workflows.dapr.watching import watch
from drasi_workflows.envelope import Envelope, Kind, envelope
from drasi_workflows.errors import RetryLater, Unusable
from drasi_workflows.runtime.breaker import Breaker
from drasi_workflows.runtime.executor import MayCall
from drasi_workflows.timing import retried, stopwatch

T = TypeVar("T")

_WATCH_SECONDS = 5
_PAUSE_SECONDS = 1
_PAUSE_TRIES = 5


class InstanceCalls:
    def __init__(self, engine: ReactionEngine, id: str, *, breaker: Breaker, may_call: MayCall) -> None:
        self._engine = engine
        self._id = id
        self._breaker = breaker
        self._may_call = may_call

    async def start(self, step: Start) -> CallOutcome:
        """Dapr accepts any name and fails an unknown one later. Any deploy can drop one, so each start is watched."""
        began = stopwatch()
        await self._call(
            lambda: self._engine.start(step.target.workflow or "", self._id, bytes(step.payload))
        )
        # The first turn takes longer than the start did, so an earlier read would be wasted.
        await asyncio.sleep(min(2 * (stopwatch() - began), _PAUSE_SECONDS))
        status = await self._watch(lambda now: now.state != "PENDING")
        return Found(status) if status and (status.unregistered or status.state == "STALLED") else Done()

    async def raise_event(self, step: Raise, before: Status) -> CallOutcome:
        await self._call(lambda: self._engine.raise_event(self._id, step.event or "", bytes(step.payload)))
        if step.may_stall and before.updated_at:
            # Dapr accepts the event that takes an instance past its limit, and only then stalls it.
            with suppress(RetryLater):
                after = await self._watch(lambda now: now.updated_at != before.updated_at)
                if after and after.state == "STALLED":
                    return Found(after)
        return Done()

    async def send(self, query: Query, steps: Sequence[Raise], before: Status) -> CallOutcome | None:
        """To the inbox, in one raise. None if the workflow cannot take them yet."""
        envelopes = [_envelope(query, step) for step in steps]
        if inbox.must_wait(before, envelopes):
            return None
        sent = await self._call(lambda: inbox.send(self._engine, self._id, envelopes, seconds=_WATCH_SECONDS))
        return Found(sent.status) if sent.unread else Done()

    async def terminate(self, step: Terminate) -> CallOutcome:
        output = None if bytes(step.payload) == b"null" else bytes(step.payload)
        await self._call(lambda: self._engine.terminate(self._id, output))
        await self._watch(lambda now: now.finished)
        return Done()

    async def halt(self, before: Status) -> bool:
        """Pauses the run, so that it begins no further step. True while it has activities that can be waited for.

        A child workflow would go on beside its paused parent, so a run that has one is not waited for.
        Nor is a jammed run, which only a resume would free. We never resume: after two pauses that makes Dapr's
        SDK loop until the app's memory is gone, and a second pause can always be on its way.
        """
        if before.state == "SUSPENDED":
            return await self.open_work() == "activities"
        for _ in range(_PAUSE_TRIES):
            await self._call(lambda: self._engine.pause(self._id))
            try:
                await self._watch(lambda now: now.state == "SUSPENDED" or not now.is_live, _PAUSE_SECONDS)
            except RetryLater:
                # A continue-as-new in the same turn drops the pause.
                continue
            return await self.open_work() == "activities"
        return False

    async def open_work(self) -> OpenWork:
        try:
            return await retried(lambda: self._engine.open_work(self._id))
        except Unusable:
            # To park a terminate for this would leave its run paused.
            return "unknown"

    async def _call(self, call: Callable[[], Awaitable[T]]) -> T:
        async def within_lease() -> T:
            if not self._may_call():
                raise RetryLater("The lease must be renewed first.")
            return await call()

        return await self._breaker.call(self._id, lambda: retried(within_lease))

    async def _watch(self, until: Callable[[Status], bool], seconds: float = _WATCH_SECONDS) -> Status | None:
        return await watch(self._engine, self._id, until=lambda now: not now or until(now), seconds=seconds)


def _envelope(query: Query, step: Raise) -> Envelope:
    change = step.change
    meta = {"query": query.id, "key": change.key, "op": change.op, "sequence": change.sequence}
    kind: Kind = "cancel" if isinstance(step, Cancel) else "message"
    return envelope(step.id, kind, step.event or "", step.payload, meta, sender=f"{query.id}/{change.key}")
