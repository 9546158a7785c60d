"""What operators' commands do to a record: retry, reconcile, forget. Each is safe to apply twice."""

from typing import Literal

from msgspec.structs import replace

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.config import Action, Query
from drasi_workflows.config.resolved import STARTING
from drasi_workflows.core import actions, instances, order, outcomes, reasons
from drasi_workflows.core.record import Record, Snapshot
from drasi_workflows.core.steps import NO_ACTION, Park, Skip, Start, Step, Terminate
from drasi_workflows.decision import NO_PAYLOAD
from drasi_workflows.rows import Row, is_unchanged

Difference = Literal["in step", "missing", "changed", "gone", "newer", "busy"]

_MAX_RETRIED = 64


def act_alone(query: Query, record: Record, change: Change) -> None:
    """Without a store there is no order and no memory, and each change is acted on as if it were the only one."""
    record.instances = {}
    actions.act(query, record, change)


def retry(query: Query, record: Record, parked: Park, *, token: str) -> None:
    """Plans a parked step anew. `token` names this attempt."""
    change = parked.change
    if token in record.retried:
        return None
    if parked.action >= len(query.actions[change.op]):
        return actions.skip(record, change, "no action: it is no longer configured")
    if parked.action == NO_ACTION:
        steps = _steps_for_unapplied(query, record, parked)
    else:
        steps = _steps_again(query, record, parked)
    if not steps:
        return actions.skip(record, change, reasons.OVERTAKEN)
    record.retried = [*record.retried[-_MAX_RETRIED:], token]
    for step in steps:
        step.attempt = parked.attempt + 1
        if isinstance(step, Start):
            # The first attempt may have left a failed run under the id, which must be judged and replaced.
            step.decided = False
    record.steps += steps
    return None


def _steps_for_unapplied(query: Query, record: Record, parked: Park) -> list[Step]:
    change = parked.change
    if parked.reason == reasons.DOUBT:
        if change.time_ms == record.position.time_ms and order.chains(query, record, change):
            record.forgotten = None
            actions.act(query, record, replace(change, id=digest(change.id, record.ordinal)))
        steps, record.steps = record.steps, []
        return steps
    # A late add starts a stay that came and went unseen. Not if it was rebuilt, or a bootstrap only repeats it.
    place = (change.sequence, change.time_ms)
    was_rebuilt = any(not gap.chained and gap.start[1:] < place < gap.end[1:] for gap in record.gaps)
    is_of_last_stay = record.added_ms and not 0 < change.time_ms <= record.added_ms
    if change.op != "added" or was_rebuilt or is_of_last_stay or record.ordinal == 0:
        return []
    starts = [action for action in query.actions["added"] if action.kind in STARTING]
    return [step for action in starts for step in _start_for_past_stay(query, record, action, change)]


def _steps_again(query: Query, record: Record, parked: Park) -> list[Step]:
    change, action = parked.change, query.actions[parked.change.op][parked.action]
    is_same_stay = parked.ordinal >= record.added_ordinal
    is_newest = is_same_stay and parked.ordinal >= record.delivered_ordinal
    is_present = is_same_stay and record.row is not None

    def planned(on: Record = record) -> list[Step]:
        steps = actions.steps_for(query, on, action, change)
        for step in steps:
            step.ordinal = parked.ordinal
        return steps

    if action.kind not in STARTING:
        return [step for step in planned() if _is_for(step, parked)] if is_newest else []
    if is_same_stay and _was_started_since(query, record, action, parked):
        return []
    if is_present and parked.reason == outcomes.STILL_RUNNING and parked.target:
        return actions.start_after(query, record, action, replace(change, after=record.row), parked.target)
    if parked.ordinal == record.ordinal:
        return planned()
    if is_present and is_newest:
        if change.op == "added":
            # The updates since had no instance to go to, so it starts from the row as it is now.
            return actions.steps_for(query, record, action, replace(change, after=record.row))
        if action.by_key or action.kind == "RestartWorkflow":
            return planned()
    if action.kind == "RestartWorkflow" or (action.by_key and not is_newest):
        return []
    if not is_present and actions.would_end(query, _deleted(change)):
        return []
    # An instance of its own, which touches no newer one.
    return planned(record if is_same_stay and action.role not in record.instances else Record(record.key))


def _was_started_since(query: Query, record: Record, start: Action, parked: Park) -> bool:
    """Whether a later run has taken this start's place. Not where each update gets a run of its own."""
    updates = (each for each in query.actions["updated"] if each.role == start.role)
    if any(each.kind == "StartWorkflow" and not each.by_key for each in updates):
        return False
    return record.last_starts.get(start.role, (0, 0)) > (parked.ordinal, parked.action)


def _start_for_past_stay(query: Query, record: Record, action: Action, add: Change) -> list[Step]:
    if action.by_key or action.kind == "RestartWorkflow" or actions.would_end(query, _deleted(add)):
        return []
    return actions.steps_for(query, Record(record.key), action, add)


def _is_for(step: Step, parked: Park) -> bool:
    """An action can go to several of a row's workflows, and was parked for one of them."""
    target = None if isinstance(step, Skip) else step.target
    return target is None or parked.target is None or target.role == parked.target.role


def _deleted(change: Change) -> Change:
    return replace(change, before=change.row, after=None)


def difference(
    query: Query, record: Record, row: Row | None, snapshot: Snapshot, *, source_ms: int
) -> Difference:
    """How the record differs from the row that a result set has for its key.

    `source_ms` is the source time of the result set's last change, or 0 if that is not known.
    """
    if record.waiting or record.held or record.steps:
        return "busy"
    is_present = record.row is not None or record.forgotten is not None
    if row is None and not is_present:
        return "in step"
    if (
        row is not None
        and is_present
        and (record.row is None or is_unchanged(record.row, row, query.ignored))
    ):
        return "in step"
    if _is_ahead(query, record, snapshot, source_ms):
        return "newer"
    return "gone" if row is None else "changed" if is_present else "missing"


def _is_ahead(query: Query, record: Record, snapshot: Snapshot, source_ms: int) -> bool:
    """A view lags behind its query, and leaves out the rows that are newer than its last event's time."""
    _, sequence, time_ms = record.position
    if 0 < source_ms < time_ms or (record.snapshot and record.snapshot.taken_ms > snapshot.taken_ms):
        return True
    was_reset_since = time_ms > 0 and source_ms > time_ms + query.clock_skew_ms
    return record.touched_ms > snapshot.taken_ms or (0 < snapshot.sequence < sequence and not was_reset_since)


def take_row(query: Query, record: Record, row: Row | None, snapshot: Snapshot, *, adopt: bool) -> None:
    """Brings the record to the result set's row. Its position stays: that belongs to Drasi's own changes."""
    before = record.row if record.forgotten is None else {}
    change = _own_change(query, record, (before, row), max(snapshot.taken_ms, query.ignore_before_ms))
    record.snapshot, record.forgotten, record.touched_ms = snapshot, None, snapshot.taken_ms
    if not (adopt and before is None):
        return actions.act(query, record, change)
    record.row = row
    record.ordinal = record.added_ordinal = record.ordinal + 1
    for action in query.actions["added"]:
        if action.kind in STARTING and action.by_key:
            instances.remember(query, record, action, change)
    return actions.skip(record, change, "adopted: reconcile recorded the row without acting")


def start_again(query: Query, record: Record, failed: dict[str, str], now_ms: int) -> None:
    """Starts workflows anew from the present row. `failed` has the ids of their failed instances, by role."""
    for role, instance in failed.items():
        action, stored = query.starts.get(role), record.instances.get(role)
        if action and stored and stored.id == instance and record.row is not None:
            change = _own_change(query, record, (None, record.row), now_ms)
            record.ordinal += 1
            for step in actions.steps_for(query, record, action, change):
                if isinstance(step, Start):
                    step.if_running, step.if_finished = "UseExisting", "StartIfFailed"
                if not isinstance(step, Terminate):
                    record.steps.append(step)


def forget(query: Query, record: Record) -> None:
    """Positions and digests stay, so that a replay starts nothing and later changes keep their order."""
    if record.row is not None:
        record.forgotten, record.row = order.row_digest(query, record.row), None
    record.repeated, record.leaves_no_values = None, True
    for entry in record.waiting:
        entry.change = None
    for instance in record.instances.values():
        instance.output, instance.last_row = NO_PAYLOAD, None


def _own_change(query: Query, record: Record, rows: tuple[Row | None, Row | None], time_ms: int) -> Change:
    id = digest("reconcile", query.id, query.generation, record.key, record.ordinal, *rows)
    return Change(id, record.key, record.position.sequence, time_ms, *rows)
