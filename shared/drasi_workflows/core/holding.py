"""Debounce and DeleteGrace: the last applied change is held, and the next one may merge with it."""

from msgspec.structs import replace

from drasi_workflows.changes.change import Change
from drasi_workflows.config import Query
from drasi_workflows.core import actions
from drasi_workflows.core.record import Held, Record

_DEBOUNCED = "debounced: it went into the next update"
_RETURNED = "returned: the row came back within DeleteGrace"


def act_or_hold(query: Query, record: Record, change: Change, arrived_ms: int) -> None:
    since_ms = arrived_ms
    if held := record.held:
        if held.change.after is None and change.time_ms - held.change.time_ms <= query.delete_grace_ms:
            return actions.act(query, record, _merge(record, held, change, _RETURNED))
        if held.change.op == change.op == "updated" and arrived_ms <= held.until_ms:
            change, since_ms = _merge(record, held, change, _DEBOUNCED), held.since_ms
            arrived_ms = max(arrived_ms, held.until_ms - query.debounce_ms)
        else:
            release(query, record)
    if query.delete_grace_ms and change.after is None and record.row is not None:
        record.held = Held(change, since_ms, arrived_ms + query.delete_grace_ms)
    elif query.debounce_ms and change.op == "updated":
        until_ms = min(arrived_ms + query.debounce_ms, since_ms + query.debounce_max_wait_ms)
        record.held = Held(change, since_ms, until_ms)
    else:
        actions.act(query, record, change)
    return None


def release_if_over(query: Query, record: Record, now_ms: int) -> None:
    assert record.held
    held = record.held
    longest_ms = query.delete_grace_ms if held.change.after is None else query.debounce_ms
    # A clock that was ahead, or that stepped back, must not lengthen the hold.
    held.until_ms = min(held.until_ms, now_ms + longest_ms)
    if held.until_ms <= now_ms:
        release(query, record)


def release(query: Query, record: Record) -> None:
    if held := record.held:
        record.held = None
        actions.act(query, record, held.change)


def _merge(record: Record, held: Held, change: Change, reason: str) -> Change:
    record.held = None
    actions.skip(record, held.change, reason)
    return replace(change, before=held.change.before)
