"""Drasi platform's one-row message, and Debezium's, which differs in where `op` and `seq` stand."""

from typing import Any, Literal

import msgspec

from drasi_workflows.changes.formats.event import Event, Natural, is_bootstrap_start, pair

_OPS: dict[str, Literal["add", "update", "delete"]] = {
    "i": "add",
    "c": "add",
    "r": "add",
    "u": "update",
    "d": "delete",
}


class _Source(msgspec.Struct):
    ts_ms: Natural
    query_id: str | None = msgspec.field(default=None, name="queryId")
    seq: Natural | None = None


class _Payload(msgspec.Struct):
    source: _Source
    before: Any = None
    after: Any = None


class _Unpacked(msgspec.Struct):
    op: Literal["i", "c", "r", "u", "d", "x", "h"]
    payload: _Payload
    seq: Natural | None = None


def decode(document: dict[str, Any]) -> Event:
    message = msgspec.convert(document | {"op": str(document["op"]).lower()}, _Unpacked, strict=False)
    payload, source = message.payload, message.payload.source
    pairs = [pair(_OPS[message.op], payload.before, payload.after)] if message.op in _OPS else []
    # The outer ts_ms is the time of formatting, which changes on redelivery.
    event = Event(source.query_id, message.seq or source.seq or 0, source.ts_ms, pairs)
    if message.op == "x":
        # Rows share their sequence number with other messages. A control signal has its own.
        event.whole = event.sequence > 0
        event.begins_bootstrap = is_bootstrap_start(document["payload"].get("kind"))
    return event


def decode_debezium(document: dict[str, Any]) -> Event:
    return decode({"op": document["payload"]["op"], "payload": document["payload"]})
