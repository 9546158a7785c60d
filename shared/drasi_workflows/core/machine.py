"""`decide`: takes a record through its inputs, and then as far as it can go."""

from bisect import insort
from collections.abc import Iterable
from itertools import takewhile
from operator import attrgetter

from msgspec.structs import replace

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.config import Query
from drasi_workflows.core import actions, holding, order, outcomes, reasons
from drasi_workflows.core.inputs_and_effects import (
    Arrival,
    Command,
    Effect,
    GiveUp,
    Input,
    LetGo,
    Misplaced,
    Moment,
    Obeyed,
    Obstacle,
    Perform,
    Report,
    Result,
    Vanished,
    Wait,
)
from drasi_workflows.core.order import Verdict
from drasi_workflows.core.record import Gap, Lease, Note, Record, Waiting
from drasi_workflows.core.steps import Park, Skip, Step
from drasi_workflows.envelope import MAX_BATCH
from drasi_workflows.rows import is_unchanged

# Every write carries all steps. Inbox events share one raise, so many of them cost no more writes than one.
_MAX_STEPS = 16
_MAX_BYTES = 256 * 1024
_MAX_WAITING_WITH_CONTENT = 256
_MAX_GAPS = 8
_MAX_NOTES = 10

_OBSTACLES: dict[Verdict, Obstacle] = {Verdict.SETTLING: "settle", Verdict.HOLE: "hole", Verdict.GAP: "gap"}


def decide(query: Query, record: Record, inputs: Iterable[Input], moment: Moment) -> list[Effect]:
    """Edits the record. The effects hold only once it is stored; the last may be a `Perform` or a `Wait`."""
    return _Machine(query, record, moment).run(inputs)


class _Machine:
    def __init__(self, query: Query, record: Record, moment: Moment) -> None:
        self.query = query
        self.record = record
        self.moment = moment
        self.effects: list[Effect] = []
        self._saw_reset = False

    def run(self, inputs: Iterable[Input]) -> list[Effect]:
        record, command, may_work = self.record, None, self.moment.may_work
        unfinished = record.unfinished_ids()
        for each in inputs:
            match each:
                case Arrival():
                    self._enter(each, unfinished)
                case Result():
                    self._store_result(each)
                case Vanished():
                    self._drop_vanished(each.id)
                case Command():
                    command = each
                case LetGo():
                    may_work = False
                    if self._has_lease:
                        record.lease = None
        self._fit_waiting()
        self._report_skips()
        obstacle = None
        if may_work and not record.steps and not self._saw_reset:
            if command:
                self._obey(command)
            else:
                obstacle = self._apply_due_changes()
        if not record.steps:
            record.lease = None
            if obstacle:
                self.effects.append(Wait(obstacle))
        elif may_work:
            self.effects.append(self._take_lease())
        return self.effects

    # Arrivals

    def _enter(self, arrival: Arrival, unfinished: set[str]) -> None:
        record, change = self.record, arrival.change
        if change.id in unfinished:
            return self._note_repeat(change)
        if self._saw_reset:
            # It may be from after that reset too, and is judged once the frontier has it.
            return self.effects.append(Misplaced(change.id, arrival.epoch))
        epoch = self.moment.frontier.epoch(arrival.epoch)
        began_again_ms = max([epoch.began_ms if arrival.epoch else 0, *epoch.bootstraps])
        if record.snapshot and began_again_ms > record.snapshot.taken_ms:
            # The query has begun again since, so the result set's number means nothing any more.
            record.snapshot = None
        verdict = order.classify(self.query, record, arrival, self.moment)
        if verdict is Verdict.NEW:
            arrived_ms = self.moment.now_ms if arrival.may_be_held else 0
            entry = Waiting(change.id, order.position_of(record, arrival), arrived_ms, change)
            insort(record.waiting, entry, key=attrgetter("position"))
        elif verdict is Verdict.MISPLACED:
            self._saw_reset = True
            self.effects.append(Misplaced(change.id, max(arrival.epoch + 1, record.position.epoch)))
        elif verdict is Verdict.DUPLICATE:
            # A note would cost a plain duplicate a write.
            self._report(Skip(change=change, reason=reasons.DUPLICATE), noted=arrival.is_copy)
            self._note_repeat(change)
        else:
            self._set_aside(change, verdict)
        return None

    def _set_aside(self, change: Change, verdict: Verdict) -> None:
        """For a change that will never be applied."""
        record, before, after = self.record, change.before, change.after
        reason = None if verdict is Verdict.LATE else verdict.value
        if verdict is Verdict.LATE and before and after and is_unchanged(before, after, self.query.ignored):
            reason = reasons.UNCHANGED
        if verdict is not Verdict.REPLAYED and not record.memory.has(change.id):
            record.memory.add(change.id, record.position, late=reason is None)
        if reason:
            self._report(Skip(change=change, reason=reason), noted=verdict is not Verdict.REPLAYED)
        else:
            record.late_until_ms = record.position.time_ms
            record.steps.append(Park(change=change, reason=reasons.LATE))

    def _note_repeat(self, change: Change) -> None:
        record = self.record
        is_first = not record.repeated or change.time_ms == record.position.time_ms
        if is_first and not change.sequence and change.time_ms >= record.position.time_ms:
            record.repeated = change
            self._park_doubt()

    def _park_doubt(self) -> None:
        """If a change that came twice chains again, it may have happened twice within one millisecond."""
        record = self.record
        change = record.repeated
        if not change or change.time_ms > record.position.time_ms:
            return
        if change.time_ms < record.position.time_ms or change.before == change.after:
            record.repeated = None
        elif record.memory.has(change.id) and order.chains(self.query, record, change):
            record.repeated = None
            if not any(isinstance(step, Park) and step.change.id == change.id for step in record.steps):
                record.steps.append(Park(change=change, reason=reasons.DOUBT))

    def _fit_waiting(self) -> None:
        """The first of the waiting changes keep their content in the record, and the others only their position."""
        room = _MAX_BYTES
        for index, entry in enumerate(self.record.waiting):
            change = entry.change or self.moment.in_hand.get(entry.id)
            room -= change.size if change else 0
            # The halves of an update must be seen together, however large they are.
            fits = index < 2 or (room >= 0 and index < _MAX_WAITING_WITH_CONTENT)
            entry.change = change if fits else None

    def _drop_vanished(self, id: str) -> None:
        record = self.record
        if record.waiting and record.waiting[0].id == id:
            first = record.waiting[:_MAX_WAITING_WITH_CONTENT]
            for entry in takewhile(
                lambda each: not each.change and each.id not in self.moment.in_hand, first
            ):
                record.waiting.remove(entry)
                record.memory.add(entry.id, record.position, late=True)

    # Applying

    def _obey(self, command: Command) -> None:
        if self.record.held:
            holding.release(self.query, self.record)
            self._report_skips()
        if not self.record.steps:
            command.edit(self.record)
            self.effects.append(Obeyed())
            self._report_skips()

    def _apply_due_changes(self) -> Obstacle | None:
        """Until there are steps to do. It begins no more once the handler's own changes are finished."""
        record, in_hand = self.record, self.moment.in_hand
        while not record.steps and (record.waiting or record.held):
            if in_hand.keys().isdisjoint(record.unfinished_ids()):
                return None
            obstacle = self._apply_batch()
            self._fit_waiting()
            self._report_skips()
            if obstacle:
                return obstacle
        return None

    def _apply_batch(self) -> Obstacle | None:
        query, record = self.query, self.record
        most_steps, room = MAX_BATCH if query.inbox or record.has_inbox else _MAX_STEPS, _MAX_BYTES
        while record.waiting:
            if len(record.steps) >= most_steps or room <= 0:
                return None
            entry = record.waiting[index := order.index_of_next(query, record)]
            change = entry.change = entry.change or self.moment.in_hand.get(entry.id)
            if not change:
                return "content"
            verdict = order.classify(query, record, entry, self.moment)
            if verdict in _OBSTACLES:
                # What is missing may be the add that a held delete waits for.
                is_about_to_merge = verdict is Verdict.SETTLING and entry.id in self.moment.in_hand
                if record.held and record.held.change.after and not is_about_to_merge:
                    holding.release_if_over(query, record, self.moment.now_ms)
                return _OBSTACLES[verdict]
            del record.waiting[index]
            room -= change.size
            if verdict in (Verdict.PROVEN, Verdict.DUE, Verdict.OVERDUE):
                self._apply(entry, change, verdict)
                continue
            self._set_aside(change, verdict)
            if verdict is Verdict.RECONCILED and entry.position > record.position:
                order.move(query, record, entry)
        if record.held:
            holding.release_if_over(query, record, self.moment.now_ms)
        return "held" if record.held else None

    def _apply(self, entry: Waiting, change: Change, verdict: Verdict) -> None:
        query, record = self.query, self.record
        chained = order.chains(query, record, change)
        nothing_missed = verdict is Verdict.PROVEN or order.has_made_up_before(query, record, change)
        if verdict is Verdict.OVERDUE and change.whole:
            self.effects.append(GiveUp(entry.position))
        if not chained and not nothing_missed and change.before is not None:
            record.gaps = [*record.gaps, Gap(record.position, entry.position)][-_MAX_GAPS:]
        if record.forgotten is not None:
            same = order.row_digest(query, change.row) == record.forgotten or not record.forgotten
            record.row, record.forgotten = change.before or (change.after if same else {}), None
            chained = change.before is not None
        order.move(query, record, entry)
        record.touched_ms = self.moment.now_ms
        change = self._with_other_half(change)
        if chained:
            holding.act_or_hold(query, record, change, entry.arrived_ms)
        elif nothing_missed and change.op == "updated" and record.latest_row is not None:
            # Its `before` is made up, as where the query returns `datetime()`.
            holding.act_or_hold(query, record, replace(change, before=record.latest_row), entry.arrived_ms)
        else:
            holding.release(query, record)
            self._act_without_chain(change, entry.arrived_ms, nothing_missed=nothing_missed)
        self._park_doubt()

    def _act_without_chain(self, change: Change, arrived_ms: int, *, nothing_missed: bool) -> None:
        query, record = self.query, self.record
        if change.before is None:
            record.last_was_second_add = True
            return actions.act(query, record, replace(change, before=record.row))
        if nothing_missed and change.after is not None:
            return actions.act_on_first_update(query, record, change)
        # What the gap hid is rebuilt as one change, from the record's row to this one's `before`.
        missed = replace(change, id=digest(change.id, "before"), before=record.row, after=change.before)
        if record.row is None and change.after is None and actions.would_end(query, change):
            actions.skip(record, missed, reasons.GONE_ALREADY)
        elif not nothing_missed:
            actions.act(query, record, missed)
        return holding.act_or_hold(query, record, change, arrived_ms)

    def _with_other_half(self, change: Change) -> Change:
        """Unpacked, a key that one event deleted and added is two messages with one position."""
        record = self.record
        following = record.waiting[0] if change.after is None and record.waiting else None
        if (
            following
            and following.position == record.position
            and (add := following.change)
            and not add.before
        ):
            order.move(self.query, record, record.waiting.pop(0))
            return replace(add, before=change.before)
        return change

    # Steps

    @property
    def _has_lease(self) -> bool:
        return self.record.lease is not None and self.record.lease.owner == self.moment.handler

    def _take_lease(self) -> Perform | Wait:
        record = self.record
        if record.lease and not self._has_lease and not self.moment.lease_is_dead:
            return Wait("lease")
        record.lease = Lease(self.moment.handler, record.lease.renewals + 1 if record.lease else 0)
        # The record is written after each call. What the handler has in hand need not travel with it each time.
        for entry in record.waiting[_MAX_STEPS:]:
            if entry.id in self.moment.in_hand:
                entry.change = None
        return Perform(record.steps, record.progress)

    def _store_result(self, result: Result) -> None:
        record = self.record
        if self._has_lease and result.progress == record.progress:
            record.progress += 1
            for step in outcomes.conclude(record, result.count, result.outcome):
                self._report(step)

    def _report_skips(self) -> None:
        steps = self.record.steps
        while steps and isinstance(steps[0], Skip):
            self._report(steps.pop(0))

    def _report(self, step: Step, *, noted: bool = True) -> None:
        self.effects.append(Report(step))
        if not noted:
            return
        change, notes = step.change, self.record.notes
        instance = None if isinstance(step, Skip) or not step.target else step.target.instance
        reason = step.reason if isinstance(step, Skip | Park) else None
        notes.append(
            Note(self.moment.now_ms, change.id, change.sequence, change.op, step.outcome, instance, reason)
        )
        if len(notes) > _MAX_NOTES:
            # What became of the row's last add is why it has a workflow or none, so that note stays longest.
            adds = [note for note in notes if note.op == "added" and note.reason != reasons.DUPLICATE]
            del notes[1 if adds and adds[-1] is notes[0] else 0]
