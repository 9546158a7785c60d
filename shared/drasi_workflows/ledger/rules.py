"""Decides which waiting changes are due, and applies them to the record. Pure: the caller brings the time."""

from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.config import Query
from drasi_workflows.ledger import actions, positions
from drasi_workflows.ledger.record import Record, Stretch, Waiting
from drasi_workflows.rows import same_row

ROUNDS_TO_CROSS = 2
MAX_WAITING = 256
MAX_WAITING_BYTES = 512 * 1024
# Every write carries all steps. Inbox events share one raise, so many of them cost no more writes than one.
_MAX_BATCH = 16
_MAX_INBOX_BATCH = 200
_MAX_BATCH_BYTES = 256 * 1024

# A few numbers can follow on by chance across a reset, so a gap that only they explain still waits for Settle.
_CONVINCING_RUN = 32

_DEBOUNCED = "debounced: it went into the next update"
_RETURNED = "returned: the row came back within DeleteGrace"


class Run(NamedTuple):
    """Consecutive sequence numbers, all of whose changes have been brought to their records."""

    first: int
    first_time_ms: int
    since_ms: int


RunOf = Callable[[int], Run | None]
"""The run that holds a sequence number."""


class Pause(NamedTuple):
    """Why the first waiting change was not applied. With no `until_ms`, it is behind a gap."""

    until_ms: int | None = None
    settling: bool = False


def count_round(query: Query, entry: Waiting, delivered_ms: int) -> None:
    if (
        entry.rounds < ROUNDS_TO_CROSS
        and delivered_ms - entry.round_ms
        >= (30_000 if query.reorder_window_ms is None else query.reorder_window_ms) / 2
    ):
        entry.rounds += 1
        entry.round_ms = delivered_ms


def earliest(queue: deque[Waiting]) -> list[Waiting]:
    """As many as the record keeps. The others stay with their messages."""
    kept: list[Waiting] = []
    size = 0
    for entry in islice(queue, MAX_WAITING):
        size += entry.change.size
        if size > MAX_WAITING_BYTES and len(kept) >= 2:
            break
        kept.append(entry)
    return kept


def advance(
    query: Query, record: Record, queue: deque[Waiting], now_ms: int, run_of: RunOf | None
) -> Pause | None:
    """Applies one batch of due changes from the front of the arranged queue. `steps` must be empty.

    Returns None if the queue ran out or the batch is full.
    """
    most, size = _MAX_INBOX_BATCH if query.inbox else _MAX_BATCH, 0
    holds = query.debounce_ms or query.delete_grace_ms
    while queue and len(record.batch) < most and size < _MAX_BATCH_BYTES:
        change = queue[0].change
        if reason := positions.why_old(query, record, change):
            skip_old(query, record, queue.popleft().change, reason)
            continue
        chained = _chains(query, record, change) or _break_tie(query, record, queue)
        entry = queue[0]
        change = entry.change
        run = run_of(change.sequence) if run_of and change.whole else None
        proven = _is_proven(query, record, change, run)
        if not chained and record.snapshot and _is_in_row(query, record, queue):
            _absorb(query, record, queue.popleft().change)
            continue
        if not (chained and proven):
            if (
                not (chained or proven)
                and (30_000 if query.reorder_window_ms is None else query.reorder_window_ms)
                and not _has_gone_round(queue)
            ):
                return Pause()
            if (settled_ms := _settled_ms(query, entry, run, chained)) > now_ms:
                return Pause(settled_ms, settling=True)
            if not (chained or proven) and positions.is_stale(query, record, change):
                _skip_stale(query, record, queue.popleft().change)
                continue
        count = 2 if not change.whole and _has_other_half(queue) else 1
        if holds and count == 1:
            count, held_ms = _held(query, queue)
            if held_ms > now_ms:
                return Pause(held_ms)
        _apply(query, record, queue, count, chained=chained, proven=proven)
        record.touched_ms = now_ms
        size += change.size
    return None


def skip_old(query: Query, record: Record, change: Change, reason: str) -> None:
    stretch = positions.stretch_of(record, change) if reason == positions.SUPERSEDED else None
    record.batch.append(change.id)
    # A delete between two absences proves that the row came and went unseen. One that Drasi merely sent
    # again under a new number has its original's time.
    overtaken = (
        stretch and stretch.kind == "absent" and change.after is None and change.time_ms > stretch.start[1]
    )
    if stretch and overtaken and actions.act_on_overtaken(query, record, change):
        position = (change.sequence, change.time_ms)
        positions.keep_stretch(record, Stretch("absent", position, stretch.end))
        stretch.end = position
    else:
        actions.skip(record, change, reason)


def _chains(query: Query, record: Record, change: Change) -> bool:
    if record.forgotten:
        return change.before is not None
    return same_row(change.before, record.row, query.ignored)


def _break_tie(query: Query, record: Record, queue: deque[Waiting]) -> bool:
    """Of several changes at one position, the one that chains goes first."""
    first = queue[0].change
    for entry in islice(queue, 1, MAX_WAITING):
        if (entry.change.sequence, entry.change.time_ms) != (first.sequence, first.time_ms):
            break
        if _chains(query, record, entry.change) and not positions.why_old(query, record, entry.change):
            queue.remove(entry)
            queue.appendleft(entry)
            return True
    return False


def _is_proven(query: Query, record: Record, change: Change, run: Run | None) -> bool:
    """Whether the sequence shows that nothing came between the record and the change."""
    if not change.whole or change.sequence <= record.sequence or record.snapshot:
        return False
    if change.time_ms < record.high_ms - query.clock_skew_ms:
        return False
    if change.sequence == record.sequence + 1:
        return True
    if run is None or run.first > record.sequence + 1:
        return False
    # A run that began clearly after a change which it should contain counts in another epoch.
    return run.first > record.sequence or run.first_time_ms <= record.time_ms + query.clock_skew_ms


def _has_gone_round(queue: deque[Waiting]) -> bool:
    return any(entry.rounds >= ROUNDS_TO_CROSS for entry in queue)


def _settled_ms(query: Query, entry: Waiting, run: Run | None, chained: bool) -> int:
    if run and (chained or entry.change.sequence - run.first >= _CONVINCING_RUN):
        # Whatever is missing before the run was overtaken when the run began.
        return min(entry.seen_ms, run.since_ms) + (250 if query.settle_ms is None else query.settle_ms)
    return entry.seen_ms + (250 if query.settle_ms is None else query.settle_ms)


def _is_in_row(query: Query, record: Record, queue: deque[Waiting]) -> bool:
    """Whether `reconcile` has already brought the row to where the first change, or one after it, leads."""
    return any(
        positions.may_predate_snapshot(query, record, entry.change)
        and same_row(entry.change.after, record.row, query.ignored)
        for entry in islice(queue, MAX_WAITING)
    )


def _absorb(query: Query, record: Record, change: Change) -> None:
    positions.move(query, record, change, chained=False, proven=False)
    record.batch.append(change.id)
    actions.skip(record, change, positions.RECONCILED)


def _skip_stale(query: Query, record: Record, change: Change) -> None:
    record.batch.append(change.id)
    unchanged = change.before is None and same_row(change.after, record.row, query.ignored)
    actions.skip(record, change, actions.UNCHANGED if unchanged else positions.SUPERSEDED)


def _has_other_half(queue: deque[Waiting]) -> bool:
    """Unpacked, a key that one event deleted and added is two messages with one position."""
    if len(queue) < 2:
        return False
    first, second = queue[0].change, queue[1].change
    same_position = (first.sequence, first.time_ms) == (second.sequence, second.time_ms)
    return same_position and first.after is None and second.before is None


def _held(query: Query, queue: deque[Waiting]) -> tuple[int, int]:
    """How many changes Debounce or DeleteGrace make one, and until when it waits for more."""
    first = queue[0]
    if first.change.after is None and query.delete_grace_ms:
        following = queue[1].change if len(queue) > 1 else None
        if following is None:
            return 1, first.seen_ms + query.delete_grace_ms
        if following.time_ms - first.change.time_ms > query.delete_grace_ms:
            return 1, 0
        # Anything but an add means that the add is still on its way.
        return (2, 0) if following.before is None else (1, first.seen_ms + query.delete_grace_ms)
    if first.change.op != "updated" or not query.debounce_ms:
        return 1, 0
    count, last, last_seen_ms, size = 1, first.change, first.seen_ms, first.change.size
    for entry in islice(queue, 1, None):
        if entry.change.op != "updated" or not same_row(entry.change.before, last.after, query.ignored):
            return count, 0 if entry.change.op != "updated" else first.seen_ms + query.debounce_max_wait_ms
        count, last, last_seen_ms = count + 1, entry.change, max(last_seen_ms, entry.seen_ms)
        size += last.size
    if count >= MAX_WAITING or size > MAX_WAITING_BYTES:
        return count, 0
    return count, min(last_seen_ms + query.debounce_ms, first.seen_ms + query.debounce_max_wait_ms)


def _apply(
    query: Query, record: Record, queue: deque[Waiting], count: int, *, chained: bool, proven: bool
) -> None:
    """Applies the first `count` changes as one."""
    first = change = queue.popleft().change
    positions.move(query, record, first, chained=chained, proven=proven)
    record.batch.append(first.id)
    for _ in range(count - 1):
        earlier, change = change, queue.popleft().change
        if (earlier.sequence, earlier.time_ms) != (change.sequence, change.time_ms) or earlier.after:
            actions.skip(record, earlier, _DEBOUNCED if earlier.after else _RETURNED)
        positions.move(query, record, change, chained=change.before is not None, proven=False)
        record.batch.append(change.id)
    if count > 1:
        change = replace(change, before=first.before)
    if record.forgotten:
        record.row, record.forgotten = change.before or change.after, False
    if change.before is None:
        if record.row is not None:
            change = replace(change, before=record.row)
    elif not chained and not same_row(change.before, record.row, query.ignored):
        _rebuild(query, record, change)
    actions.act(query, record, change)


def _rebuild(query: Query, record: Record, change: Change) -> None:
    """Acts on what the gap hid: the way from the record's row to the change's `before`."""
    hidden = replace(change, id=digest(change.id, "before"), before=record.row, after=change.before)
    if record.row is None and change.after is None and actions.would_end(query, change):
        actions.skip(record, hidden, "gone already: the row had left before its add arrived")
    else:
        actions.act(query, record, hidden)
