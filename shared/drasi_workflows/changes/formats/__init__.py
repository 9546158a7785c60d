"""Tells the formats apart, and takes events out of CloudEvents, arrays and batches."""

import binascii
import re
from typing import Any

import msgspec

from drasi_workflows.changes.formats import packed, query_result, server, unpacked
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.errors import Unusable
from drasi_workflows.text import printable

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 100
BOM = b"\xef\xbb\xbf"

_MAX_WRAPPERS = 4
_TOO_DEEP = f"too deep: the message nests more than {MAX_DEPTH} levels"
_parse_json = msgspec.json.Decoder().decode
_is_traceparent = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}").fullmatch


def decode(body: bytes) -> tuple[list[Event], str | None]:
    """The message's events and its `traceparent`. Raises Unusable if nothing in it can be read."""
    if len(body) > MAX_MESSAGE_BYTES:
        raise Unusable("too large: the message has more than 32 MiB")
    document = _parse(body)
    trace = document.get("traceparent") if isinstance(document, dict) else None
    return _events(document, 0), trace if isinstance(trace, str) and _is_traceparent(trace) else None


def _parse(body: bytes) -> Any:
    try:
        if not body.startswith(b"{"):
            body = body.removeprefix(BOM).strip()
            if not body.startswith((b"{", b"[")):
                body = binascii.a2b_base64(b"".join(body.split()), strict_mode=True).removeprefix(BOM)
        document = _parse_json(body)
    except binascii.Error:
        raise Unusable("not a Drasi event: it is neither JSON nor base64, in UTF-8") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        detail = error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8"
        raise Unusable(f"not a Drasi event: it is no valid JSON ({detail})") from None
    except RecursionError:
        raise Unusable(_TOO_DEEP) from None
    if len(body) > 2 * MAX_DEPTH and body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        _check_depth(document)
    return document


def _check_depth(document: Any) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_DEPTH):
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        if not (level := [child for child in children if type(child) in (dict, list)]):
            return
    raise Unusable(_TOO_DEEP)


def _events(document: Any, wrappers: int) -> list[Event]:
    if wrappers > _MAX_WRAPPERS:
        raise Unusable(f"not a Drasi event: it is inside more than {_MAX_WRAPPERS} arrays or CloudEvents")
    if not isinstance(document, dict):
        if not isinstance(document, list):
            raise Unusable("not a Drasi event: it is no JSON object")
        return [event for entry in document for event in _entry(entry, wrappers + 1)]
    try:
        if "sourceTimeMs" in document or "addedResults" in document or "controlSignal" in document:
            return [packed.decode(document)]
        if "query_id" in document and "results" in document:
            return [query_result.decode(document)]
        if "op" in document and "payload" in document:
            return [unpacked.decode(document)]
        if "operation" in document and "queryId" in document:
            return [server.decode(document)]
        if isinstance(document.get("payload"), dict) and "op" in document["payload"]:
            return [unpacked.decode_debezium(document)]
    except msgspec.ValidationError as error:
        raise Unusable(f"not a Drasi event: {printable(str(error), 120)}") from None
    return _events(_unwrap(document), wrappers + 1)


def _entry(entry: Any, wrappers: int) -> list[Event]:
    try:
        return _events(entry, wrappers)
    except Unusable as error:
        return [Event(None, 0, 0, [], fault=str(error))]


def _unwrap(document: dict[str, Any]) -> Any:
    if isinstance(document.get("batch"), list):
        return document["batch"]
    if "specversion" in document or "eventType" in document:
        data = document.get("data", document.get("data_base64"))
        return _parse(data.encode()) if isinstance(data, str) else data
    raise Unusable(
        "not a Drasi event: a bare row cannot tell an add from a delete. Use the packed format; on "
        f"drasi-server, return the row's time as changedAt and use the template {server.TEMPLATE}"
    )
