"""What was done about a change, and why."""

from collections.abc import Callable
from typing import Literal

import msgspec

Outcome = Literal["start", "raise", "terminate", "cancel", "skip", "park"]

NO_PAYLOAD = msgspec.Raw(b"null")


class Decision(msgspec.Struct, rename="camel", gc=False):
    query: str | None
    key: str | None
    outcome: Outcome
    workflow: str | None = None
    instance_id: str | None = None
    event: str | None = None
    payload: msgspec.Raw = NO_PAYLOAD
    """As JSON."""
    reason: str | None = None
    """A fixed phrase, then perhaps a colon and details. It holds no row values."""

    @property
    def cause(self) -> str:
        return (self.reason or "").partition(":")[0]


Observer = Callable[[Decision], None]
