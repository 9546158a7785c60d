"""Users' text in messages and on terminals."""

import difflib
from collections.abc import Iterable
from typing import Self


class Secret(str):
    """A value from a secret. It works as that text, but `printable`, `quoted` and `repr` show its label."""

    label: str

    def __new__(cls, value: str, label: str = "<secret>") -> Self:
        secret = super().__new__(cls, value)
        secret.label = label
        return secret

    def __repr__(self) -> str:
        return self.label


def printable(text: str, limit: int | None = None) -> str:
    """Control characters become escapes, so text cannot move a cursor or forge a log line."""
    if isinstance(text, Secret):
        text = text.label
    if limit is not None and len(text) > limit:
        text = text[:limit] + "..."
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str) -> str:
    return f'"{printable(text, 80)}"'


def suggestion(name: str, known: Iterable[str], *, likeness: float = 0.6) -> str:
    """' Did you mean ...?' for the nearest known name, or nothing."""
    by_lowercase = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name[:80].lower(), by_lowercase, n=1, cutoff=likeness)
    return f" Did you mean {quoted(by_lowercase[nearest[0]])}?" if nearest else ""
