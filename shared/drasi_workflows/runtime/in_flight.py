"""A message while we have it: its events, and their changes on the way through their keys' workers."""

import asyncio
from dataclasses import dataclass, field

from msgspec.structs import replace

from drasi_workflows import telemetry
from drasi_workflows.changes.change import Change
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.core.frontier import Standing
from drasi_workflows.core.order import id_in_epoch
from drasi_workflows.core.record import Record
from drasi_workflows.core.signals import Arrival
from drasi_workflows.errors import AppUnavailable, CannotPark, DrasiWorkflowsError, RetryLater, Unavailable
from drasi_workflows.runtime.redelivery import Transport
from drasi_workflows.runtime.shared_frontier import SharedFrontier
from drasi_workflows.timing import stopwatch

# CannotPark comes last: it tells the caller that nothing else in the message is unfinished.
_GRAVITY = {CannotPark: 0, RetryLater: 1, AppUnavailable: 2, Unavailable: 3}


class Message:
    """It is answered when each of its parts is."""

    def __init__(self, transport: Transport, parent: telemetry.Parent) -> None:
        self.transport = transport
        self.parent = parent
        self.answer: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.failure: DrasiWorkflowsError | None = None
        self._open_parts = 1
        self._hold: asyncio.TimerHandle | None = None

    @property
    def open_changes(self) -> int:
        return self._open_parts

    def open_part(self) -> None:
        self._open_parts += 1

    def close_part(self, failure: DrasiWorkflowsError | None = None) -> None:
        if failure and (self.failure is None or _gravity(failure) > _gravity(self.failure)):
            self.failure = failure
        self._open_parts -= 1
        if not self._open_parts:
            self._finish()

    def hold(self, outage: Unavailable) -> None:
        """The store is down. The message stays for as long as its transport allows."""
        if self._hold is None and not self.answer.done() and self.transport.holds_seconds < float("inf"):
            self._hold = asyncio.get_running_loop().call_later(
                self.transport.holds_seconds, self._finish, outage
            )

    def _finish(self, failure: DrasiWorkflowsError | None = None) -> None:
        if self._hold:
            self._hold.cancel()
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
        self.version = self._newest_epoch = 0
        self.event = event
        self.frontier = frontier if event.sequence else None
        self._unentered = len(event.changes) + 1
        if self.frontier:
            self._take(self.frontier, self.frontier.view.place(event))
        self.count_entered()

    def look_again(self) -> None:
        """A reset may have shown since it was placed."""
        if self.frontier and max(self.frontier.view.epochs) > self._newest_epoch:
            self._newest_epoch = max(self.frontier.view.epochs)
            self.move_to(min(self.frontier.view.place(self.event), self._newest_epoch))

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
        self._newest_epoch = max(frontier.view.epochs)


@dataclass(slots=True, eq=False)
class Delivery:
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
    is_counted: bool = False
    is_finished: bool = False
    has_missed_content: bool = False
    copies: list["Delivery"] = field(default_factory=list)
    """Later deliveries of the same change. Each is judged when the one before it is finished."""
    is_copy: bool = False

    def arrive(self, record: Record) -> Arrival:
        self.placed.look_again()
        change, epoch, standing = self.change, self.placed.epoch, self.placed.standing
        if epoch and not change.time_ms:
            # If its number is entered already, it may be a repeat from any epoch.
            earlier = (id_in_epoch(change, each) for each in range(epoch) if standing == "entered")
            change = replace(change, id=next(filter(record.memory.has, earlier), id_in_epoch(change, epoch)))
        self.arrival = Arrival(change, epoch, standing, self.is_copy, may_be_held=not self.is_in_order)
        return self.arrival

    def count_entered(self) -> None:
        for each in (self, *self.copies):
            if not each.is_counted:
                each.is_counted = True
                each.placed.count_entered()

    def answer(self, failure: DrasiWorkflowsError | None) -> None:
        telemetry.end_span(self.span, failure)
        self.message.close_part(failure)
