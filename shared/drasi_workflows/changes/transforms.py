"""Evaluates an action's `When` and its payload for one change."""

from functools import partial
from typing import Any

import msgspec

from drasi_workflows.changes.change import Change
from drasi_workflows.config import Action, Query
from drasi_workflows.errors import Unusable
from drasi_workflows.rows import changed_columns

# Dapr accepts a payload just under its 4 MiB limit, and the instance then stalls for good.
MAX_PAYLOAD_BYTES = 3 * 1024 * 1024

_encode = msgspec.json.Encoder().encode


def applies(query: Query, action: Action, change: Change) -> bool:
    try:
        return action.when is None or action.when.holds(change.row, partial(_context, query, change))
    except Unusable as error:
        raise Unusable(f"When failed: {action.place}: {error}") from None


def payload(query: Query, action: Action | None, change: Change) -> msgspec.Raw:
    """As JSON."""
    if action is None or action.transform is None:
        encoded = _encode(change.row)
    else:
        try:
            encoded = _encode(action.transform.evaluate(change.row, partial(_context, query, change)))
        except Unusable as error:
            raise Unusable(f"transform failed: {action.place}.InputTransform: {error}") from None
        except (TypeError, ValueError):
            raise Unusable(
                f"transform failed: {action.place}.InputTransform: its result is no JSON"
            ) from None
    if len(encoded) > MAX_PAYLOAD_BYTES:
        raise Unusable(
            f"payload too large: it has {len(encoded)} bytes, and Dapr can run 3 MiB. "
            "Send less with an InputTransform."
        )
    return msgspec.Raw(encoded)


def _context(query: Query, change: Change) -> dict[str, Any]:
    op, before, after = change.op, change.before, change.after
    return {
        "op": op,
        "key": change.key,
        "changeId": change.id,
        "queryId": query.id,
        "sequence": change.sequence,
        "sourceTimeMs": change.time_ms,
        "data": change.row,
        "before": before,
        "after": after,
        "changes": {} if after is None else changed_columns(before or {}, after, query.ignored),
        "addedResults": [after] if op == "added" else [],
        "updatedResults": [{"before": before, "after": after}] if op == "updated" else [],
        "deletedResults": [before] if op == "deleted" else [],
    }
