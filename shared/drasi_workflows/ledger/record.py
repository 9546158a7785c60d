"""The ledger's record of one query and key. This is a stored format: add fields with defaults, rename none."""

from typing import Literal

from msgspec import Raw, Struct

from drasi_workflows.changes.change import Change
from drasi_workflows.config.resolved import IfFinished, IfMissing, IfRunning
from drasi_workflows.decision import NO_PAYLOAD, Outcome
from drasi_workflows.rows import Row

FORMAT = 1


class Waiting(Struct, omit_defaults=True, gc=False):
    change: Change
    seen_ms: int
    round_ms: int
    """When its message last counted as having gone round the queue."""
    rounds: int = 0


class Step(Struct, omit_defaults=True, gc=False):
    kind: Outcome
    change: Change
    turn: int = 0
    action: int = 0
    done: bool = False
    """Only its report is left."""
    reason: str | None = None
    slot: str = ""
    workflow: str | None = None
    instance: str | None = None
    event: str | None = None
    payload: Raw = NO_PAYLOAD
    inbox: bool = False
    if_missing: IfMissing = "Skip"
    if_running: IfRunning = "UseExisting"
    if_finished: IfFinished = "StartAgain"
    fallback: "Step | None" = None
    """The start to make if there is no instance to raise to."""
    known: bool = False
    """Whether the ledger knew this start's id before."""
    armed: bool = False
    """The start is decided. From now on it has happened if the id has any run but the one it `replaces`."""
    replaces: str | None = None
    restarting: bool = False
    attempt: int = 0
    """How often it has been retried from the parked list."""
    after_is_row: bool = False
    payload_is_after: bool = False
    """These two are set only in the store, where they stand for further copies of a large row."""

    @property
    def id(self) -> str:
        return f"{self.change.id}-{self.action}"


class Instance(Struct, omit_defaults=True, gc=False):
    id: str
    workflow: str | None = None
    current: bool = True
    """False once the row has come back and started something else."""
    cancelled: bool = False
    output: Raw = NO_PAYLOAD
    """Of a terminate that a binding could not carry."""


class Stretch(Struct, array_like=True, gc=False):
    """The positions strictly between two changes that were applied one after the other."""

    kind: Literal["chained", "absent", "gap", "reset"]
    start: tuple[int, int]
    end: tuple[int, int]


class Snapshot(Struct, array_like=True, gc=False):
    """The result set from which `reconcile` took the row."""

    sequence: int
    taken_ms: int


class Note(Struct, array_like=True, gc=False):
    at_ms: int
    change: str
    sequence: int
    op: str
    outcome: Outcome
    instance: str | None
    reason: str | None


class Record(Struct, omit_defaults=True, gc=False):
    v: int
    key: str
    row: Row | None = None
    forgotten: bool = False
    """The row is present, but its values were erased."""
    sequence: int = 0
    time_ms: int = -1
    ids: list[str] = []
    """The changes applied at the position (sequence, time_ms)."""
    high_ms: int = -1
    floor_ms: int = 0
    stretches: list[Stretch] = []
    snapshot: Snapshot | None = None
    waiting: list[Waiting] = []

    instances: dict[str, Instance] = {}
    """By slot. They outlive a delete."""
    turn: int = 0
    """Counts the adds, updates and deletes acted on."""
    added_turn: int = 0
    delivered_turn: int = 0
    touched_ms: int = 0
    retried: list[str] = []

    steps: list[Step] = []
    batch: list[str] = []
    """The changes that `steps` belong to. Their messages stay unacknowledged."""
    progress: int = 0
    """Counts the edits of `steps` after a call, so that none is made twice."""
    owner: str | None = None
    lease_ms: int = 0
    notes: list[Note] = []
