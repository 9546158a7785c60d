"""A message while we have it: its events, and their changes on the way through their keys' workers."""

import asyncio

from msgspec import Struct

from drasi_workflows import telemetry
from drasi_workflows.changes.change import Change
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.core import epochs
from drasi_workflows.core.frontier import Standing
from drasi_workflows.core.inputs_and_effects import Arrival
from drasi_workflows.core.record import Record
from drasi_workflows.errors import AppUnavailable, CannotPark, DrasiWorkflowsError, RetryLater, Unavailable
from drasi_workflows.runtime.redelivery import Transport
from drasi_workflows.runtime.shared_frontier import SharedFrontier
from drasi_workflows.timing import stopwatch

# CannotPark comes last: it tells the caller that nothing else in the message is unfinished.
_GRAVITY = {CannotPark: 0, RetryLater: 1, AppUnavailable: 2, Unavailable: 3}


class Message:
    """It is answered when each of its parts is."""

    __slots__ = ("_open_parts", "answer", "failure", "parent", "transport")

    def __init__(self, transport: Transport, parent: telemetry.Parent) -> None:
        self.transport = transport
        self.parent = parent
        self.answer: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.failure: DrasiWorkflowsError | None = None
        self._open_parts = 1

    def open_part(self) -> None:
        self._open_parts += 1

    def close_part(self, failure: DrasiWorkflowsError | None = None) -> None:
        if failure and (self.failure is None or _gravity(failure) > _gravity(self.failure)):
            self.failure = failure
        self._open_parts -= 1
        if not self._open_parts:
            self.answer_now()

    def answer_now(self, failure: DrasiWorkflowsError | None = None) -> None:
        """With a failure, it is handed back although its parts go on."""
        if not self.answer.done():
            self.failure = failure or self.failure
            self.answer.set_result(None)


def _gravity(error: DrasiWorkflowsError) -> int:
    return next((_GRAVITY[kind] for kind in type(error).__mro__ if kind in _GRAVITY), len(_GRAVITY))


class PlacedEvent:
    """An event in its epoch. Its number goes into the frontier when its last change is entered."""

    def __init__(self, event: Event, frontier: SharedFrontier | None) -> None:
        self.epoch = 0
        self.standing: Standing = "new"
        self.known_since = stopwatch()
        self.version = 0
        self.event = event
        self.frontier = frontier if event.sequence else None
        self._unentered = len(event.changes) + 1
        if self.frontier:
            self._take(self.frontier, epochs.place(self.frontier.view, event))
        self.count_entered()

    def move_to(self, epoch: int) -> None:
        if self.frontier and epoch > self.epoch:
            self._take(self.frontier, epoch)

    def count_entered(self) -> None:
        self._unentered -= 1
        if self.frontier and not self._unentered:
            self.version = self.frontier.enter(self.epoch, self.event)

    def _take(self, frontier: SharedFrontier, epoch: int) -> None:
        self.epoch, self.standing = epoch, frontier.standing(epoch, self.event)
        self.known_since = frontier.take(epoch, self.event)


class Delivery(Struct, eq=False):
    """One change of one message."""

    change: Change
    message: Message
    placed: PlacedEvent
    span: telemetry.Span
    first_seen_at: float
    """By this process, perhaps in an earlier delivery."""
    window_seconds: float
    is_overdue: bool
    is_in_order: bool
    """Whether its producer waits for each answer, so that nothing can be behind it."""
    arrival: Arrival | None = None
    """As it was last given to the core."""
    is_entered: bool = False
    """Whether the core has judged this delivery."""
    is_counted: bool = False
    """Towards its event's number. A copy is counted with its original."""
    is_finished: bool = False
    """It is kept unanswered only to show that its worker is busy."""
    has_missed_content: bool = False
    copies: list["Delivery"] = []
    """Later deliveries of the same change. Each is judged when the one before it is finished."""
    is_copy: bool = False

    def arrive(self, record: Record) -> Arrival:
        placed = self.placed
        self.arrival = Arrival(self.change, placed.epoch, placed.standing, self.is_copy, not self.is_in_order)
        if placed.frontier:
            self.arrival.change = epochs.with_own_id(self.arrival, record, placed.frontier.view)
        return self.arrival

    def count_entered(self) -> None:
        for each in (self, *self.copies):
            if not each.is_counted:
                each.is_counted = True
                each.placed.count_entered()

    def answer(self, failure: DrasiWorkflowsError | None) -> None:
        telemetry.end_span(self.span, failure)
        self.message.close_part(failure)
