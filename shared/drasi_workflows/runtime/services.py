"""What the workers of a process share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from drasi_workflows import telemetry
from drasi_workflows.changes.intake import Reject
from drasi_workflows.config import Query, Route
from drasi_workflows.core.inputs_and_effects import CallOutcome, Done, Refused
from drasi_workflows.core.record import Record
from drasi_workflows.core.steps import Park, Skip, Step
from drasi_workflows.decision import Decision, Observer
from drasi_workflows.errors import DrasiWorkflowsError, Stopping
from drasi_workflows.runtime import shared_instances
from drasi_workflows.runtime.caller import Caller
from drasi_workflows.runtime.decisions import decision_of
from drasi_workflows.runtime.executor import InMemory, MayCall, Storage
from drasi_workflows.runtime.outage import Outage
from drasi_workflows.runtime.shared_frontier import SharedFrontier
from drasi_workflows.runtime.stopwatches import Waits
from drasi_workflows.store.ledger import Ledger, Loaded, record_name
from drasi_workflows.store.parked import Parked, ParkedList
from drasi_workflows.timing import Clock


class _InLedger:
    def __init__(self, ledger: Ledger, query: Query, key: str) -> None:
        self._ledger = ledger
        self._query = query
        self._key = key
        self._name = record_name(query, key)
        self._loaded: Loaded | None = None

    async def load(self) -> Record:
        self._loaded = await self._ledger.load(self._name, self._key)
        return self._loaded.record

    async def save(self) -> bool:
        loaded, self._loaded = self._loaded, None
        assert loaded
        return await self._ledger.save(self._query, self._name, loaded)


@dataclass(slots=True, kw_only=True)
class Services:
    queries: dict[str, Query]
    callers: dict[Route, Caller]
    clock: Clock
    observers: Sequence[Observer]
    outage: Outage
    ledger: Ledger | None = None
    parked: ParkedList | None = None
    frontiers: dict[str, SharedFrontier] = field(default_factory=dict)
    waits: defaultdict[str, Waits] = field(default_factory=lambda: defaultdict(Waits))
    """By query."""
    changes_in_hand: int = 0
    is_closing: bool = False

    def refuse_if_closing(self) -> None:
        if self.is_closing:
            raise Stopping

    def storage(self, query: Query, key: str) -> Storage:
        return _InLedger(self.ledger, query, key) if self.ledger else InMemory(key)

    async def perform(
        self, query: Query, steps: Sequence[Step], may_call: MayCall
    ) -> tuple[int, CallOutcome] | None:
        if isinstance(step := steps[0], Park):
            if self.parked:
                await self.parked.add(Parked.of_step(query, step, self.clock()))
            return 1, Done()
        try:
            if step.shared_prefix is not None:
                return await shared_instances.perform(self, query, steps, may_call=may_call)
            return await self.callers[query.route].perform(query, steps, may_call)
        except DrasiWorkflowsError:
            raise
        except Exception as error:
            return 1, Refused(telemetry.record_bug(error))

    async def park(self, reject: Reject) -> None:
        if self.parked:
            await self.parked.add(Parked.of_reject(reject, self.clock()))
        self.report(Decision(reject.query, reject.key, "park", reason=reject.reason))

    def report_step(self, query: Query, step: Step) -> None:
        decision = decision_of(query.id, step)
        is_timed_call = not isinstance(step, Skip | Park) and step.change.time_ms > 0
        self.report(decision, step.change.id, self.clock() - step.change.time_ms if is_timed_call else None)

    def report(self, decision: Decision, change_id: str | None = None, lag_ms: int | None = None) -> None:
        telemetry.record_decision(decision, change_id, lag_ms)
        for observer in self.observers:
            try:
                observer(decision)
            except Exception as error:
                # The step has been made. Its key must go on, whatever becomes of the report.
                telemetry.warn_now_and_then(f"An observer of decisions failed with {type(error).__name__}.")
