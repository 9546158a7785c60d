"""A row of a query's result, and how to look into and compare rows."""

from collections.abc import Collection
from typing import Any, Literal

Row = dict[str, Any]
Op = Literal["added", "updated", "deleted"]

ABSENT: Any = object()


def follow(value: Any, path: str) -> Any:
    """The value at a dotted path, or ABSENT. A column whose own name holds the dots wins."""
    if not isinstance(value, dict):
        return ABSENT
    end = len(path)
    while end > 0:
        if (name := path[:end]) in value:
            found = value[name] if end == len(path) else follow(value[name], path[end + 1 :])
            if found is not ABSENT:
                return found
        end = path.rfind(".", 0, end)
    return ABSENT


def same_row(a: Row | None, b: Row | None, ignored: Collection[str]) -> bool:
    """Whether one change's `after` can be the next one's `before`."""
    if a == b:
        return True
    if not ignored or a is None or b is None:
        return False
    return all(
        a.get(name, ABSENT) == b.get(name, ABSENT) for name in a.keys() | b.keys() if name not in ignored
    )


def changed_columns(before: Row, after: Row, ignored: Collection[str]) -> Row:
    """The new values. A column that is gone has the value None."""
    changed = {name: value for name, value in after.items() if _differs(before.get(name, ABSENT), value)}
    changed.update(dict.fromkeys(name for name in before if name not in after))
    return {name: value for name, value in changed.items() if name not in ignored}


def is_unchanged(before: Row, after: Row, ignored: Collection[str]) -> bool:
    return same_row(before, after, ignored) and not changed_columns(before, after, ignored)


def _differs(a: Any, b: Any) -> bool:
    # In Python `True == 1`; in JSON they differ, while 1 and 1.0 do not.
    if a != b:
        return True
    if isinstance(a, dict):
        return any(_differs(value, b[name]) for name, value in a.items())
    if isinstance(a, list):
        return any(map(_differs, a, b))
    return isinstance(a, bool) != isinstance(b, bool)
