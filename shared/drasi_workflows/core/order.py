"""Whether a change is old, due or too early. `classify` is the only place that decides that."""

from collections.abc import Container
from enum import Enum
from itertools import islice, pairwise, takewhile

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.changes.clocks import follows_but_for_clocks
from drasi_workflows.config import Query
from drasi_workflows.core import epochs, reasons
from drasi_workflows.core.frontier import DENSE_RUN, Between, Frontier
from drasi_workflows.core.inputs_and_effects import Arrival, Moment
from drasi_workflows.core.record import BEGINNING, WRONG_CLOCK_MS, Position, Record, Waiting
from drasi_workflows.rows import Row, same_row

SETTLE_MS = 250
_LOOK_AHEAD = 256
_NOTHING_KNOWN, _ONE_MISSING = Between(unknown=True), Between(missing=1)


class Verdict(Enum):
    # It is old, and will not be applied.
    DUPLICATE = reasons.DUPLICATE
    REPLAYED = reasons.REPLAYED
    LATE = reasons.LATE
    RECONCILED = reasons.RECONCILED
    UNCHANGED = reasons.UNCHANGED
    OTHER_HALF = reasons.OTHER_HALF

    # It is too early.
    MISPLACED = "It only seems old, because the sequence began again."
    NEW = "It has only just arrived, and takes its place among the waiting."
    SETTLING = "It chains, but an earlier change may be just behind it."
    HOLE = "A number before it is missing from a dense stream."
    GAP = "It does not chain."

    # It is due.
    PROVEN = "The sequence shows that nothing was missed."
    DUE = "As far as can be told, it is the next."
    OVERDUE = "What is missing before it is given up."


def classify(query: Query, record: Record, subject: Arrival | Waiting, moment: Moment) -> Verdict:
    """Asked when a change arrives, and again whenever it is the next of those that wait."""
    if isinstance(subject, Arrival):
        position = position_of(record, subject)
        if verdict := _has_it_been_here(query, record, subject, moment.frontier):
            return verdict
    else:
        position = subject.position
    change = subject.change
    assert change
    chained = chains(query, record, change)
    if verdict := _does_the_row_hold_it(query, record, change, position, chained=chained):
        return verdict
    if position < record.position and (change.sequence or not record.has_wrong_clock(change.time_ms)):
        return _is_it_late(record, change, position, moment, chained=chained)
    return _is_anything_missing(query, record, change, position, moment, chained=chained)


def _has_it_been_here(query: Query, record: Record, arrival: Arrival, frontier: Frontier) -> Verdict | None:
    """If not, it is NEW or MISPLACED; or None, if its number lies before the row's and so it will not be applied."""
    change, memory, position = arrival.change, record.memory, position_of(record, arrival)
    if memory.has(change.id):
        return Verdict.LATE if memory.was_late(change.id) else Verdict.DUPLICATE
    if change.sequence and epochs.shows_reset(query, record, arrival, frontier):
        return Verdict.MISPLACED
    is_before = position < record.position
    has_older_time = change.time_ms < record.position.time_ms and not record.has_wrong_clock(change.time_ms)
    # A new number outweighs an old time, unless the event may have been placed in too late an epoch.
    is_bootstrap_row = frontier.epoch(position.epoch).is_bootstrapping_at(change.sequence)
    is_placed_surely = position.epoch == record.position.epoch or is_bootstrap_row
    has_new_number = change.whole and arrival.standing != "entered" and is_placed_surely
    is_old = is_before or ((has_older_time or change.time_ms < memory.reset_ms) and not has_new_number)
    if is_old and memory.may_have_forgotten(position):
        if arrival.standing == "missing" or record.has_passed_over(position):
            return Verdict.LATE
        return Verdict.DUPLICATE if arrival.standing == "entered" else Verdict.REPLAYED
    return None if is_before and change.sequence else Verdict.NEW


def _does_the_row_hold_it(
    query: Query, record: Record, change: Change, position: Position, *, chained: bool
) -> Verdict | None:
    if change.cancels_out:
        return Verdict.UNCHANGED
    if record.snapshot and _is_reconciled(query, record, change, chained=chained):
        return Verdict.RECONCILED
    if chained:
        return None
    if position == record.position and record.last_was_second_add and change.after is None:
        return Verdict.OTHER_HALF
    if change.sequence or change.before or not same_row(change.after, record.latest_row, query.ignored):
        return None
    # A bootstrap's add of the row as it is has the time of that row's element, or none.
    is_long_before = position.time_ms < record.position.time_ms - WRONG_CLOCK_MS
    return Verdict.UNCHANGED if is_long_before or position == record.position else None


def _is_it_late(
    record: Record, change: Change, position: Position, moment: Moment, *, chained: bool
) -> Verdict:
    """It lies before the row. Without a sequence only its time says so, and timers' results have old times."""
    if change.sequence:
        return Verdict.LATE
    if not _has_waited(record, moment.settled):
        return Verdict.SETTLING
    was_missed = any(BEGINNING < gap.start < position < gap.end for gap in record.gaps)
    return (
        Verdict.DUE if chained and change.time_ms > record.late_until_ms and not was_missed else Verdict.LATE
    )


def _is_anything_missing(
    query: Query, record: Record, change: Change, position: Position, moment: Moment, *, chained: bool
) -> Verdict:
    frontier, has_settled = moment.frontier, _has_waited(record, moment.settled)
    between = frontier.between(record.position, position) if change.whole else _NOTHING_KNOWN
    is_after_reset = position.epoch > record.position.epoch

    # Does the frontier know? A row needs two changes to leave its value and return, so one number cannot hide that.
    is_behind_hole = between.missing > 0 and not (chained and between == _ONE_MISSING)
    may_be_in_snapshot = not chained and _may_predate_snapshot(query, record, change)
    if not (is_behind_hole or between.unknown or may_be_in_snapshot):
        if chained and is_after_reset and not has_settled:
            return Verdict.SETTLING
        return Verdict.DUE if between.given_up or between.missing else Verdict.PROVEN
    if _has_waited(record, moment.overdue):
        is_stale = not chained and _is_stale(query, record, change, position, frontier)
        return Verdict.SETTLING if not has_settled else Verdict.LATE if is_stale else Verdict.OVERDUE
    if is_behind_hole and query.settle_ms is None and frontier.is_dense():
        return Verdict.HOLE

    # If not, go by chaining. A bootstrap's add of a known row never chains, and yet nothing is missing.
    is_bootstrap = is_after_reset or frontier.epoch(position.epoch).is_bootstrapping_at(change.sequence)
    is_new_row = change.before is None and (is_bootstrap or not change.time_ms)
    if chained or is_new_row or has_made_up_before(query, record, change):
        return Verdict.DUE if has_settled else Verdict.SETTLING
    return Verdict.GAP


def _has_waited(record: Record, ids: Container[str]) -> bool:
    """What is missing before the next change has been missing for as long as any later one has waited."""
    return any(entry.id in ids for entry in record.waiting)


def position_of(record: Record, arrival: Arrival) -> Position:
    """A change with no sequence number is placed beside the record's, so that only its time counts."""
    change = arrival.change
    if change.sequence:
        return Position(arrival.epoch, change.sequence, change.time_ms)
    return Position(record.position.epoch, record.position.sequence, change.time_ms)


def chains(query: Query, record: Record, change: Change) -> bool:
    """Whether its `before` is the row that the last change left."""
    if record.forgotten is None:
        return same_row(change.before, record.latest_row, query.ignored)
    return change.before is not None and record.forgotten in ("", row_digest(query, change.before))


def has_made_up_before(query: Query, record: Record, change: Change) -> bool:
    """Whether it fails to chain only because it is an aggregate's first change, or has a clock for a column."""
    if record.latest_row is None:
        return change.may_open_group and record.forgotten is None
    return follows_but_for_clocks(query, record.latest_row, change)


def row_digest(query: Query, row: Row) -> str:
    return digest({name: value for name, value in row.items() if name not in query.ignored})


def index_of_next(query: Query, record: Record) -> int:
    """Among the waiting changes. It is the first, except where positions cannot order them and chaining can."""
    waiting = record.waiting
    if len(waiting) < 2 or not (first := waiting[0].change) or first.whole or chains(query, record, first):
        return 0
    with_content = takewhile(lambda entry: entry.change, islice(waiting, _LOOK_AHEAD))
    changes = [entry.change for entry in with_content if entry.change]
    index = next((i for i, change in enumerate(changes) if chains(query, record, change)), 0)
    is_tie = index > 0 and waiting[index].position == waiting[0].position
    if index and not first.sequence and changes[index].time_ms - changes[index - 1].time_ms > WRONG_CLOCK_MS:
        return index
    if not (index or first.sequence):
        # Behind a gap, the chain begins with the change that follows no other.
        afters = [change.after for change in changes]
        index = next((i for i, change in enumerate(changes) if change.before not in afters), 0)
    return index if is_tie or (index and not first.sequence and _is_one_chain(query, changes, index)) else 0


def _is_one_chain(query: Query, changes: list[Change], start: int) -> bool:
    """Whether all follow from the one at `start`. A circle could begin anywhere, so it must also end later."""
    if all(same_row(later.before, earlier.after, query.ignored) for earlier, later in pairwise(changes)):
        # They chain in the order of their times too, so it is the one before them that is missing.
        return False
    rest = list(changes)
    last = rest.pop(start)
    while following := next(
        (each for each in rest if same_row(each.before, last.after, query.ignored)), None
    ):
        rest.remove(last := following)
    is_circle = same_row(last.after, changes[start].before, query.ignored)
    return not rest and (not is_circle or last.time_ms > changes[start].time_ms)


def _is_stale(query: Query, record: Record, change: Change, position: Position, frontier: Frontier) -> bool:
    """For a change that still does not chain when its wait is over: is it older than the row after all?"""
    if position == record.position or (record.snapshot and change.time_ms <= record.snapshot.taken_ms):
        return True
    # It comes from before a reset that we never saw if it is far ahead of the epoch's events, yet older than them.
    epoch, before_it = frontier.epoch(position.epoch), (change.sequence - DENSE_RUN, change.sequence)
    is_alone = before_it in epoch.entered.lacking(*before_it)
    is_older = 0 < change.time_ms < min(epoch.began_ms, record.position.time_ms) - query.clock_skew_ms
    is_far_ahead = epochs.is_far_back(epoch.first[0], change.sequence)
    is_wrong_clock = record.previous_ms > 0 and record.has_wrong_clock(change.time_ms)
    return is_far_ahead and is_alone and is_older and not is_wrong_clock and change.before is not None


def _is_reconciled(query: Query, record: Record, change: Change, *, chained: bool) -> bool:
    """Whether `reconcile` has brought the row to where this change, or one that waits after it, leads."""
    assert record.snapshot
    if 0 < change.sequence <= record.snapshot.sequence and _may_predate_snapshot(query, record, change):
        return True
    return not chained and any(
        _may_predate_snapshot(query, record, later) and same_row(later.after, record.row, query.ignored)
        for entry in islice(record.waiting, _LOOK_AHEAD)
        if (later := entry.change)
    )


def _may_predate_snapshot(query: Query, record: Record, change: Change) -> bool:
    return record.snapshot is not None and change.time_ms <= record.snapshot.taken_ms + query.clock_skew_ms


def move(query: Query, record: Record, entry: Waiting) -> None:
    """Moves the record to a change that it applies."""
    assert entry.change
    if entry.position != record.position and not record.has_wrong_clock(entry.position.time_ms):
        record.previous_ms = record.position.time_ms
    record.position = entry.position
    if record.snapshot and not _may_predate_snapshot(query, record, entry.change):
        record.snapshot = None
    record.last_was_second_add = False
    record.memory.add(entry.id, record.position)
