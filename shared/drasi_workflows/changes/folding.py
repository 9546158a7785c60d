"""Folds the diffs that one event has for one key into a single change.

Drasi reports each step of its evaluation. When a customer with three orders appears, their total is added and then
updated twice, all in one event. Only where the row began and where it ended is news.
"""

from collections import deque
from collections.abc import Hashable
from typing import Any, NamedTuple

from drasi_workflows.changes.clocks import clocks_in
from drasi_workflows.changes.formats.event import Event, Pair
from drasi_workflows.config import Query
from drasi_workflows.rows import Row


class Folded(NamedTuple):
    before: Row | None
    after: Row | None
    cancels_out: bool = False
    """Whether the key is left as it was, with a row or without one."""


class _Version(NamedTuple):
    row: Row
    values: Hashable
    """All but the ignored columns and the clocks."""
    clocks: dict[str, float]


def fold(query: Query, event: Event, pairs: list[Pair]) -> Folded | None:
    """None if the key had two rows before the event, or has two after it."""
    if not event.keeps_order:
        # Adds first and deletes last: then each diff finds the row that it follows, whatever the true order was.
        pairs = sorted(pairs, key=lambda pair: (pair[0] is not None, pair[1] is None))
    diffs = [
        tuple(None if row is None else _version(query, row, event.time_ms) for row in pair) for pair in pairs
    ]
    found, left = _follow(diffs, counts_repeats=True)
    if not event.names_distinct_rows:
        # It repeats adds and deletes too. Its own view also takes equal rows for one.
        if len(_distinct(found)) > 1 or len(_distinct(left)) > 1:
            found, left = _follow(diffs, counts_repeats=False)
        found, left = _distinct(found), _distinct(left)
    if len(found) > 1 or len(left) > 1:
        return None
    if found or left:
        return Folded(found[0].row if found else None, left[0].row if left else None)
    # A lone delete and add keep both their rows, since change ids rest on them.
    added = pairs[0][1]
    return Folded(pairs[1][0] if len(pairs) == 2 else added, added, cancels_out=True)


def _follow(
    diffs: list[tuple[_Version | None, ...]], *, counts_repeats: bool
) -> tuple[list[_Version], list[_Version]]:
    """The rows that were there before the event, and those that it leaves.

    Counting an equal add or delete again is right where a row came and went several times.
    """
    found: list[_Version] = []
    made: dict[Hashable, deque[_Version]] = {}
    """The rows that the diffs have made and not yet replaced, by their values."""
    replaced: set[Hashable] = set()
    updates: set[tuple[Hashable, Hashable]] = set()
    for before, after in diffs:
        if before and not _take(made, before):
            # Drasi may repeat an aggregate's diff for each match that went into it.
            if after and (before.values, after.values) in updates:
                continue
            if not (after or counts_repeats) and before.values in replaced:
                continue
            found.append(before)
        if before:
            replaced.add(before.values)
        if after and (counts_repeats or not made.get(after.values)):
            made.setdefault(after.values, deque()).append(after)
        if before and after:
            updates.add((before.values, after.values))
    return found, [version for versions in made.values() for version in versions]


def _take(made: dict[Hashable, deque[_Version]], before: _Version) -> bool:
    """Removes the row that `before` stands for, if the event made it. Its clocks were read first."""
    versions = made.get(before.values)
    if not versions or any(ms > before.clocks[name] for name, ms in versions[0].clocks.items()):
        return False
    versions.popleft()
    return True


def _distinct(versions: list[_Version]) -> list[_Version]:
    return list({version.values: version for version in versions}.values())


def _version(query: Query, row: Row, time_ms: int) -> _Version:
    columns = {name: value for name, value in row.items() if name not in query.ignored}
    clocks = clocks_in(query, columns, time_ms)
    return _Version(row, _frozen(columns | dict.fromkeys(clocks, ...)), clocks)


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _frozen(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    # In Python `True == 1`; in JSON they differ.
    return (bool, value) if isinstance(value, bool) else value
