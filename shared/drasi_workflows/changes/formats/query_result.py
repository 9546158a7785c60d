"""The QueryResult of drasi-lib and drasi-server."""

from typing import Any

import msgspec

from drasi_workflows.changes.formats.event import Event, Natural, Timestamp, is_bootstrap_start, milliseconds


class _QueryResult(msgspec.Struct, gc=False):
    query_id: str
    timestamp: Timestamp
    results: list[Any]
    sequence: Natural = 0


def decode(document: dict[str, Any]) -> Event:
    message = msgspec.convert(document, _QueryResult, strict=False)
    event = Event(
        message.query_id, message.sequence, milliseconds(message.timestamp), [], message.sequence > 0
    )
    event.keeps_order = True
    event.names_distinct_rows = len(message.results) > 1 and _have_distinct_signatures(message.results)
    if not message.results and isinstance(metadata := document.get("metadata"), dict):
        event.begins_bootstrap = is_bootstrap_start(metadata.get("control_signal"))
    for result in message.results:
        kind = str(result.get("type")).lower() if isinstance(result, dict) else None
        if kind == "add":
            event.pairs.append((None, result.get("data")))
        elif kind == "delete":
            event.pairs.append((result.get("data"), None))
        elif kind in ("update", "aggregation") and result.get("after") is not None:
            event.pairs.append((result.get("before"), result["after"]))
            event.aggregates = event.aggregates or kind == "aggregation"
        elif kind != "noop":
            event.fault = "bad row: an entry of results is no ADD, UPDATE, DELETE or aggregation with a row"
    return event


def _have_distinct_signatures(results: list[Any]) -> bool:
    signatures = [
        str(each["row_signature"]) for each in results if type(each) is dict and "row_signature" in each
    ]
    return 0 < len(signatures) == len(set(signatures))
