"""One pass of the rules over a freshly read record: all that a lane then stores in one write. No I/O."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from drasi_workflows.config import Query
from drasi_workflows.lanes.offers import Offer, Repair
from drasi_workflows.ledger import positions, rules, steps
from drasi_workflows.ledger.record import Record, Step, Waiting
from drasi_workflows.ledger.rules import Pause, RunOf


@dataclass(slots=True)
class Revision:
    query: Query
    record: Record
    now_ms: int
    done: list[Step] = field(default_factory=list)
    duplicates: list[Step] = field(default_factory=list)
    entered: list[Offer] = field(default_factory=list)
    unfinished: set[str] = field(default_factory=set)
    """The ids of the changes that wait, or that have steps left."""
    repaired: Repair | None = None
    pause: Pause | None = None

    def take_done(self) -> None:
        record = self.record
        self.done += steps.take_done(record)
        if not record.steps:
            record.batch, record.owner, record.lease_ms = [], None, 0

    def repair(self, repair: Repair) -> None:
        repair.edit(self.record)
        self.repaired = repair
        self.take_done()

    def admit(self, offers: Iterable[Offer], run_of: RunOf, *, applying: bool) -> None:
        """Adds the offers to what waits and, if no steps are in the way, applies what is due."""
        query, record = self.query, self.record
        waiting = {entry.change.id: entry for entry in record.waiting}
        for offer in offers:
            self._admit(offer, waiting)
        queue = deque(positions.arrange(query, record, list(waiting.values())))
        if not record.steps or record.owner is None:
            self.take_done()
        while applying and queue and not record.steps and not self.pause:
            self.pause = rules.advance(query, record, queue, self.now_ms, run_of)
            self.take_done()
        record.waiting = rules.earliest(queue) if queue else []
        self.unfinished = {*record.batch, *(entry.change.id for entry in queue)}

    def _admit(self, offer: Offer, waiting: dict[str, Waiting]) -> None:
        query, record, change = self.query, self.record, offer.change
        if not offer.entered:
            self.entered.append(offer)
        if entry := waiting.get(change.id):
            rules.count_round(query, entry, offer.arrived_ms)
        elif change.id in record.batch:
            return
        else:
            reason = positions.why_old(query, record, change)
            # A change that was skipped at a gap did not move the record, so only its note tells.
            if any(note.change == change.id for note in record.notes):
                reason = positions.DUPLICATE
            if not reason:
                entry = waiting[change.id] = Waiting(change, self.now_ms, offer.arrived_ms)
            elif reason != positions.DUPLICATE:
                rules.skip_old(query, record, change, reason)
            elif not offer.entered:
                # Reported, but worth no write of its own.
                self.duplicates.append(steps.duplicate(change))
        if entry and offer.in_order:
            entry.seen_ms, entry.rounds = 0, rules.ROUNDS_TO_CROSS
