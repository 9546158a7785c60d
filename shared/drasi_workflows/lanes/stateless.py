"""Without a ledger: only starts, each made at once and de-duplicated by its id while Dapr keeps the instance."""

import asyncio
from weakref import WeakValueDictionary

from drasi_workflows import telemetry
from drasi_workflows.changes.change import Change
from drasi_workflows.config import Query
from drasi_workflows.errors import CannotPark, DrasiWorkflowsError, RetryLater
from drasi_workflows.lanes.services import Services
from drasi_workflows.ledger import actions, steps
from drasi_workflows.ledger.record import FORMAT, Record


def cannot_park(reason: str | None) -> CannotPark:
    return CannotPark(f"{reason}. Without a StateStoreName it cannot be parked, so it stays on the queue.")


class StatelessLanes:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def apply(
        self, query: Query, change: Change, parent: telemetry.Parent
    ) -> DrasiWorkflowsError | None:
        span = telemetry.start_span(query.id, change.id, change.op, parent)
        error: DrasiWorkflowsError | None
        try:
            # Dapr 1.17 runs a repeated start twice, so two copies must not both find the id free.
            async with self._locks.setdefault(change.key, asyncio.Lock()):
                with telemetry.acting_for(span):
                    error = await self._apply(query, change)
        except RetryLater as failure:
            error = failure
            telemetry.record_hand_back(query.id, error)
        telemetry.end_span(span, error)
        return error

    async def _apply(self, query: Query, change: Change) -> CannotPark | None:
        record, error = Record(FORMAT, change.key), None
        actions.act(query, record, change)
        while record.steps:
            step = record.steps[0]
            if step.done or step.kind == "park":
                self._services.report_step(query, record.steps.pop(0))
                error = cannot_park(step.reason) if step.kind == "park" else error
            elif edit := await self._services.callers[query.route].perform(query.id, [step], _no_lease):
                steps.apply_edit(record, edit)
            else:
                raise RetryLater("This row's start must wait, for IfRunning or MaxStartsPerSecond.")
        return error


async def _no_lease() -> None:
    pass
