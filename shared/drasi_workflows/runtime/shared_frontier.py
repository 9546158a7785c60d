"""Keeps a query's frontier in step with the other replicas', through one document in the state store."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from math import inf

import msgspec

from drasi_workflows.changes.formats.event import Event
from drasi_workflows.core import epochs
from drasi_workflows.core.frontier import Frontier, Standing
from drasi_workflows.core.record import Position
from drasi_workflows.errors import Damaged, RetryLater
from drasi_workflows.store import codec
from drasi_workflows.store.documents import Documents
from drasi_workflows.timing import stopwatch

_SYNC_SECONDS = 0.1
_SPARSE_SYNC_SECONDS = 1
_SECONDS_PER_EVENT_IN_FLIGHT = 0.002
_FRESH_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 2
_FEW_EVENTS = 4
_SPARSE_SPANS = 8
_HOLES_FILL_SECONDS = 3
_MAX_RUNS_TIMED = 4096
_ANY_SYNC = 0
"""A version that is always stored, so that the next sync ends a wait for it."""


class _Stored(msgspec.Struct):
    v: int
    frontier: Frontier


class SharedFrontier:
    def __init__(self, key: str, *, with_records: Documents, apart: Documents) -> None:
        """With little traffic it rides along with the records' calls. With much, its conflicts would spoil them."""
        self.view = Frontier()
        """Also has what this process has taken and not yet entered. Each key enters that before it decides."""
        self.in_flight = 0
        self._entered = Frontier()
        self._key = key
        self._with_records, self._apart = with_records, apart
        self._text = ""
        self._version = self._stored_version = 0
        self._is_sparse = self._is_closed = False
        self._run_seen_at: dict[tuple[int, int], float] = {}
        self._listeners: dict[Callable[[], None], tuple[Position, Position, int]] = {}
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []
        """Each waits for a sync that stores its version."""
        self._began_at = self._read_at = -inf
        self._many_holes_since = inf
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    # An event's way.

    def is_stale_for(self, event: Event) -> bool:
        """Whether what other replicas have entered could change how this event is placed or when it is due."""
        top = self.view.epoch(self.view.newest).top
        is_next = event.sequence == top + 1 if event.whole else event.sequence >= top
        if any(version == _ANY_SYNC for version, _ in self._waiters):
            # Earlier events wait for a refresh. One of them may show a reset, so this one must not overtake them.
            return True
        fresh_seconds = _SPARSE_SYNC_SECONDS if self._is_sparse else _FRESH_SECONDS
        return not is_next and stopwatch() - self._read_at > fresh_seconds

    def could_be_another_epochs(self, event: Event) -> bool:
        epoch = self.view.epoch(epochs.place(self.view, event))
        is_passed = (
            epoch.is_live and event.sequence < epoch.top and not epoch.is_bootstrapping_at(event.sequence)
        )
        return is_passed or event.sequence in epoch.entered

    def standing(self, epoch: int, event: Event) -> Standing:
        return self._entered.standing(epoch, event.sequence) if event.whole else "new"

    def take(self, epoch: int, event: Event) -> float:
        """Returns since when this process has known of the unbroken run of numbers that the event is in."""
        fills_hole = epoch not in self.view.epochs or event.sequence < self.view.epochs[epoch].top
        self.view.note(epoch, event)
        if fills_hole and self._listeners:
            self._wake_listeners()
        if not event.whole or epoch not in self.view.epochs:
            return stopwatch()
        if len(self._run_seen_at) > _MAX_RUNS_TIMED:
            self._run_seen_at.clear()
        run = (epoch, self.view.epochs[epoch].entered.span_start(event.sequence))
        return self._run_seen_at.setdefault(run, stopwatch())

    def enter(self, epoch: int, event: Event) -> int:
        """Returns a version for `stored`, or 0 if nobody could be waiting for this number."""
        if self.standing(epoch, event) == "entered":
            return 0
        self._entered.note(epoch, event)
        self._version += 1
        is_awaited = event.whole and not self._is_sparse
        self._sync_in(self._spacing if is_awaited else _SPARSE_SYNC_SECONDS)
        return self._version if is_awaited else 0

    async def stored(self, version: int) -> None:
        """Were the process to die with an acknowledged number unstored, the others would wait for it in vain."""
        if version > self._stored_version:
            self._sync_in(0 if self._is_quiet else self._spacing)
            await self._wait_for(version)

    def give_up(self, position: Position) -> None:
        if self._count_missing(Position(min(self.view.epochs), 0, 0), position):
            self.view.give_up(position)
            self._entered.give_up(position)
            self._version += 1
            self._sync_in(self._spacing)
            self._wake_listeners()

    # Waiting for a missing number.

    def listen(self, wake: Callable[[], None], start: Position, end: Position) -> None:
        """`wake` is called once fewer numbers are missing between the two positions."""
        if not self._is_sparse and (missing := self._count_missing(start, end)):
            self._listeners[wake] = (start, end, missing)
            self._sync_in(_SYNC_SECONDS / 2)

    def stop_listening(self, wake: Callable[[], None]) -> None:
        self._listeners.pop(wake, None)

    def _count_missing(self, start: Position, end: Position) -> int:
        between = self.view.between(start, end)
        return between.missing + between.unknown

    def _wake_listeners(self) -> None:
        for wake, (start, end, missing) in list(self._listeners.items()):
            if self._count_missing(start, end) < missing:
                del self._listeners[wake]
                wake()

    # Syncing.

    async def load(self) -> None:
        """Raises Unavailable."""
        await self._exchange(self._apart)

    async def refresh(self) -> None:
        """In an outage it returns with what it had."""
        if self._task is None:
            self._sync_in(0)
        await self._wait_for(_ANY_SYNC)

    def ride_along(self) -> None:
        """Call it just before reading a record."""
        is_due_soon = self._timer is not None and self._timer.when() - stopwatch() <= _SYNC_SECONDS
        if is_due_soon and self._is_quiet and self._version > self._stored_version:
            self._sync_in(0)

    async def close(self) -> None:
        if self._version > self._stored_version:
            self._sync_in(0)
            await self._wait_for(self._version)
        self._is_closed = True
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
        if self._timer:
            self._timer.cancel()

    @property
    def _is_quiet(self) -> bool:
        return self.in_flight <= _FEW_EVENTS

    @property
    def _spacing(self) -> float:
        """The more events are in flight, the longer each takes anyway, and the more one write can carry."""
        if self._is_quiet:
            return _SYNC_SECONDS
        return (
            self._began_at + min(_SYNC_SECONDS, self.in_flight * _SECONDS_PER_EVENT_IN_FLIGHT) - stopwatch()
        )

    async def _wait_for(self, version: int) -> None:
        self._waiters.append((version, done := asyncio.get_running_loop().create_future()))
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                await done

    def _sync_in(self, seconds: float) -> None:
        if (
            self._is_closed
            or self._task
            or (self._timer and self._timer.when() <= stopwatch() + seconds and seconds > 0)
        ):
            return
        if self._timer:
            self._timer.cancel()
        self._timer = (
            asyncio.get_running_loop().call_later(seconds, self._sync_in, 0) if seconds > 0 else None
        )
        if seconds <= 0:
            self._task = asyncio.create_task(self._sync())

    async def _sync(self) -> None:
        self._began_at, pause = stopwatch(), 0.0
        try:
            await self._exchange(self._with_records if self._is_quiet else self._apart)
        except RetryLater:
            pause = _SYNC_SECONDS * (1 if self._waiters or self._listeners else 5)
        finally:
            self._task = None
        for version, done in self._waiters:
            if version <= self._stored_version and not done.done():
                done.set_result(None)
        self._waiters = [waiter for waiter in self._waiters if not waiter[1].done()]
        if self._waiters:
            self._sync_in(pause or (0 if self._is_quiet else self._spacing))
        elif self._listeners:
            self._sync_in(pause or _SYNC_SECONDS / 2)
        elif self._version > self._stored_version:
            self._sync_in(pause or (_SPARSE_SYNC_SECONDS if self._is_sparse else self._spacing))

    async def _exchange(self, documents: Documents) -> None:
        while True:
            document = await documents.get_or_blank(self._key)
            if document and document.text != self._text:
                # Without it changes wait a little longer, so a damaged one is simply begun again.
                with suppress(Damaged):
                    self._merge(codec.decode(_Stored, self._key, document).frontier)
                    self._text = document.text
            self._read_at = stopwatch()
            spans = len(self.view.epoch(self.view.newest).entered.bounds) // 2
            has_many_holes = spans > _SPARSE_SPANS and not self.view.is_dense()
            # At a stream's start, most holes are only what other replicas have not stored yet.
            self._many_holes_since = min(self._many_holes_since, self._read_at) if has_many_holes else inf
            self._is_sparse = self._read_at - self._many_holes_since > _HOLES_FILL_SECONDS
            if (version := self._version) == self._stored_version:
                return
            text = codec.encode(_Stored(codec.FORMAT, self._entered))
            if await documents.put(self._key, text, document):
                self._text, self._stored_version = text, version
                return
            await asyncio.sleep(random.uniform(0, _SYNC_SECONDS / 10))

    def _merge(self, stored: Frontier) -> None:
        self._entered.merge(stored)
        self.view.merge(stored)
        self._wake_listeners()
