"""Brings each change to its key's lane, so that a key's changes in one process never race each other."""

import asyncio
from collections.abc import Callable

from drasi_workflows import telemetry
from drasi_workflows.changes.change import Change
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.config import Config, Query
from drasi_workflows.decision import Decision
from drasi_workflows.lanes.lane import Lane
from drasi_workflows.lanes.offers import Answer, Offer, Repair
from drasi_workflows.lanes.sequences import Sequences
from drasi_workflows.lanes.services import Services
from drasi_workflows.ledger.record import Record
from drasi_workflows.store.documents import Documents
from drasi_workflows.store.ledger import Ledger
from drasi_workflows.store.parked import ParkedList


class Lanes:
    def __init__(self, config: Config, services: Services, documents: Documents) -> None:
        self.ledger = Ledger(config, documents)
        self.parked = ParkedList(config.name, documents)
        self._services = services
        self._sequences = {id: Sequences(query.clock_skew_ms) for id, query in config.queries.items()}
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def offer(
        self, query: Query, change: Change, parent: telemetry.Parent, *, in_order: bool, serial: bool
    ) -> Answer:
        answer: Answer = asyncio.get_running_loop().create_future()
        lane = self._lane(query, change.key)
        if copy := lane.offers.get(change.id):
            copy.answers.append(answer)
        else:
            span = telemetry.start_span(query.id, change.id, change.op, parent)
            lane.offers[change.id] = Offer(change, self._services.clock(), span, [answer], in_order, serial)
            lane.woken.set()
        return answer

    def see(self, event: Event) -> None:
        """Call it once all of the event's changes have been offered."""
        if event.whole and not event.fault and (sequences := self._sequences.get(event.query or "")):
            sequences.see(event.sequence, event.time_ms, self._services.clock())

    async def repair(self, query: Query, key: str, edit: Callable[[Record], object]) -> list[Decision]:
        """Edits the record once it has no steps, and does the steps that result. `edit` may run twice."""
        repair = Repair(edit, asyncio.get_running_loop().create_future())
        lane = self._lane(query, key)
        lane.repairs.append(repair)
        lane.woken.set()
        if error := await repair.answer:
            raise error
        return repair.decisions

    async def close(self, seconds: float) -> None:
        """Lanes may first finish the calls that they have begun."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _lane(self, query: Query, key: str) -> Lane:
        if not (lane := self._lanes.get((query.id, key))):
            lane = Lane(self._services, self.ledger, self.parked, self._sequences[query.id], query, key)
            self._lanes[query.id, key] = lane
            task = asyncio.create_task(self._run(lane, (query.id, key)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return lane

    async def _run(self, lane: Lane, place: tuple[str, str]) -> None:
        try:
            await lane.run()
        finally:
            del self._lanes[place]
