"""What one key's worker has in hand: the changes whose messages are in flight, and operators' commands."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from drasi_workflows import telemetry
from drasi_workflows.changes.change import Change
from drasi_workflows.config import Query
from drasi_workflows.core import order
from drasi_workflows.core.inputs_and_effects import Arrival, Command, Effect, Input, Misplaced, Obeyed, Report
from drasi_workflows.core.record import Record
from drasi_workflows.decision import Decision
from drasi_workflows.errors import DrasiWorkflowsError
from drasi_workflows.runtime.decisions import decision_of
from drasi_workflows.runtime.in_flight import Delivery
from drasi_workflows.runtime.services import Services
from drasi_workflows.timing import stopwatch


@dataclass(slots=True)
class Request:
    """A command, and whoever waits for the steps that it leads to."""

    command: Command
    answer: asyncio.Future[DrasiWorkflowsError | None]
    span: telemetry.Span | None = None
    is_obeyed: bool = False
    decisions: list[Decision] = field(default_factory=list)


class Mailbox:
    __slots__ = ("_offered", "_services", "deliveries", "has_news", "query", "requests")

    def __init__(self, services: Services, query: Query) -> None:
        self.deliveries: dict[str, Delivery] = {}
        self.requests: list[Request] = []
        self.has_news = False
        """Whether a change has come that the core has not been given yet."""
        self._services = services
        self.query = query
        self._offered: list[Delivery] = []
        """Those that the last decision had as arrivals."""

    def __bool__(self) -> bool:
        return bool(self.deliveries or self.requests)

    @property
    def is_serial(self) -> bool:
        return any(delivery.message.transport.serial for delivery in self.deliveries.values())

    @property
    def obeyed(self) -> Request | None:
        return self.requests[0] if self.requests and self.requests[0].is_obeyed else None

    def add(self, work: Delivery | Request) -> None:
        if isinstance(work, Request):
            self.requests.append(work)
            return
        self._services.changes_in_hand += 1
        if (first := self.deliveries.setdefault(work.change.id, work)) is work:
            self.has_news = True
        else:
            # In a long outage a message comes many times, and all but its last delivery were handed back.
            for copy in [copy for copy in first.copies if copy.message.answer.done()]:
                first.copies.remove(copy)
                self._answer(copy, None)
            first.copies.append(work)
            first.is_overdue, work.is_copy = first.is_overdue or work.is_overdue, True

    def span_of(self, change: Change) -> telemetry.Span | None:
        if delivery := self.deliveries.get(change.id):
            return delivery.span
        return self.obeyed.span if self.obeyed else None

    # Towards the core.

    def inputs(self, record: Record) -> list[Input]:
        self.has_news = False
        self._offered = [delivery for delivery in self.deliveries.values() if not delivery.is_entered]
        inputs: list[Input] = [delivery.arrive(record) for delivery in self._offered]
        if self.requests and not self.obeyed:
            inputs.append(self.requests[0].command)
        return inputs

    def arrivals(self) -> Iterable[tuple[Delivery, Arrival]]:
        return [(each, each.arrival) for each in self.deliveries.values() if each.arrival]

    def settles_at(self, delivery: Delivery) -> float:
        if delivery.is_in_order:
            return float("-inf")
        since = min(delivery.first_seen_at, delivery.placed.known_since)
        return max(since, self._services.outage.calm_until) + settle_seconds(self.query)

    # From the core.

    def note(self, effects: list[Effect], *, known_before_load: set[Delivery]) -> None:
        epochs = {}
        for effect in effects:
            if isinstance(effect, Misplaced):
                epochs[effect.id] = effect.epoch
            elif isinstance(effect, Obeyed):
                self.requests[0].is_obeyed = True
            elif isinstance(effect, Report) and self.obeyed:
                self.obeyed.decisions.append(decision_of(self.query.id, effect.step))
        for delivery in self._offered:
            assert delivery.arrival
            if (epoch := epochs.get(delivery.arrival.change.id)) is None:
                delivery.is_entered = True
                delivery.count_entered()
                continue
            self.has_news = True
            # That verdict needs no write, so it holds only if the record was read after the frontier.
            if delivery in known_before_load:
                delivery.placed.move_to(epoch)

    def has_missed_for_good(self, id: str) -> bool:
        """Whether the queue has gone round, for a whole window, without bringing this change again."""
        stopwatches = self._services.waits[self.query.id].for_content
        not_before = self._services.outage.rounds_count_from
        for delivery in self.deliveries.values():
            if not delivery.has_missed_content:
                delivery.has_missed_content, name = True, (id, delivery.change.id)
                stopwatches.start(name, stopwatch())
                if stopwatches.has_gone_round(name, delivery.window_seconds, not_before=not_before):
                    return True
        return False

    # Answers.

    def answer_finished(self, record: Record, *, keep_last: bool) -> None:
        """While the worker has steps to do, one handler stays, so that the host knows that work is under way."""
        if self.obeyed and not record.steps:
            _settle(self.requests.pop(0), None)
        unfinished = record.unfinished_ids()
        finished = [
            each
            for each, arrival in self.arrivals()
            if each.is_entered and arrival.change.id not in unfinished
        ]
        if keep_last and finished and len(finished) == len(self.deliveries):
            finished.pop().is_finished = True
        for delivery in finished:
            self.acknowledge(delivery)

    def acknowledge(self, delivery: Delivery) -> None:
        del self.deliveries[delivery.change.id]
        self._services.waits[self.query.id].for_earlier_change.stop(delivery.change.id)
        self._answer(delivery, None)
        if delivery.copies:
            following = self.deliveries[delivery.change.id] = delivery.copies[0]
            following.copies, self.has_news = delivery.copies[1:], True

    def hand_back_messages(self, error: DrasiWorkflowsError) -> None:
        """Their changes stay, so that no later one overtakes them."""
        for first in self.deliveries.values():
            for each in (first, *first.copies):
                each.message.answer_now(error)

    def hand_back(self, error: DrasiWorkflowsError, deliveries: Iterable[Delivery] | None = None) -> None:
        """Only what is entered. The rest must not be overtaken, and so is entered first."""
        for delivery in list(self.deliveries.values() if deliveries is None else deliveries):
            if delivery.is_finished:
                self.acknowledge(delivery)
            elif delivery.is_entered:
                self._refuse(delivery, error)

    def refuse_requests(self, error: DrasiWorkflowsError) -> None:
        while self.requests:
            _settle(self.requests.pop(), error)

    def refuse_all(self, error: DrasiWorkflowsError) -> None:
        for delivery in list(self.deliveries.values()):
            self._refuse(delivery, error)
        self.refuse_requests(error)

    def _refuse(self, delivery: Delivery, error: DrasiWorkflowsError) -> None:
        del self.deliveries[delivery.change.id]
        for each in (delivery, *delivery.copies):
            telemetry.record_hand_back(self.query.id, error)
            self._answer(each, error)

    def _answer(self, delivery: Delivery, error: DrasiWorkflowsError | None) -> None:
        self._services.changes_in_hand -= 1
        delivery.answer(error)


def settle_seconds(query: Query) -> float:
    return (order.SETTLE_MS if query.settle_ms is None else query.settle_ms) / 1000


def _settle(request: Request, error: DrasiWorkflowsError | None) -> None:
    if not request.answer.done():
        request.answer.set_result(error)
