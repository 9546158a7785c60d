"""What operators' commands do to a record: retry, reconcile, forget. Pure, and safe to apply twice."""

from typing import Literal

from msgspec.structs import replace

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.config import Action, Query
from drasi_workflows.config.resolved import STARTING
from drasi_workflows.decision import NO_PAYLOAD
from drasi_workflows.ledger import actions
from drasi_workflows.ledger.record import FORMAT, Record, Snapshot, Step
from drasi_workflows.rows import Row, is_unchanged
from drasi_workflows.store.parked import Parked

Difference = Literal["in step", "missing", "changed", "gone", "newer", "busy"]

_MAX_RETRIED = 64
_SUPERSEDED = "superseded: the row has moved on since this change was parked"


def retry(query: Query, record: Record, entry: Parked) -> None:
    assert entry.change
    token = f"{entry.id}-{entry.attempt}"
    if token in record.retried:
        return None
    record.retried = [*record.retried[-_MAX_RETRIED:], token]
    listed = query.actions[entry.change.op]
    if entry.action >= len(listed):
        return actions.skip(record, entry.change, "no action: it is no longer configured")
    steps = _steps_to_retry(query, record, listed[entry.action], entry.change, entry.turn)
    if not steps or entry.generation != query.generation:
        return actions.skip(record, entry.change, _SUPERSEDED)
    for step in steps:
        for each in (step, step.fallback) if step.fallback else (step,):
            each.attempt = entry.attempt + 1
            # The first attempt may have left a failed run under the id, which must be judged and replaced.
            each.armed = False
    record.steps += steps
    return None


def _steps_to_retry(query: Query, record: Record, action: Action, change: Change, turn: int) -> list[Step]:
    same_stay = turn >= record.added_turn
    if action.kind not in STARTING:
        current = same_stay and turn >= record.delivered_turn
        return actions.steps_for(query, record, action, change, turn) if current else []
    if turn == record.turn:
        return actions.steps_for(query, record, action, change, turn)
    if same_stay and record.row is not None and not record.forgotten:
        if change.op == "added" and turn >= record.delivered_turn:
            # The updates since had no instance to go to, so it starts from the row as it is now.
            return actions.steps_for(query, record, action, replace(change, after=record.row), record.turn)
        if turn >= record.delivered_turn and (action.by_key or action.kind == "RestartWorkflow"):
            return actions.steps_for(query, record, action, change, turn)
    left = not same_stay or record.row is None
    if action.by_key and (not same_stay or turn < record.delivered_turn):
        return []
    if action.kind == "RestartWorkflow" or (left and actions.would_end(query, _deleted(change))):
        return []
    # An instance of its own, which touches no newer one.
    apart = record if same_stay and action.slot not in record.instances else Record(FORMAT, record.key)
    return actions.steps_for(query, apart, action, change, turn)


def _deleted(change: Change) -> Change:
    return replace(change, before=change.row, after=None)


def difference(
    query: Query, record: Record, row: Row | None, snapshot: Snapshot, source_ms: int
) -> Difference:
    """How the record differs from the row that a result set has for its key.

    `source_ms` is the source time of the result set's last change, or 0 if that is not known.
    """
    if record.waiting or record.steps:
        return "busy"
    if row is None and record.row is None and not record.forgotten:
        return "in step"
    if row is not None and (
        record.forgotten or (record.row and is_unchanged(record.row, row, query.ignored))
    ):
        return "in step"
    if _is_ahead(query, record, snapshot, source_ms):
        return "newer"
    return "gone" if row is None else "missing" if record.row is None else "changed"


def _is_ahead(query: Query, record: Record, snapshot: Snapshot, source_ms: int) -> bool:
    """A view lags behind the query that it shows."""
    if record.snapshot and record.snapshot.taken_ms > snapshot.taken_ms:
        return True
    if snapshot.sequence and record.sequence:
        was_reset = source_ms > record.high_ms + query.clock_skew_ms
        # After a reset since the result set was taken, the record's lower sequence is the later one.
        reset_since = source_ms < record.floor_ms
        return (record.sequence > snapshot.sequence and not was_reset) or reset_since
    return record.touched_ms > snapshot.taken_ms or 0 < source_ms < record.high_ms


def take_row(query: Query, record: Record, row: Row | None, snapshot: Snapshot, *, adopt: bool) -> None:
    """Brings the record to the result set's row. Its position stays: that belongs to Drasi's own changes."""
    before = {} if record.forgotten else record.row
    change = _own_change(query, record, before, row, max(snapshot.taken_ms, query.ignore_before_ms))
    record.snapshot, record.forgotten, record.touched_ms = snapshot, False, snapshot.taken_ms
    if not (adopt and before is None):
        return actions.act(query, record, change)
    record.row = row
    record.turn = record.added_turn = record.turn + 1
    for action in query.actions["added"]:
        if action.kind in STARTING and action.by_key:
            actions.remember(query, record, action, change)
    return actions.skip(record, change, "adopted: reconcile recorded the row without acting")


def start_again(query: Query, record: Record, slot: str, instance: str, now_ms: int) -> None:
    """Starts the row's workflow anew from the present row, if that `instance` is still its failed one."""
    action, stored = query.starts.get(slot), record.instances.get(slot)
    if action and stored and stored.id == instance and record.row is not None:
        change = _own_change(query, record, None, record.row, now_ms)
        record.turn += 1
        for step in actions.steps_for(query, record, action, change, record.turn):
            if step.kind != "terminate":
                record.steps.append(replace(step, if_running="UseExisting", if_finished="StartIfFailed"))


def forget(record: Record) -> None:
    """The position stays, so that a replay still starts nothing."""
    record.forgotten = record.forgotten or record.row is not None
    record.row = None
    record.waiting = []
    for instance in record.instances.values():
        instance.output = NO_PAYLOAD


def _own_change(query: Query, record: Record, before: Row | None, after: Row | None, time_ms: int) -> Change:
    id = digest("reconcile", query.id, query.generation, record.key, record.turn, before, after)
    return Change(id, record.key, record.sequence, time_ms, before, after)
