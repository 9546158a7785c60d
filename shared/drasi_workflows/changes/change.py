"""One row's change, and the identifiers derived from it.

Stored ledgers and running workflows depend on every derivation here. None may ever change.
"""

from hashlib import blake2b
from typing import Any

import msgspec

from drasi_workflows.rows import Op, Row

_canonical = msgspec.json.Encoder(order="sorted").encode


class Change(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    key: str
    sequence: int
    """0 in a format that has none."""
    time_ms: int
    before: Row | None = None
    after: Row | None = None
    whole: bool = False
    """Whether its message held everything that happened under its sequence number."""
    size: int = 0
    """Roughly, in bytes."""
    cancels_out: bool = False
    """Whether its event both added and deleted the row, and so does not say whether there is one."""
    may_open_group: bool = False
    """Whether it can be an aggregate's first change, whose `before` of zeros Drasi makes up."""

    @property
    def op(self) -> Op:
        return "added" if self.before is None else "deleted" if self.after is None else "updated"

    @property
    def row(self) -> Row:
        """After the change; for a delete, the deleted row."""
        return (self.before or {}) if self.after is None else self.after


def digest(*parts: Any) -> str:
    return blake2b(_canonical(parts), digest_size=16).hexdigest()


def new_change(
    query: str, key: str, sequence: int, time_ms: int, before: Row | None, after: Row | None, whole: bool
) -> Change:
    # The id is the idempotency key, so it leaves out all that differs on redelivery.
    content = _canonical((query, sequence, time_ms, key, before, after))
    id = blake2b(content, digest_size=16).hexdigest()
    return Change(id, key, sequence, time_ms, before, after, whole, len(content))
