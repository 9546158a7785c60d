"""Tells the formats apart, and takes events out of CloudEvents, arrays and batches."""

import re
from typing import Any

import msgspec

from drasi_workflows.changes.formats import packed, query_result, server, unpacked
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.changes.formats.flaws import Flaws
from drasi_workflows.changes.formats.limits import MAX_DEPTH, MAX_MESSAGE_BYTES, TooLarge
from drasi_workflows.changes.formats.parsing import BOM, Parser
from drasi_workflows.errors import Unusable

__all__ = ["BOM", "MAX_DEPTH", "MAX_MESSAGE_BYTES", "decode"]

_MAX_WRAPPERS = 4
_LISTS_OF_ROWS = (*packed.LISTS_OF_ROWS, "results")
_BARE_ROW = (
    "not a Drasi event: a bare row cannot tell an add from a delete. Use the packed format; on "
    f"drasi-server, return the row's time as changedAt and use the template {server.TEMPLATE}"
)
_is_traceparent = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}").fullmatch


def decode(body: bytes) -> tuple[list[Event], str | None, Flaws | None]:
    """The message's events, its `traceparent`, and the flaws that markers in its rows stand for.

    Raises Unusable if nothing in it can be read.
    """
    parser = Parser(len(body))
    try:
        document = parser.parse(body)
        events = _events(parser, document, 0)
    except Unusable as error:
        if parser.flaws and not isinstance(error, TooLarge):
            raise Unusable(parser.flaws.refusal) from None
        raise
    trace = document.get("traceparent") if isinstance(document, dict) else None
    return events, trace if isinstance(trace, str) and _is_traceparent(trace) else None, parser.flaws


def _events(parser: Parser, document: Any, wrappers: int) -> list[Event]:
    if wrappers > _MAX_WRAPPERS:
        raise Unusable(f"not a Drasi event: it is inside more than {_MAX_WRAPPERS} arrays or CloudEvents")
    if not isinstance(document, dict):
        if not isinstance(document, list):
            raise Unusable("not a Drasi event: it is no JSON object")
        if parser.allowance:
            parser.allowance.take_rows(len(document))
        return [event for entry in document for event in _entry(parser, entry, wrappers + 1)]
    if parser.allowance:
        lists = map(document.get, _LISTS_OF_ROWS)
        parser.allowance.take_rows(sum([len(rows) for rows in lists if type(rows) is list]))
    if parser.flaws:
        parser.flaws.check_envelope(document)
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
        raise Unusable(f"not a Drasi event: {_without_values(error)}") from None
    return _events(parser, _unwrap(parser, document), wrappers + 1)


def _entry(parser: Parser, entry: Any, wrappers: int) -> list[Event]:
    try:
        return _events(parser, entry, wrappers)
    except TooLarge:
        raise
    except Unusable as error:
        flaws = parser.flaws
        fault = flaws.refusal if flaws and flaws.reason_in(entry) else str(error)
        return [Event(None, 0, 0, [], fault=fault)]


def _unwrap(parser: Parser, document: dict[str, Any]) -> Any:
    if isinstance(document.get("batch"), list):
        return document["batch"]
    if "specversion" in document or "eventType" in document:
        data = document.get("data", document.get("data_base64"))
        return parser.parse_inner(data) if isinstance(data, str) else data
    raise Unusable(_BARE_ROW)


def _without_values(error: msgspec.ValidationError) -> str:
    """msgspec names types and fields, and quotes a value only if that is none of a field's choices."""
    return re.sub(r"(?s)^Invalid (?:enum )?value .*( - at )", r"Unknown value\1", str(error))
