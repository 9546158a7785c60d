"""Where a change stands against the record: old or new, and in which order the new ones happened. Pure."""

from bisect import bisect_left

from drasi_workflows.changes.change import Change
from drasi_workflows.config import Query
from drasi_workflows.ledger.record import Record, Stretch, Waiting
from drasi_workflows.rows import same_row

DUPLICATE = "duplicate"
SUPERSEDED = "superseded: a newer change of this row was applied before this one arrived"
RECONCILED = "reconciled: the result set that was reconciled already held this change"

_MAX_IDS = 1000
_MAX_STRETCHES = 8


def why_old(query: Query, record: Record, change: Change) -> str | None:
    """The reason to skip it, or None if it is new."""
    position = (change.sequence, change.time_ms)
    here = (record.sequence, record.time_ms)
    if change.time_ms >= record.floor_ms:
        if position > here or (position == here and change.id not in record.ids):
            return RECONCILED if record.snapshot and _in_snapshot(query, record, change) else None
        if is_reset(query, record, change):
            return None
        # Later than all that was applied, so no duplicate: perhaps a reset that came within ClockSkew.
        if position < here and change.time_ms > record.high_ms:
            stretch = stretch_of(record, change)
            return SUPERSEDED if stretch and stretch.kind == "gap" else None
    return SUPERSEDED if stretch_of(record, change) else DUPLICATE


def is_reset(query: Query, record: Record, change: Change) -> bool:
    return change.sequence < record.sequence and change.time_ms > record.high_ms + query.clock_skew_ms


def is_stale(query: Query, record: Record, change: Change) -> bool:
    """For a change that still does not chain when its gap may be crossed: is it older than the row?"""
    if record.snapshot and change.time_ms <= record.snapshot.taken_ms:
        return True
    if change.sequence < record.sequence:
        return not is_reset(query, record, change)
    if (change.sequence, change.time_ms) == (record.sequence, record.time_ms):
        return True
    # A straggler from before a reset. A bootstrap's adds may carry any time.
    return change.before is not None and change.time_ms < record.high_ms - query.clock_skew_ms


def _in_snapshot(query: Query, record: Record, change: Change) -> bool:
    assert record.snapshot
    return 0 < change.sequence <= record.snapshot.sequence and may_predate_snapshot(query, record, change)


def may_predate_snapshot(query: Query, record: Record, change: Change) -> bool:
    return record.snapshot is not None and change.time_ms <= record.snapshot.taken_ms + query.clock_skew_ms


def stretch_of(record: Record, change: Change) -> Stretch | None:
    """A change that lies in one was certainly never applied."""
    position = (change.sequence, change.time_ms)
    for stretch in record.stretches:
        by_time_alone = stretch.kind == "reset" or change.time_ms < record.floor_ms
        if by_time_alone:
            if stretch.kind == "reset" and stretch.start[1] < change.time_ms < stretch.end[1]:
                return stretch
        elif stretch.start < position < stretch.end:
            return stretch
    return None


def move(query: Query, record: Record, change: Change, *, chained: bool, proven: bool) -> None:
    """Moves the record's position to the change. Its row is the caller's to move."""
    here, there = (record.sequence, record.time_ms), (change.sequence, change.time_ms)
    if there == here:
        record.ids = [*record.ids[-_MAX_IDS:], change.id]
        return
    if there < here:
        record.floor_ms = max(change.time_ms - query.clock_skew_ms, record.high_ms + 1)
        record.stretches = [Stretch("reset", (0, record.high_ms), there)]
    elif not proven:
        absent = change.before is None and record.snapshot is None
        keep_stretch(record, Stretch(("absent" if absent else "chained") if chained else "gap", here, there))
    if record.snapshot and not may_predate_snapshot(query, record, change):
        record.snapshot = None
    record.sequence, record.time_ms = there
    record.ids = [change.id]
    if change.time_ms > record.high_ms:
        record.high_ms = change.time_ms


def keep_stretch(record: Record, stretch: Stretch) -> None:
    record.stretches.append(stretch)
    if len(record.stretches) > _MAX_STRETCHES:
        ordinary = (kept for kept in record.stretches[:-1] if kept.kind == "chained")
        record.stretches.remove(next(ordinary, record.stretches[0]))


def arrange(query: Query, record: Record, waiting: list[Waiting]) -> list[Waiting]:
    """In the order in which they happened: by position, with what follows a reset last."""
    by_position = sorted(waiting, key=_position) if len(waiting) > 1 else waiting
    latest = record.high_ms
    for entry in by_position:
        if entry.change.time_ms < latest or entry.change.sequence < record.sequence:
            break
        latest = entry.change.time_ms
    else:
        return by_position
    if len(waiting) == 1:
        return waiting
    # Time and sequence disagree. That is a reset, unless the rows chain all the way in another order:
    # a join's sources can have different clocks, and a reset can come within ClockSkew.
    orders = [_by_epoch(record, waiting, query.clock_skew_ms), _by_epoch(record, waiting, 0)]
    if by_position[0].change.sequence >= record.sequence:
        orders.insert(1, by_position)
    return next((order for order in orders if _chains_throughout(query, record, order)), orders[0])


def _position(entry: Waiting) -> tuple[int, int]:
    return entry.change.sequence, entry.change.time_ms


def _by_epoch(record: Record, waiting: list[Waiting], skew_ms: int) -> list[Waiting]:
    """An epoch begins with a change that is clearly later than one with a higher sequence."""
    ordered: list[Waiting] = []
    epoch: list[Waiting] = []
    times, highest = [record.high_ms], [record.sequence]
    for entry in sorted(waiting, key=lambda entry: _position(entry)[::-1]):
        sequence, time_ms = _position(entry)
        clearly_earlier = bisect_left(times, time_ms - skew_ms)
        if clearly_earlier and sequence < highest[clearly_earlier - 1]:
            ordered += sorted(epoch, key=_position)
            epoch, times, highest = [], [], []
        epoch.append(entry)
        times.append(max(time_ms, times[-1]) if times else time_ms)
        highest.append(max(sequence, highest[-1]) if highest else sequence)
    return ordered + sorted(epoch, key=_position)


def _chains_throughout(query: Query, record: Record, order: list[Waiting]) -> bool:
    row = record.row
    for entry in order:
        before, after = entry.change.before, entry.change.after
        # An add of the row that is there already is a re-bootstrap, and breaks nothing.
        if not same_row(row, after if before is None and row is not None else before, query.ignored):
            return False
        row = after
    return True
