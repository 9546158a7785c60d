"""Columns that Drasi evaluates again, such as `datetime() AS at`.

Drasi does not remember a row. It computes `before` anew, so a clock in it shows the time of this change, and not
what the row's last `after` held. A stored time, such as `updatedAt`, shows the time of an earlier change there.
"""

from contextlib import suppress
from datetime import datetime
from typing import Any

from drasi_workflows.changes.change import Change
from drasi_workflows.config import Query
from drasi_workflows.rows import Row, same_row

# drasi-lib stamps an event once it has evaluated all of its rows.
_EVALUATION_MS = 100
# A clock is read for `before` and at once for `after`. A stored time moves on by the pause between two writes.
_READINGS_APART_MS = 5


def clocks_in(query: Query, row: Row, time_ms: int) -> dict[str, float]:
    """The columns that show the time of the row's event, with their readings in milliseconds."""
    earliest, latest = time_ms - _EVALUATION_MS, time_ms + query.clock_skew_ms
    readings = ((name, _reading(value)) for name, value in row.items())
    return {name: ms for name, ms in readings if ms is not None and earliest <= ms <= latest}


def follows_but_for_clocks(query: Query, row: Row | None, change: Change) -> bool:
    """Whether the change's `before` is this row, with its clocks read again."""
    if row is None or change.before is None:
        return False
    clocks = clocks_in(query, change.before, change.time_ms)
    read_again = {
        name
        for name, ms in clocks.items()
        if _is_between(0, row.get(name), ms)
        and _is_between(ms, change.row.get(name), ms + _READINGS_APART_MS)
    }
    return bool(read_again) and same_row(row, change.before, query.ignored | read_again)


def _is_between(earliest: float, value: Any, latest: float) -> bool:
    return (ms := _reading(value)) is not None and earliest <= ms <= latest


def _reading(value: Any) -> float | None:
    """Of an RFC 3339 time, or of milliseconds since 1970 that lie after the year 2001."""
    if type(value) is int:
        return value if value > 10**12 else None
    if isinstance(value, str) and value[10:11] == "T":
        with suppress(ValueError):
            time = datetime.fromisoformat(value)
            return time.timestamp() * 1000 if time.tzinfo else None
    return None
