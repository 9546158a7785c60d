"""What a set of messages would do, with no Dapr: as if all had arrived at once and workflows kept running.

It runs the same executor as production, on records in memory and an engine in which every call succeeds.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from operator import attrgetter

from msgspec.json import encode
from msgspec.structs import replace

from drasi_workflows.changes.change import Change
from drasi_workflows.changes.formats.event import Event, Pair
from drasi_workflows.changes.intake import take_in
from drasi_workflows.config import Config, Query
from drasi_workflows.core import commands, epochs, reasons
from drasi_workflows.core.frontier import Frontier
from drasi_workflows.core.inputs_and_effects import (
    Arrival,
    Command,
    Effect,
    Input,
    Misplaced,
    Moment,
    Perform,
)
from drasi_workflows.core.record import Record
from drasi_workflows.core.steps import Skip, Step
from drasi_workflows.decision import Decision
from drasi_workflows.rows import Row
from drasi_workflows.runtime.decisions import decision_of
from drasi_workflows.runtime.executor import Executor, InMemory
from drasi_workflows.runtime.pretend_engine import PretendEngine, run_in_source_order

_LONG_AFTER_MS = 2**62
_CHANGES_AT_ONCE = 256
_NO_PAIRS: list[Pair] = []

_Done = tuple[str, Step]
"""A step that was made, and its query."""


def plan(config: Config, bodies: Iterable[bytes]) -> Iterator[Decision]:
    """In order per key."""
    events: dict[str, list[Event]] = {id: [] for id in config.queries}
    last_rows: dict[str, Row | None] = {}
    for number, body in enumerate(bodies, 1):
        intake = take_in(config, body)
        for _, change in intake.changes:
            # Most rows come twice, as an `after` and as the next `before`, and rows are most of our memory.
            if change.before and encode(change.before) == encode(last := last_rows.get(change.key)):
                change.before = last
            last_rows[change.key] = change.after
        for event in intake.events:
            if event.query is not None and event.query in events:
                event.pairs = _NO_PAIRS
                events[event.query].append(event)
        for reject in intake.rejects:
            yield Decision(reject.query, reject.key, "park", reason=f"{reject.reason} (message {number})")
    engine = PretendEngine()
    for query in config.queries.values():
        if not query.sharing:
            yield from _plan_queries(config, {query.id: events.pop(query.id)}, engine)
    yield from _plan_queries(config, events, engine)


def _plan_queries(
    config: Config, events: dict[str, list[Event]], engine: PretendEngine
) -> Iterator[Decision]:
    """Key by key. Only the queries that share instances need be planned together."""
    frontiers = {id: Frontier() for id in events}
    arrivals = {id: _arrivals_by_key(config.queries[id], events[id], frontiers[id]) for id in events}
    for key in dict.fromkeys(chain.from_iterable(arrivals.values())):
        done: list[_Done] = []
        planners = {
            id: _KeyPlanner(config.queries[id], key, frontier=frontiers[id], engine=engine, done=done)
            for id in events
            if key in arrivals[id]
        }
        engine.records = defaultdict(partial(Record, key), {id: each.record for id, each in planners.items()})
        plan = _KeyPlanner.plan if config.state_store else _KeyPlanner.plan_without_store
        run_in_source_order([plan(planner, arrivals[id][key]) for id, planner in planners.items()])
        if any(planner.has_repeats for planner in planners.values()):
            done = _with_duplicates_beside_originals(done)
        for id, step in done:
            yield decision_of(id, step)


def _arrivals_by_key(query: Query, events: list[Event], frontier: Frontier) -> dict[str, list[Arrival]]:
    by_key: dict[str, list[Arrival]] = {change.key: [] for event in events for change in event.changes}
    for event in _in_likely_order(query, events):
        epoch = epochs.place(frontier, event) if event.sequence else 0
        standing = frontier.standing(epoch, event.sequence) if event.whole else "new"
        if event.sequence:
            frontier.note(epoch, event)
        for change in event.changes:
            by_key[change.key].append(Arrival(change, epoch, standing))
    return by_key


def _in_likely_order(query: Query, events: list[Event]) -> list[Event]:
    """So that a reset shows at its first event. A bootstrap's rows can only go by their order in the input."""
    if any(event.begins_bootstrap or not event.time_ms for event in events):
        return events
    if not all(event.sequence for event in events):
        return sorted(events, key=attrgetter("time_ms"))
    by_number = sorted(events, key=attrgetter("sequence", "time_ms"))
    has_reset = any(
        later.time_ms < earlier.time_ms - query.clock_skew_ms
        or (later.whole and later.sequence == earlier.sequence and later.time_ms != earlier.time_ms)
        for earlier, later in pairwise(by_number)
    )
    return sorted(events, key=attrgetter("time_ms")) if has_reset else by_number


class _KeyPlanner:
    """Does for a key what a worker and its mailbox do, with no time between the arrivals."""

    def __init__(
        self, query: Query, key: str, *, frontier: Frontier, engine: PretendEngine, done: list[_Done]
    ) -> None:
        """All the planners of a key add to one `done`."""
        self.has_repeats = False
        self._query = query
        self._storage = InMemory(key)
        self.record = self._storage.record
        # `plan` runs without the cycle collector, so the executor must not refer back to us.
        self._executor = Executor(query, self._storage, engine, lambda step: done.append((query.id, step)))
        self._in_hand: dict[str, Change] = {}
        self._moment = Moment(0, "plan", frontier, self._in_hand, settled=self._in_hand)
        self._repeats: dict[str, int] = {}
        self._copies: list[Arrival] = []
        """Each arrives when its original is finished."""

    async def plan(self, arrivals: list[Arrival]) -> None:
        if len(arrivals) > _CHANGES_AT_ONCE:
            # The core orders only what it is given at once.
            arrivals.sort(key=_position)
        distinct = self._without_repeats(arrivals)
        for start in range(0, len(distinct), _CHANGES_AT_ONCE):
            some = distinct[start : start + _CHANGES_AT_ONCE]
            while some:
                some = await self._enter(some)
            if self.record.waiting:
                self._moment.overdue = self._in_hand
                await self._finish(await self._decide([]))
                self._moment.overdue = ()
        if self.record.held:
            self._moment.now_ms = _LONG_AFTER_MS
            await self._finish(await self._decide([]))
        self.has_repeats = len(distinct) < len(arrivals)

    async def plan_without_store(self, arrivals: list[Arrival]) -> None:
        for arrival in sorted(arrivals, key=_position):
            edit = partial(commands.act_alone, self._query, change=arrival.change)
            await self._finish(await self._decide([Command(edit)]))

    def _without_repeats(self, arrivals: list[Arrival]) -> list[Arrival]:
        originals: dict[str, Arrival] = {}
        distinct: list[Arrival] = []
        for arrival in arrivals:
            original = originals.setdefault(id := arrival.change.id, arrival)
            if original is arrival or original.epoch != arrival.epoch:
                originals[id] = arrival
                distinct.append(arrival)
            else:
                self._repeats[id] = self._repeats.get(id, 0) + 1
        return distinct

    async def _enter(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Returns those that must arrive anew, in a later epoch."""
        frontier, record = self._moment.frontier, self.record
        own = (
            [replace(each, change=epochs.with_own_id(each, record, frontier)) for each in arrivals]
            if frontier.newest
            else arrivals
        )
        self._in_hand.update({each.change.id: each.change for each in own})
        effects = await self._decide(own)
        moved = {effect.id: effect.epoch for effect in effects if isinstance(effect, Misplaced)}
        again = []
        for each, given in zip(arrivals, own, strict=True):
            if given.change.id in moved:
                again.append(Arrival(each.change, moved[given.change.id]))
            elif self._repeats:
                self._copies += [given] * self._repeats.pop(each.change.id, 0)
        await self._finish(effects)
        for arrival in again:
            frontier.note(arrival.epoch, Event(None, arrival.change.sequence, arrival.change.time_ms, []))
        return again

    async def _decide(self, inputs: Sequence[Input]) -> list[Effect]:
        _, effects = await self._executor.advance(lambda _: (inputs, self._moment))
        return effects

    async def _finish(self, effects: list[Effect]) -> None:
        """Until nothing is left to do."""
        while True:
            if self._copies and (copies := self._take_due_copies()):
                effects = await self._decide(copies)
            elif effects and isinstance(effects[-1], Perform):
                await self._executor.perform(effects[-1], bool)
                effects = await self._decide([])
            else:
                return

    def _take_due_copies(self) -> list[Arrival]:
        copies, unfinished = self._copies, self.record.unfinished_ids()
        self._copies = [copy for copy in copies if copy.change.id in unfinished]
        return [copy for copy in copies if copy.change.id not in unfinished]


def _with_duplicates_beside_originals(done: list[_Done]) -> list[_Done]:
    """A duplicate's line does not say of which change it is."""
    duplicates: dict[tuple[str, str], list[_Done]] = {}
    backwards: list[_Done] = []
    for query, step in reversed(done):
        if isinstance(step, Skip) and step.reason == reasons.DUPLICATE:
            duplicates.setdefault((query, step.change.id), []).append((query, step))
        else:
            backwards += [*duplicates.pop((query, step.change.id), ()), (query, step)]
    return [*reversed(backwards), *chain.from_iterable(duplicates.values())]


def _position(arrival: Arrival) -> tuple[int, int, int]:
    return arrival.epoch, arrival.change.sequence, arrival.change.time_ms
