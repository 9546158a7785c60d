"""The loop for one key: read the record, run the rules, write, make the next call, and again."""

import asyncio
import secrets
from contextlib import suppress

from msgspec.structs import replace

from drasi_workflows import telemetry
from drasi_workflows.config import Query
from drasi_workflows.dapr.sidecar import CALL_SECONDS
from drasi_workflows.errors import DrasiWorkflowsError, RetryLater, Unavailable, Unclear
from drasi_workflows.lanes.offers import Offer, Repair, settle
from drasi_workflows.lanes.revision import Revision
from drasi_workflows.lanes.sequences import Sequences
from drasi_workflows.lanes.services import Services
from drasi_workflows.ledger import steps
from drasi_workflows.ledger.record import Record, Step
from drasi_workflows.ledger.steps import Edit
from drasi_workflows.store.ledger import Ledger, Loaded, record_name
from drasi_workflows.store.parked import Parked, ParkedList
from drasi_workflows.timing import pauses

LEASE_MS = 20_000
# A call begins only while this much of the lease is left, so that it ends within the lease.
_LEASE_NEEDED_MS = (CALL_SECONDS + 2) * 1000
# How long a handler waits for another handler, or for a workflow, that makes no progress.
_PATIENCE_MS = 2_000
_LONGEST_HOLD_MS = 5_000

_GAP = "An earlier change of this row has not arrived yet."
_HELD = "This row's change is held by Debounce or DeleteGrace."
_BUSY = "Another handler is still working on this row."
_NOT_READY = "This row's workflow is not ready: it is busy, still ending, or held by MaxStartsPerSecond."


class _Overtaken(Exception):
    """The lease ran out and another handler took the steps."""


class Lane:
    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        parked: ParkedList,
        sequences: Sequences,
        query: Query,
        key: str,
    ) -> None:
        self.offers: dict[str, Offer] = {}
        self.repairs: list[Repair] = []
        self.woken = asyncio.Event()
        self._services = services
        self._clock = services.clock
        self._ledger = ledger
        self._parked = parked
        self._sequences = sequences
        self._query = query
        self._key = key
        self._name = record_name(query, key)
        self._owner = secrets.token_hex(8)
        self._lease_ms = 0
        self._unsaved: tuple[int, Edit] | None = None
        """The result of the last call, and the record's `progress` when it was made."""
        self._unfinished: set[str] = set()
        self._progress = (-1, 0)
        """The record's `progress`, and since when it has had that value."""

    async def run(self) -> None:
        """Returns with no offer or repair left unanswered."""
        try:
            await self._drive()
        except DrasiWorkflowsError as error:
            self._answer_all(error)
        except BaseException as error:
            self._answer_all(Unavailable(f"The handler was stopped ({type(error).__name__})."))
            raise

    async def _drive(self) -> None:
        polls = pauses(0.02, 0.25)
        while True:
            self.woken.clear()
            revision = await self._revise()
            record = revision.record
            mine = bool(record.steps) and record.owner == self._owner
            self._answer_finished(record, keep_last=mine)
            if self._progress[0] != record.progress:
                self._progress, polls = (record.progress, self._clock()), pauses(0.02, 0.25)
            if mine and await self._work(record):
                continue
            if not self.offers and not self.repairs:
                return
            if record.steps:
                if self._clock() - self._progress[1] > _PATIENCE_MS:
                    await self._give_up(RetryLater(_NOT_READY if mine else _BUSY), release=mine)
                await self._sleep(next(polls))
            elif not self.repairs and not self.woken.is_set():
                self._progress = (-1, 0)
                wake_ms = self._hand_back_waiting(revision)
                if not self.offers:
                    return
                await self._sleep((wake_ms - self._clock()) / 1000)

    async def _revise(self) -> Revision:
        """Runs the rules until their result is stored, and then reports it."""
        unreported: list[Step] = []
        waits = pauses(0.1, 1)
        while True:
            try:
                loaded = await self._ledger.load(self._name, self._key)
                record = loaded.record
                if self._unsaved and record.progress > self._unsaved[0]:
                    # The write that seemed to lose had come first.
                    self._unsaved = None
                    self._report(unreported)
                unreported = []
                revision = self._run_rules(record)
                unreported = revision.done if self._unsaved else []
                if await self._save(loaded, revision):
                    break
            except Unavailable:
                # A call whose end is not recorded would be made again, so try for as long as the lease lasts.
                if not self._unsaved or self._clock() > self._lease_ms:
                    raise
                await asyncio.sleep(next(waits))
        self._unsaved, self._lease_ms, self._unfinished = None, record.lease_ms, revision.unfinished
        for offer in revision.entered:
            offer.entered = True
        if revision.repaired:
            revision.repaired.made = True
        self._report(revision.done + revision.duplicates)
        return revision

    def _run_rules(self, record: Record) -> Revision:
        now = self._clock()
        revision = Revision(self._query, record, now)
        mine = record.owner == self._owner
        if self._unsaved and mine:
            steps.apply_edit(record, self._unsaved[1])
        free = mine or record.lease_ms <= now
        if free:
            revision.take_done()
        if self.repairs and not record.steps and not self.repairs[0].made:
            revision.repair(self.repairs[0])
        # Once its own work is done, a lane begins no more for other handlers.
        revision.admit(self.offers.values(), self._sequences.run_of, applying=bool(self.offers))
        if record.steps and free and (self._unsaved or record.owner != self._owner):
            record.owner, record.lease_ms = self._owner, now + LEASE_MS
        return revision

    async def _save(self, loaded: Loaded, revision: Revision) -> bool:
        record, document = loaded
        if not revision.done and not loaded.has_changed:
            return True
        ended = {step.change.id for step in revision.done} - revision.unfinished
        copies = [
            steps.duplicate(o.change) for id in ended if (o := self.offers.get(id)) and len(o.answers) > 1
        ]
        steps.note(record, revision.duplicates + revision.done + copies, revision.now_ms)
        return await self._ledger.save(self._query, self._name, record, document)

    async def _work(self, record: Record) -> bool:
        """Does the first step, or returns False if it must wait."""
        group = steps.group(record.steps)
        first = group[0]
        offer = self.offers.get(first.change.id)
        try:
            if first.kind == "park":
                await self._parked.add(Parked.of_step(self._query, first, self._clock()))
                edit: Edit | None = Edit(1, [replace(first, done=True)])
            else:
                with telemetry.acting_for(offer.span if offer else None):
                    caller = self._services.callers[self._query.route]
                    edit = await caller.perform(self._query.id, group, self._hold)
        except _Overtaken:
            return True
        except Unavailable as error:
            # After an unclear reply the call may still land, so the lease must run out before anyone repeats it.
            await self._give_up(error, release=not isinstance(error, Unclear))
            raise
        self._unsaved = (record.progress, edit) if edit else None
        return edit is not None

    async def _hold(self) -> None:
        if self._lease_ms - self._clock() < _LEASE_NEEDED_MS and not await self._set_lease(LEASE_MS):
            raise _Overtaken

    async def _give_up(self, error: RetryLater, *, release: bool) -> None:
        if release:
            with suppress(Unavailable):
                await self._set_lease(0)
        raise error

    async def _set_lease(self, for_ms: int) -> bool:
        while True:
            record, document = await self._ledger.load(self._name, self._key)
            if record.owner != self._owner:
                return False
            record.lease_ms = self._clock() + for_ms
            if await self._ledger.save(self._query, self._name, record, document):
                self._lease_ms = record.lease_ms
                return True

    def _report(self, done: list[Step]) -> None:
        for step in done:
            decision = self._services.report_step(self._query, step)
            if self.repairs and self.repairs[0].made:
                self.repairs[0].decisions.append(decision)

    def _answer_finished(self, record: Record, *, keep_last: bool) -> None:
        """While the lane has steps to do, one handler stays, so that the host knows work is under way."""
        if self.repairs and self.repairs[0].made and not record.steps:
            settle(self.repairs.pop(0).answer, None)
        finished = [offer for offer in self.offers.values() if self._is_finished(offer)]
        if keep_last and finished and len(finished) == len(self.offers):
            finished.pop()
        for offer in finished:
            self._answer(offer, None)

    def _hand_back_waiting(self, revision: Revision) -> int:
        """Hands back the offers that cannot be applied soon. Returns when to look again for the others."""
        now, pause = self._clock(), revision.pause
        until_ms = pause.until_ms if pause else now
        if pause and until_ms is not None and not pause.settling:
            serial = any(offer.serial for offer in self.offers.values())
            if serial or until_ms - now > _LONGEST_HOLD_MS:
                self._answer_all(RetryLater(_HELD))
        if until_ms is not None:
            return until_ms
        # Behind a gap a handler stays for one Settle. Any longer, and it would keep the missing change out.
        for offer in list(self.offers.values()):
            if (
                offer.arrived_ms + (250 if self._query.settle_ms is None else self._query.settle_ms)
                <= revision.now_ms
            ):
                self._answer(offer, RetryLater(_GAP))
        return min((offer.arrived_ms for offer in self.offers.values()), default=now) + (
            250 if self._query.settle_ms is None else self._query.settle_ms
        )

    def _is_finished(self, offer: Offer) -> bool:
        return offer.entered and offer.change.id not in self._unfinished

    def _answer_all(self, error: DrasiWorkflowsError) -> None:
        for offer in list(self.offers.values()):
            self._answer(offer, None if self._is_finished(offer) else error)
        while self.repairs:
            settle(self.repairs.pop().answer, error)

    def _answer(self, offer: Offer, error: DrasiWorkflowsError | None) -> None:
        del self.offers[offer.change.id]
        if error:
            self._sequences.unsee(offer.change.sequence, self._clock())
            telemetry.record_hand_back(self._query.id, error)
        elif copies := len(offer.answers) - 1:
            self._report([steps.duplicate(offer.change)] * copies)
        telemetry.end_span(offer.span, error)
        for answer in offer.answers:
            settle(answer, error)

    async def _sleep(self, seconds: float) -> None:
        """Until then, or until something new is offered."""
        timer = asyncio.get_running_loop().call_later(max(seconds, 0.001), self.woken.set)
        await self.woken.wait()
        timer.cancel()
