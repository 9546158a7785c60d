"""Drasi platform's packed event: its result topics, and the StorageQueue reaction's default."""

from typing import Any

import msgspec

from drasi_workflows.changes.formats.event import Event, Natural, Pair, is_bootstrap_start
from drasi_workflows.errors import Unusable

LISTS_OF_ROWS = ("addedResults", "updatedResults", "deletedResults")
_LISTS_BY_LETTERS = {name.lower(): name for name in LISTS_OF_ROWS}


class _Packed(msgspec.Struct, rename="camel", gc=False):
    query_id: str
    source_time_ms: Natural
    kind: Any = "change"
    sequence: Natural | None = None
    added_results: list[Any] | None = None
    updated_results: list[Any] | None = None
    deleted_results: list[Any] | None = None
    partial: bool = False


def decode(document: dict[str, Any]) -> Event:
    packed = msgspec.convert(document, _Packed, strict=False)
    sequence = packed.sequence or 0
    pairs: list[Pair] = []
    event = Event(
        packed.query_id, sequence, packed.source_time_ms, pairs, sequence > 0 and not packed.partial
    )
    if packed.added_results is None or packed.updated_results is None or packed.deleted_results is None:
        _refuse_misspelt_lists(document)
    if "controlSignal" in document and isinstance(signal := document["controlSignal"], dict):
        event.begins_bootstrap = is_bootstrap_start(signal.get("kind"))
    for row in packed.deleted_results or ():
        pairs.append((row, None))
    for update in packed.updated_results or ():
        if isinstance(update, dict) and update.get("after") is not None:
            pairs.append((update.get("before"), update["after"]))
            if len(update) > 2 and _names_its_group(update):
                event.aggregates = True
        else:
            event.fault = 'bad row: an entry of updatedResults has no "after"'
    for row in packed.added_results or ():
        pairs.append((None, row))
    return event


def _names_its_group(update: dict[str, Any]) -> bool:
    """Drasi's query host writes the first name, and its schema has the second. One total has an empty list."""
    return isinstance(update.get("grouping_keys", update.get("groupingKeys")), list)


def _refuse_misspelt_lists(document: dict[str, Any]) -> None:
    """Unknown names are ignored, which would drop the rows under `AddedResults` without a word."""
    for name, rows in document.items():
        right = _LISTS_BY_LETTERS.get(name.replace("_", "").strip().lower(), name)
        if rows and right != name:
            raise Unusable(f'not a Drasi event: it has rows under a misspelt name. Write it "{right}".')


def encode(query: str, sequence: int, time_ms: int, pairs: list[Pair]) -> bytes:
    """Some rows of an event as a message of their own, to park and to retry."""
    added = [after for before, after in pairs if before is None]
    deleted = [before for before, after in pairs if after is None and before is not None]
    updated = [{"before": b, "after": a} for b, a in pairs if b is not None and a is not None]
    return msgspec.json.encode(_Packed(query, time_ms, "change", sequence, added, updated, deleted, True))
