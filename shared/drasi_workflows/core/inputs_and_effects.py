"""What goes into `machine.decide`, and what comes out."""

from collections.abc import Callable, Container, Mapping
from typing import Literal

from msgspec import Struct

from drasi_workflows.changes.change import Change
from drasi_workflows.core.frontier import Frontier, Standing
from drasi_workflows.core.record import Position, Record
from drasi_workflows.core.steps import Step
from drasi_workflows.dapr.api import OpenWork, Status


class Moment(Struct, gc=False):
    """The handler that decides, and what it knows beside the record."""

    now_ms: int
    handler: str
    frontier: Frontier
    in_hand: Mapping[str, Change]
    """The changes whose messages it holds, by id. It begins new work only for these."""
    may_work: bool = True
    """If not, it only enters what has arrived."""
    lease_is_dead: bool = False
    """Whether it has watched the record's lease for a lease's whole length, and seen no renewal."""
    settled: Container[str] = ()
    """The changes that it has known of for Settle."""
    overdue: Container[str] = ()
    """Those that it has known of for ReorderWindow, with the queue gone round since."""


# Inputs. A timer is a call with none, at a later moment.


class Arrival(Struct, gc=False):
    change: Change
    epoch: int = 0
    standing: Standing = "new"
    """Of its sequence number, before this delivery."""
    is_copy: bool = False
    """Whether it came while another copy was in flight."""
    may_be_held: bool = True
    """Not if its producer sends nothing more until it is answered."""


class Vanished(Struct, gc=False):
    """The record holds only this change's position, and its message has stopped coming."""

    id: str


class Command(Struct, gc=False):
    """One of `commands`. It waits until the record has no steps."""

    edit: Callable[[Record], object]


class Done(Struct, gc=False):
    """The calls were made."""


class Found(Struct, gc=False):
    """The instance's status stood in the way."""

    status: Status | None
    open_work: OpenWork = "none"
    """Of a finished run that a start may replace."""


class IdTaken(Struct, gc=False):
    """Someone else started the id between our look and our start."""


class Refused(Struct, gc=False):
    reason: str


class Moved(Struct, gc=False):
    """Another query has given the instance this suffix."""

    key_id: str
    suffix: int


class Claim(Struct, gc=False):
    """The start must be shown to other queries before it begins a run or takes one over."""


class EndedByOther(Struct, gc=False):
    """Another query has ended the id's last run, or told it to end. The start treats that run as its own."""

    must_wait: bool


class Outdated(Struct, gc=False):
    """The run that the step would end belongs to a later stay of the row."""


SharingOutcome = Moved | Claim | EndedByOther | Outdated
CallOutcome = Done | Found | IdTaken | Refused | SharingOutcome


class Result(Struct, gc=False):
    """What became of the first `count` steps of a `Perform`."""

    progress: int
    count: int
    outcome: CallOutcome


class LetGo(Struct, gc=False):
    """The handler gives up its lease, with no call under way."""


Input = Arrival | Vanished | Command | Result | LetGo


# Effects.


class Report(Struct, gc=False):
    """A step is done."""

    step: Step


class Obeyed(Struct, gc=False):
    """The command has made its edit."""


class Misplaced(Struct, gc=False):
    """This change shows that the sequence began again. Its event must arrive anew, in a later epoch."""

    id: str
    epoch: int


class GiveUp(Struct, gc=False):
    """No key of the query need wait for the missing numbers before this position any more."""

    position: Position


class Perform(Struct, gc=False):
    """The handler has the lease, and is to do the first of these steps."""

    steps: list[Step]
    progress: int


Obstacle = Literal["lease", "settle", "hole", "gap", "content", "held"]


class Wait(Struct, gc=False):
    obstacle: Obstacle


Effect = Report | Obeyed | Misplaced | GiveUp | Perform | Wait
