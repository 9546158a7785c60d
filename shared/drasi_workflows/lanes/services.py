"""What all lanes of a process share."""

from collections.abc import Sequence
from dataclasses import dataclass

from drasi_workflows import telemetry
from drasi_workflows.config import Query, Route
from drasi_workflows.decision import Decision, Observer
from drasi_workflows.lanes.caller import Caller
from drasi_workflows.ledger import steps
from drasi_workflows.ledger.record import Step
from drasi_workflows.timing import Clock


@dataclass(frozen=True, slots=True)
class Services:
    callers: dict[Route, Caller]
    clock: Clock
    observers: Sequence[Observer]

    def report_step(self, query: Query, step: Step) -> Decision:
        decision = steps.decision(query.id, step)
        called = step.kind not in ("skip", "park") and step.change.time_ms > 0
        self.report(decision, step.change.id, self.clock() - step.change.time_ms if called else None)
        return decision

    def report(self, decision: Decision, change_id: str | None = None, lag_ms: int | None = None) -> None:
        telemetry.record_decision(decision, change_id, lag_ms)
        for observer in self.observers:
            try:
                observer(decision)
            except Exception as error:
                # The step has been made. Its lane must go on, whatever becomes of the report.
                telemetry.warn_now_and_then(f"An observer of decisions failed with {type(error).__name__}.")
