"""Places a message's events, offers its changes to their keys' workers, and waits for their answers."""

import asyncio
from collections.abc import Callable
from functools import partial

from drasi_workflows import telemetry
from drasi_workflows.changes.change import Change
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.changes.intake import Intake, Reject
from drasi_workflows.config import Config, Query
from drasi_workflows.core import commands
from drasi_workflows.core.inputs_and_effects import Command
from drasi_workflows.core.record import Record
from drasi_workflows.decision import Decision
from drasi_workflows.errors import CannotPark, DrasiWorkflowsError, RetryLater, Unavailable
from drasi_workflows.runtime import shared_instances
from drasi_workflows.runtime.crew import Crew
from drasi_workflows.runtime.in_flight import Delivery, Message, PlacedEvent
from drasi_workflows.runtime.mailbox import Request, settle_seconds
from drasi_workflows.runtime.redelivery import LIBRARY, Transport
from drasi_workflows.runtime.services import Services
from drasi_workflows.runtime.shared_frontier import SharedFrontier
from drasi_workflows.timing import stopwatch

_PARKS_AT_ONCE = _STARTS_AT_ONCE = 1024
_BULK_CHANGES = 16
# A change that was handed back in an outage stays in memory until it is entered.
_MAX_KEPT_IN_OUTAGE = 100_000


def cannot_park(reason: str | None) -> CannotPark:
    cause = (reason or "").rstrip(".")
    return CannotPark(f"{cause}. Without a StateStoreName it cannot be parked, so it stays on the queue.")


class Dispatcher:
    def __init__(self, config: Config, services: Services) -> None:
        self._queries = config.queries
        self._services = services
        self._crews = {route: Crew(services) for route in services.callers}

    async def handle(
        self, intake: Intake, transport: Transport, parent: telemetry.Parent
    ) -> DrasiWorkflowsError | None:
        """Returns when the message can be acknowledged, or with the reason to hand it back."""
        message = Message(transport, parent)
        if self._services.ledger:
            self._services.outage.watch(message)
            try:
                await self._enter_and_apply(intake, message)
            finally:
                self._services.outage.stop_watching(message)
        else:
            await self._act_without_ledger(intake, message)
        return message.failure

    async def command(
        self, query: Query, key: str, edit: Callable[[Record], object], span: telemetry.Span | None = None
    ) -> list[Decision]:
        self._services.refuse_if_closing()
        if query.sharing:
            shared_instances.note_delivery(self._services, query, ("command", key), transport=LIBRARY)
        request = Request(Command(edit), asyncio.get_running_loop().create_future(), span)
        self._crews[query.route].offer(query, key, request)
        if error := await request.answer:
            raise error
        self._services.waits[query.id].for_start.stop(("command", key))
        return request.decisions

    async def close(self) -> None:
        await asyncio.gather(*(crew.close() for crew in self._crews.values()))
        await asyncio.gather(*(frontier.close() for frontier in self._services.frontiers.values()))

    async def _enter_and_apply(self, intake: Intake, message: Message) -> None:
        frontiers = self._services.frontiers
        events = [(event, frontiers[event.query]) for event in intake.events if event.query in frontiers]
        for event, frontier in events:
            await self._catch_up(event, frontier)
        self._services.refuse_if_closing()
        if self._services.outage.error and self._services.changes_in_hand > _MAX_KEPT_IN_OUTAGE:
            raise Unavailable("The state store is down, and too many changes are waiting for it.")
        is_bulk = len(intake.changes) > _BULK_CHANGES
        # From here to the last offer nothing is awaited, so no later message can get to a worker first.
        placed_events = [PlacedEvent(event, frontier) for event, frontier in events]
        for placed in placed_events:
            query = self._queries[placed.event.query or ""]
            crew = self._crews[query.route]
            for change in placed.event.changes:
                message.open_part()
                crew.offer(query, change.key, self._delivery(query, change, message, placed), is_bulk=is_bulk)
        for _, frontier in events:
            frontier.in_flight += 1
        try:
            message.close_part(await self._park_all(intake.rejects) if intake.rejects else None)
            await message.answer
            for placed in placed_events if not message.failure else ():
                if placed.frontier and placed.version:
                    await placed.frontier.stored(placed.version)
        finally:
            for _, frontier in events:
                frontier.in_flight -= 1

    async def _catch_up(self, event: Event, frontier: SharedFrontier) -> None:
        if not event.sequence:
            return
        if frontier.is_stale_for(event):
            await frontier.refresh()
        if not event.time_ms and event.changes and not event.changes_rows:
            # A new bootstrap's add looks just like one of the last. Only the signal before it tells them apart.
            seconds = settle_seconds(self._queries[event.query or ""])
            deadline = stopwatch() + seconds
            while frontier.could_be_another_epochs(event) and stopwatch() < deadline:
                await asyncio.sleep(seconds / 4)
                await frontier.refresh()

    def _delivery(self, query: Query, change: Change, message: Message, placed: PlacedEvent) -> Delivery:
        stopwatches, transport = self._services.waits[query.id].for_earlier_change, message.transport
        window_ms = (
            transport.reorder_window_ms if query.reorder_window_ms is None else query.reorder_window_ms
        )
        is_in_order = transport.direct and placed.event.sent_in_order
        has_gone_round = stopwatches.has_gone_round(
            change.id, window_ms / 1000, not_before=self._services.outage.rounds_count_from
        )
        # A ReorderWindow that is set may be for messages that another process gets.
        is_last = transport.has_ended and query.reorder_window_ms is None
        since = stopwatches.since(change.id)
        if query.sharing:
            shared_instances.note_delivery(self._services, query, change.id, transport=transport)
        return Delivery(
            change=change,
            message=message,
            placed=placed,
            span=telemetry.start_span(query.id, change.id, change.op, message.parent),
            first_seen_at=stopwatch() if since is None else since,
            window_seconds=window_ms / 1000,
            is_overdue=is_in_order or is_last or not window_ms or has_gone_round,
            is_in_order=is_in_order,
        )

    async def _act_without_ledger(self, intake: Intake, message: Message) -> None:
        """Only starts, each made at once, and kept from repeating by its id for as long as Dapr keeps that."""

        async def act(query: Query, change: Change) -> None:
            message.open_part()
            span = telemetry.start_span(query.id, change.id, change.op, message.parent)
            failure: RetryLater | None
            try:
                edit = partial(commands.act_alone, query, change=change)
                parks = [
                    each
                    for each in await self.command(query, change.key, edit, span)
                    if each.outcome == "park"
                ]
                failure = cannot_park(parks[0].reason) if parks else None
            except RetryLater as error:
                failure = error
                telemetry.record_hand_back(query.id, error)
            telemetry.end_span(span, failure)
            message.close_part(failure)

        for start in range(0, len(intake.changes), _STARTS_AT_ONCE):
            await asyncio.gather(*(act(*each) for each in intake.changes[start : start + _STARTS_AT_ONCE]))
        await self._park_all(intake.rejects)
        message.close_part(cannot_park(intake.rejects[0].reason) if intake.rejects else None)

    async def _park_all(self, rejects: list[Reject]) -> DrasiWorkflowsError | None:
        for start in range(0, len(rejects), _PARKS_AT_ONCE):
            parks = map(self._services.park, rejects[start : start + _PARKS_AT_ONCE])
            for failure in await asyncio.gather(*parks, return_exceptions=True):
                if isinstance(failure, Unavailable):
                    self._services.outage.note(failure)
                if isinstance(failure, DrasiWorkflowsError):
                    return failure
                if failure:
                    raise failure
        return None
