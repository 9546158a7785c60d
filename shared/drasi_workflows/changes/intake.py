"""Splits a message into changes by key, and the parts that must be parked."""

from functools import partial
from typing import Any

import msgspec

from drasi_workflows.changes import formats
from drasi_workflows.changes.change import Change, new_change
from drasi_workflows.changes.folding import fold
from drasi_workflows.changes.formats import packed
from drasi_workflows.changes.formats.event import Event, Pair
from drasi_workflows.changes.formats.flaws import Flaws
from drasi_workflows.changes.keys import row_key
from drasi_workflows.config import Config, Query
from drasi_workflows.errors import Unusable
from drasi_workflows.rows import Row, follow
from drasi_workflows.text import suggestion

_NOT_UNIQUE = "key not unique: two rows have it at once. KeyField needs another column."
_EMPTY_AGGREGATES: tuple[Any, ...] = (0, None, [])


class Reject(msgspec.Struct, gc=False):
    reason: str
    content: bytes
    """A message that can be handled again."""
    query: str | None = None
    key: str | None = None


class Intake(msgspec.Struct, gc=False):
    events: list[Event]
    changes: list[tuple[Query, Change]]
    rejects: list[Reject]
    traceparent: str | None = None


def take_in(config: Config, body: bytes) -> Intake:
    try:
        events, traceparent, flaws = formats.decode(body)
    except Unusable as error:
        return Intake([], [], [Reject(str(error), body)])
    intake = Intake(events, [], [], traceparent)
    whole_message: Reject | None = None
    for event in events:
        # An entry that could not be read at all belongs to no query.
        if not event.query and (event.pairs or not event.fault):
            event.query = _unnamed_query(config)
        if event.pairs:
            if query := config.queries.get(event.query or ""):
                _split(query, event, intake=intake, flaws=flaws)
            else:
                event.fault = _unconfigured(config, event.query)
        if event.fault and not whole_message:
            whole_message = Reject(event.fault, body, event.query)
            intake.rejects.append(whole_message)
    return intake


def _unnamed_query(config: Config) -> str | None:
    return config.default_query or (next(iter(config.queries)) if len(config.queries) == 1 else None)


def _unconfigured(config: Config, query: str | None) -> str:
    if not query:
        return "unconfigured query: the message names no query. Set DefaultQuery under spec.properties."
    hint = suggestion(query, config.queries) or " Add it under spec.queries."
    return f"unconfigured query: the query that the message names is not configured.{hint}"


def _split(query: Query, event: Event, *, intake: Intake, flaws: Flaws | None) -> None:
    read_key = row_key if flaws is None else partial(_flawless_key, flaws)

    rejected: list[tuple[str, list[Pair], str | None]] = []
    by_key: dict[str, list[Pair]] = {}
    for before, after in event.pairs:
        old_key = None
        if before is not None:
            try:
                old_key = read_key(query, before)
            except Unusable as error:
                if after is None or (flaws and flaws.reason_in(before)):
                    rejected.append((str(error), [(before, after)], None))
                    continue
        new_key = None
        if after is not None or before is None:
            try:
                new_key = read_key(query, after)
            except Unusable as error:
                rejected.append((str(error), [(before if old_key is None else None, after)], None))
        # An update that changes the key is a delete and an add.
        if old_key is not None and old_key != new_key:
            by_key.setdefault(old_key, []).append((before, None))
        if new_key is not None:
            by_key.setdefault(new_key, []).append((before if old_key == new_key else None, after))

    for key, pairs in by_key.items():
        # A key's rows stay together: the delete without its add would end a workflow whose row is still there.
        if flaws and (reason := flaws.reason_in(pairs)):
            rejected.append((reason, pairs, key))
        elif change := _change(query, event, key=key, pairs=pairs):
            event.changes.append(change)
            intake.changes.append((query, change))
        else:
            rejected.append((_NOT_UNIQUE, pairs, key))

    for reason, pairs, known_key in rejected:
        content = packed.encode(query.id, event.sequence, event.time_ms, pairs)
        if flaws:
            reason, content = flaws.reason_in(pairs) or reason, flaws.put_back(content)
        intake.rejects.append(Reject(reason, content, query.id, known_key))


def _change(query: Query, event: Event, *, key: str, pairs: list[Pair]) -> Change | None:
    """None if the key is not unique."""
    if len(pairs) == 1:
        (before, after), cancels_out = pairs[0], False
    elif folded := fold(query, event, pairs):
        before, after, cancels_out = folded
    else:
        return None
    change = new_change(query.id, key, event.sequence, event.time_ms, before, after, event.whole)
    change.cancels_out = cancels_out
    if (event.aggregates or query.aggregates) and before is not None and after is not None:
        change.may_open_group = _begins_empty(before, after)
    return change


def _begins_empty(before: Row, after: Row) -> bool:
    """Whether all that changes begins as an aggregate of no rows does. The rest names the group."""
    return all(value in _EMPTY_AGGREGATES or value == after.get(name) for name, value in before.items())


def _flawless_key(flaws: Flaws, query: Query, row: Any) -> str:
    key = row_key(query, row)
    if reason := flaws.reason_in([follow(row, field) for field in query.key_fields]):
        raise Unusable(reason)
    return key
