"""The ledger's record of one query and key. This is a stored format: add fields with defaults, rename none."""

from typing import NamedTuple

from msgspec import Raw, Struct, field

from drasi_workflows.changes.change import Change
from drasi_workflows.core.steps import Step
from drasi_workflows.decision import NO_PAYLOAD, Outcome
from drasi_workflows.rows import Row

# No transport hides a message for so long. A time that is off by more is wrong, and its change is not late.
WRONG_CLOCK_MS = 30 * 60_000
_ID_LENGTH = 12
_IDS_PER_PAGE = 500


class Position(NamedTuple):
    """A change's place in its query's stream. Positions compare in the order in which changes happened."""

    epoch: int
    """Counts the times that the query's sequence began again."""
    sequence: int
    time_ms: int


BEGINNING = Position(0, 0, -1)


class Waiting(Struct, array_like=True, gc=False):
    id: str
    position: Position
    arrived_ms: int
    change: Change | None
    """None if the record has no room for it. Its message brings it again."""


class Held(Struct, gc=False):
    """An applied change that Debounce or DeleteGrace may yet merge with the next one."""

    change: Change
    since_ms: int
    until_ms: int


class Instance(Struct, omit_defaults=True, gc=False):
    id: str
    workflow: str | None = None
    current: bool = True
    """False once the row has come back and started something else."""
    cancelled: bool = False
    terminated: bool = False
    told_of_delete: bool = False
    """Whether the row's delete raised an event on it."""
    last_digest: str | None = None
    """Of the row as it left the result. Kept only where its return is to be an update."""
    last_row: Row | None = None
    """Its values too, if that update reads them."""
    key_id: str | None = None
    """The id that its key gives, if `id` is that with a suffix."""
    suffix: int = 0
    earlier_ids: list[str] = []
    """Of the runs of the row's last few stays that nothing ended."""
    started_ms: int = 0
    """If other queries address it: the source time of the last start that claimed it. See `sharing`."""
    follows_run: bool = False
    """Whether the id had been used before that start."""
    output: Raw = NO_PAYLOAD
    """Of a terminate that a binding could not carry."""
    sent_bytes: int = 0
    """Roughly what our calls have added to its history."""

    def has_id(self, id: str) -> bool:
        """With or without a suffix."""
        return (self.key_id or self.id) == id


class Gap(Struct, array_like=True, gc=False):
    """The record went from `start` to `end`. A change between them was certainly never applied."""

    start: Position
    end: Position
    chained: bool = False
    """If not, one is known to be missing."""


class Snapshot(Struct, array_like=True, gc=False):
    """The result set from which `reconcile` took the row."""

    sequence: int
    taken_ms: int


class Lease(Struct, array_like=True, frozen=True, gc=False):
    owner: str
    renewals: int


class Note(Struct, array_like=True, gc=False):
    """A decision, for `explain` to show."""

    at_ms: int
    change: str
    sequence: int
    op: str
    outcome: Outcome
    instance: str | None
    reason: str | None


class Memory(Struct, omit_defaults=True, gc=False):
    """The beginnings of the ids of the last 500 to 1,000 changes, on two pages. A late one has a `!` before it."""

    page: str = ""
    page_since: Position = BEGINNING
    older_page: str = ""
    complete_since: Position = BEGINNING
    """A change from here on that is not remembered has never been seen."""
    reset_ms: int = 0
    """Format 1 knew no epochs. Earlier source times are from before the last reset that it saw."""

    def may_have_forgotten(self, position: Position) -> bool:
        """A change from long ago can be placed in too late an epoch, so its time counts too."""
        since, time_ms = self.complete_since, position.time_ms
        is_older = position.epoch > since.epoch and 0 < time_ms <= since.time_ms
        return position < since or is_older or 0 < time_ms < self.reset_ms

    def add(self, id: str, position: Position, *, late: bool = False) -> None:
        """`position` is the record's."""
        if len(self.page) >= _IDS_PER_PAGE * (_ID_LENGTH + 1):
            if self.older_page:
                self.complete_since = self.page_since
            self.older_page, self.page, self.page_since = self.page, "", position
        self.page += ("!" if late else " ") + id[:_ID_LENGTH]

    def has(self, id: str) -> bool:
        return id[:_ID_LENGTH] in self.page or id[:_ID_LENGTH] in self.older_page

    def was_late(self, id: str) -> bool:
        return f"!{id[:_ID_LENGTH]}" in self.older_page + self.page


class Record(Struct, omit_defaults=True, gc=False):
    key: str
    row: Row | None = None
    """As the last change that was acted on left it."""
    forgotten: str | None = None
    """Set if the row is present but its values were erased: their digest, or empty if that is unknown."""
    leaves_no_values: bool = False
    """Whether the row was forgotten during this stay."""

    # What has been applied.
    position: Position = BEGINNING
    previous_ms: int = -1
    """The source time of the change before the one at `position`."""
    memory: Memory = field(default_factory=Memory)
    gaps: list[Gap] = []
    snapshot: Snapshot | None = None
    late_until_ms: int = -1
    """Changes from before this source time are known to have come late."""
    last_was_second_add: bool = False
    repeated: Change | None = None
    """A change that came twice, in a format that cannot tell two such changes from one."""

    # What is still to do, in this order.
    steps: list[Step] = []
    held: Held | None = None
    waiting: list[Waiting] = []
    lease: Lease | None = None
    progress: int = 0
    """Counts the results that have been stored, so that none is stored twice."""

    # The row's workflows.
    ended_ms: dict[str, int] = {}
    """By InstanceIdPrefix: the source time of the last change that is to end an instance that queries share."""
    instances: dict[str, Instance] = {}
    """By role. They outlive a delete."""
    has_inbox: bool = False
    """Whether events have shared a raise since the last start."""
    ordinal: int = 0
    """Of the last change that was acted on. The first has 1."""
    added_ordinal: int = 0
    added_ms: int = 0
    """The source time of the add that began the row's last stay, if that is known."""
    delivered_ordinal: int = 0
    """Of the last change that reached a workflow."""
    last_starts: dict[str, tuple[int, int]] = {}
    """By role: the ordinal and the action of the last start that happened."""
    retried: list[str] = []
    touched_ms: int = 0
    notes: list[Note] = []

    @property
    def latest_row(self) -> Row | None:
        return self.held.change.after if self.held else self.row

    @property
    def latest_ms(self) -> int:
        return max(self.previous_ms, self.position.time_ms)

    def has_wrong_clock(self, time_ms: int) -> bool:
        """Whether a change at this time shows that the time at `position` was far ahead."""
        return self.previous_ms < time_ms < self.position.time_ms - WRONG_CLOCK_MS

    def has_passed_over(self, position: Position) -> bool:
        return any(gap.start < position < gap.end for gap in self.gaps)

    def unfinished_ids(self) -> set[str]:
        """Of the changes whose messages must not be acknowledged yet."""
        ids = {entry.id for entry in self.waiting}
        ids.update([step.change.id for step in self.steps])
        if self.held:
            ids.add(self.held.change.id)
        return ids
