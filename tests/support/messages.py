"""Builds Drasi messages and Reaction documents."""

import json

EPOCH_MS = 1_790_000_000_000


def packed(sequence, before=None, after=None, *, query="orders", time_ms=None, **fields):
    event = {
        "kind": "change",
        "queryId": query,
        "sequence": sequence,
        "sourceTimeMs": EPOCH_MS + sequence * 10 if time_ms is None else time_ms,
        "addedResults": [after] if before is None and after is not None else [],
        "updatedResults": [{"before": before, "after": after}] if before and after else [],
        "deletedResults": [before] if after is None and before is not None else [],
        "metadata": None,
    }
    return json.dumps(event | fields).encode()


def unpacked(time_ms, before=None, after=None, *, query="orders", formatted_ms=0):
    rows = {name: row for name, row in (("before", before), ("after", after)) if row is not None}
    op = "i" if before is None else "d" if after is None else "u"
    payload = {"source": {"queryId": query, "ts_ms": time_ms}, **rows}
    return json.dumps({"op": op, "ts_ms": formatted_ms, "payload": payload}).encode()


def signal(sequence, kind, *, time_ms, query="orders"):
    event = {"kind": "control", "queryId": query, "sequence": sequence, "sourceTimeMs": time_ms}
    return json.dumps(event | {"controlSignal": {"kind": kind}}).encode()


def history(*rows, first=1, step=1, **options):
    """The packed messages that take one key through these rows. None stands for absent."""
    pairs = zip((None, *rows), rows, strict=False)
    return [
        packed(first + index * step, before, after, **options) for index, (before, after) in enumerate(pairs)
    ]


def row(id, v=0, **columns):
    return {"id": id, "v": v, **columns}


def document(name="test", properties=None, **query):
    """One query, `orders`, whose rows start, signal and end "Follow" under the ids `<name>-<key>`."""
    defaults = {
        "KeyField": "id",
        "WorkflowName": "Follow",
        "InstanceIdStrategy": "ResultKey",
        "InstanceIdPrefix": f"{name}-",
        "AddedAction": "StartWorkflow",
        "UpdatedAction": {"Action": "RaiseEvent", "EventName": "Changed"},
        "DeletedAction": "TerminateWorkflow",
    }
    properties = {"StateStoreName": "statestore", **(properties or {})}
    return {"name": name, "spec": {"properties": properties, "queries": {"orders": defaults | query}}}
