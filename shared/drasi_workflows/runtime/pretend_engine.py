"""The engine of `plan`: every call succeeds, a workflow runs until it is told to end, and nothing takes time.

The queries that share an instance make their steps in the order of their changes' source times.
"""

from collections.abc import Coroutine, Generator, Sequence
from types import coroutine
from typing import Any

from drasi_workflows.config import Query
from drasi_workflows.core import calls, sharing
from drasi_workflows.core.inputs_and_effects import CallOutcome, Done, Found
from drasi_workflows.core.steps import Call, Raise, Start, Step, Terminate
from drasi_workflows.dapr.api import Status
from drasi_workflows.runtime.executor import MayCall

SourceOrder = tuple[int, int]
Work = Coroutine[Any, Any, None]

_RUNNING = Status("RUNNING", custom_status='{"drasi": {"phase": "open", "queued": 0}}')
_TERMINATED = Status("TERMINATED", "past")
_COMPLETED = Status("COMPLETED", "past")


class PretendEngine:
    def __init__(self) -> None:
        self.records: sharing.Records = {}
        """Of the key that is being planned."""
        self._instances: dict[str | None, Status] = {}

    async def perform(
        self, query: Query, steps: Sequence[Step], may_call: MayCall
    ) -> tuple[int, CallOutcome]:
        for count, step in enumerate(steps):
            if not isinstance(step, Call):
                continue
            if step.shared_prefix is not None:
                return (count, Done()) if count else (1, await self._call_shared(query, step))
            if obstacle := self._call(query, step):
                return (count, Done()) if count else (1, obstacle)
        return len(steps), Done()

    async def _call_shared(self, query: Query, step: Call) -> CallOutcome:
        await _give_way(sharing.source_order(step))
        while True:
            records = {id: self.records[id] for id in sharing.queries_to_ask(query, step)}
            known = sharing.before_call(query, step, records)
            outcome = known or self._call(query, step) or Done()
            if not (sharing.start_to_await(query, step, outcome, records) and await _give_way(None)):
                return outcome

    def _call(self, query: Query, step: Call) -> CallOutcome | None:
        instance = calls.instance_to_judge(step)
        status = self._instances.get(instance)
        # An id that no query starts belongs to the user's own app, which is taken to be running.
        can_start = isinstance(step, Start) or query.starts or (isinstance(step, Raise) and step.fallback)
        if status is None and instance and not can_start and step.shared_prefix is None:
            status = _RUNNING
        verdict = calls.judge(step, status)
        if verdict == "wait for end":
            self._instances[instance] = _COMPLETED
            return Found(_COMPLETED)
        if isinstance(verdict, Found):
            return Found(status, "none" if query.route.has_history else "unknown")
        if isinstance(step, Start | Terminate):
            self._instances[instance] = _RUNNING if isinstance(step, Start) else _TERMINATED
        return None


@coroutine
def _give_way(order: SourceOrder | None) -> Generator[SourceOrder | None, bool, bool]:
    """Until no earlier step is left or, with None, until another query has made a step. False if none can any more."""
    return (yield order)


def run_in_source_order(works: Sequence[Work]) -> None:
    """They wait only for each other, so they need no event loop."""
    orders: dict[Work, SourceOrder | None] = {}

    def resume(work: Work, others_went_on: bool | None) -> None:
        try:
            orders[work] = work.send(others_went_on)
        except StopIteration:
            orders.pop(work, None)

    for work in works:
        resume(work, None)
    while orders:
        ready = {work: order for work, order in orders.items() if order}
        waiting = [work for work in orders if work not in ready]
        for work in [min(ready, key=ready.__getitem__), *waiting] if ready else waiting:
            resume(work, bool(ready))
