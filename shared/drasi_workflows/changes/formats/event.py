"""What every format decodes to."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from drasi_workflows.changes.change import Change
from drasi_workflows.errors import Unusable

Natural = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]
Pair = tuple[Any, Any]
"""A row before and after, not yet checked. None stands for no row."""


class Event(msgspec.Struct, gc=False):
    query: str | None
    """As the message names it. If it names none, `take_in` fills in the configured query that it belongs to."""
    sequence: int
    time_ms: int
    pairs: list[Pair]
    whole: bool = False
    """Whether it holds everything that happened under its sequence number."""
    sent_in_order: bool = False
    """Whether its producer waits for each answer before it sends the next."""
    keeps_order: bool = False
    """Whether `pairs` are in the order in which they happened, and not sorted by their kind."""
    names_distinct_rows: bool = False
    """Whether it shows that each of `pairs` is about another row, even where their values are equal."""
    aggregates: bool = False
    """Whether it says that its updates are an aggregate's."""
    begins_bootstrap: bool = False
    """Whether it is the control signal `bootstrapStarted`."""
    fault: str | None = None
    """Why an entry that is not in `pairs` could not be read."""
    changes: list[Change] = []
    """What `take_in` made of `pairs`."""

    @property
    def changes_rows(self) -> bool:
        """Whether it has an update or a delete."""
        return any(change.before is not None for change in self.changes)


def is_bootstrap_start(signal: Any) -> bool:
    return isinstance(signal, str) and signal.lower() == "bootstrapstarted"


def pair(op: Literal["add", "update", "delete"], before: Any, after: Any) -> Pair:
    if (before if op == "delete" else after) is None:
        raise Unusable(f"not a Drasi event: its {op} has no row")
    return (None if op == "add" else before), (None if op == "delete" else after)


def milliseconds(time: datetime) -> int:
    return max(0, int(time.timestamp()) * 1000 + time.microsecond // 1000)
