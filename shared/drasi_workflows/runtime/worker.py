"""One key's worker: it advances the record whenever something happens, and knows how long to wait for what.

Each round is `_advance`, then `_wait`. A call runs in a task of its own, so that rounds go on beside it: they
enter what arrives, and renew the lease. A message that cannot go on soon is handed back once it is entered.
One that cannot be entered, because the store is down, is kept.
"""

import asyncio
import secrets
from collections.abc import Sized
from functools import partial

from drasi_workflows import telemetry
from drasi_workflows.changes.formats import packed
from drasi_workflows.changes.intake import Reject
from drasi_workflows.core.frontier import Frontier
from drasi_workflows.core.inputs_and_effects import (
    GiveUp,
    Input,
    LetGo,
    Moment,
    Obstacle,
    Perform,
    Vanished,
    Wait,
)
from drasi_workflows.core.record import Record
from drasi_workflows.core.steps import Park
from drasi_workflows.dapr.sidecar import CALL_SECONDS
from drasi_workflows.errors import (
    AppUnavailable,
    Damaged,
    DrasiWorkflowsError,
    RetryLater,
    RowUnavailable,
    Stopping,
    Unavailable,
    Unclear,
)
from drasi_workflows.runtime.caller import SILENT, STUCK_SECONDS
from drasi_workflows.runtime.executor import Executor
from drasi_workflows.runtime.mailbox import Mailbox, settle_seconds
from drasi_workflows.runtime.services import Services
from drasi_workflows.store.ledger import DAMAGE_REMEDY
from drasi_workflows.timing import Alarm, pauses, stopwatch

LEASE_SECONDS: float = 20
"""A handler that sees no renewal for this long takes the work over."""
# So a call begins only while it is sure to end within that time.
_CALL_WITHIN_SECONDS = LEASE_SECONDS - CALL_SECONDS - 2
_RENEW_SECONDS = 5
# During a call that takes longer than this, arrivals are entered by a write of their own.
_ENTER_SECONDS = 0.1
# A message that cannot go on is handed back after this long. Any longer, and it would keep others out.
_PATIENCE_SECONDS = 1
_SERIAL_PATIENCE_SECONDS = 0.1
_HOLE_PATIENCE_SECONDS = 0.5
_LONGEST_HOLD_SECONDS = 5
_CROWD = 8
_UNSERVED_ROW_PAUSE_SECONDS = 2

_NOT_READY = (
    "This row's workflow is not ready: it is busy, still ending, "
    "not yet started by another query, or held by MaxStartsPerSecond."
)
_WAITING_FOR: dict[Obstacle, str] = {
    "lease": "Another handler is still working on this row.",
    "hole": "An earlier message of this query has not arrived yet. ReorderWindow limits the wait.",
    "gap": "An earlier change of this row has not arrived yet. ReorderWindow limits the wait.",
    "content": "An earlier change of this row has not come round again yet.",
    "held": "This row's change is held by Debounce or DeleteGrace.",
}
_NO_FRONTIER = Frontier()


class Worker:
    def __init__(self, services: Services, key: str, mailbox: Mailbox, *, crew: Sized) -> None:
        """`crew` is all the workers that call its workflow app."""
        self.may_work = True
        """If not, it only enters what has arrived, and then returns."""
        self.mailbox = mailbox
        self._services = services
        self._crew = crew
        self._query = query = mailbox.query
        self._key = key
        self._frontier = services.frontiers.get(query.id)
        self._waits = services.waits[query.id]
        self._executor = Executor(
            query, services.storage(query, key), services, partial(services.report_step, query)
        )
        self._record = Record(key)
        self._name = secrets.token_hex(8)
        self._call: asyncio.Task[None] | None = None
        self._lease_progress: int | None = None
        """While it has the lease: the record's `progress`."""
        self._renewed_at = self._decided_at = self._call_began_at = 0.0
        self._failure: RetryLater | None = None
        """Why it is to let go of its lease, and hand back what it has."""
        self._store_has_failed = False
        """In the last round."""
        self._vanished: Vanished | None = None
        self._alarm = Alarm()
        self._polls = pauses(0.02, 0.25)

    def wake(self) -> None:
        self._alarm.ring()

    async def run(self) -> None:
        """If it may work, it returns with nothing left unanswered."""
        try:
            while self.mailbox or self._call or self._lease_progress is not None:
                await self._go_on()
                if not (self.may_work or self.mailbox.has_news or self._services.is_closing):
                    return
        except BaseException as error:
            self.mailbox.refuse_all(Unavailable(f"The handler was stopped ({type(error).__name__})."))
            if self._call:
                self._call.cancel()
            raise

    async def _go_on(self) -> None:
        try:
            obstacle = await self._advance()
            if self.mailbox or self._call:
                await self._wait(obstacle)
        except Unavailable as error:
            await self._sit_out(error)
        except Damaged as error:
            await self._stop(error, f"damaged record: {error} {DAMAGE_REMEDY}")
        except DrasiWorkflowsError as error:
            await self._stop(error)
        except Exception as error:
            reason = telemetry.record_bug(error)
            await self._stop(DrasiWorkflowsError(reason), reason)

    # Deciding.

    async def _advance(self) -> Obstacle | None:
        mailbox = self.mailbox
        if self._services.is_closing and not self._call:
            self._failure = self._failure or Stopping()
        failure, known = self._failure, set(mailbox.deliveries.values()) if mailbox.has_news else set()
        if self._frontier:
            self._frontier.ride_along()
        record, effects = await self._executor.advance(lambda record: self._gather(record, failure))
        if self._store_has_failed:
            self._store_has_failed = False
            self._services.outage.stay_calm()
        has_lease = record.lease is not None and record.lease.owner == self._name
        self._lease_progress, self._renewed_at = record.progress if has_lease else None, self._decided_at
        self._vanished, self._record = None, record
        mailbox.note(effects, known_before_load=known)
        mailbox.answer_finished(record, keep_last=has_lease)
        for effect in effects:
            if isinstance(effect, GiveUp) and self._frontier:
                self._frontier.give_up(effect.position)
            elif isinstance(effect, Perform) and not (self._call or self._failure):
                self._call = asyncio.create_task(self._perform(effect))
                self._call_began_at = self._decided_at
                self._call.add_done_callback(lambda _: self._alarm.ring())
        if failure:
            self._failure = None
            mailbox.hand_back(failure)
            mailbox.refuse_requests(failure)
        return effects[-1].obstacle if effects and isinstance(effects[-1], Wait) else None

    def _gather(self, record: Record, failure: RetryLater | None) -> tuple[list[Input], Moment]:
        services, mailbox = self._services, self.mailbox
        self._alarm.reset()
        self._decided_at = now = stopwatch()
        inputs = mailbox.inputs(record)
        inputs += [each for each in (self._vanished, failure and LetGo()) if each]
        arrivals = mailbox.arrivals()
        moment = Moment(
            now_ms=services.clock(),
            handler=self._name,
            frontier=self._frontier.view if self._frontier else _NO_FRONTIER,
            in_hand={} if mailbox.obeyed else {each.change.id: each.change for _, each in arrivals},
            may_work=self.may_work,
            settled=()
            if self._store_has_failed
            else {a.change.id for each, a in arrivals if mailbox.settles_at(each) <= now},
            overdue={arrival.change.id for each, arrival in arrivals if each.is_overdue},
        )
        if record.lease and record.lease.owner != self._name:
            # It must be seen to run out more than once, since its owner may only just have got through an outage.
            leases, lease = self._waits.for_lease_to_end, (self._key, record.lease, record.progress)
            leases.start(lease, now)
            moment.lease_is_dead = leases.has_gone_round(
                lease, LEASE_SECONDS, not_before=services.outage.rounds_count_from
            )
        return inputs, moment

    # Calling.

    async def _perform(self, effect: Perform) -> None:
        def may_call() -> bool:
            is_fresh = stopwatch() - self._renewed_at < _CALL_WITHIN_SECONDS
            return is_fresh and self._lease_progress == effect.progress and not self._services.is_closing

        waits, first = pauses(0.02, 0.25), effect.steps[0]
        try:
            with telemetry.acting_for(self.mailbox.span_of(first.change)):
                while not await self._executor.perform(effect, may_call):
                    self._services.refuse_if_closing()
                    if self._waits.for_workflow.elapsed(first.id) >= self._patience:
                        raise RetryLater(_NOT_READY)
                    await asyncio.sleep(next(waits))
        except Unavailable as error:
            self._failure = error if isinstance(first, Park) else AppUnavailable(str(error))
            if isinstance(error, Unclear):
                # The call may still land. Under a new name even we must wait until its lease has run out.
                self._name = secrets.token_hex(8)
        except RetryLater as error:
            self._failure = error

    # Waiting.

    @property
    def _patience(self) -> float:
        return _SERIAL_PATIENCE_SECONDS if self.mailbox.is_serial else _PATIENCE_SECONDS

    async def _wait(self, obstacle: Obstacle | None) -> None:
        """Returns when the record should be advanced again."""
        if self._call:
            await self._wait_for_call(self._call)
        elif self.mailbox.has_news:
            return
        elif obstacle and (until := self._hand_back_or_stay(obstacle)) is not None:
            record, wake = self._record, self._alarm.ring
            if self._frontier and obstacle in ("settle", "hole", "gap"):
                self._frontier.listen(wake, record.position, record.waiting[0].position)
            try:
                await self._alarm.wait(until)
            finally:
                if self._frontier:
                    self._frontier.stop_listening(wake)

    async def _wait_for_call(self, call: asyncio.Task[None]) -> None:
        while not call.done():
            if self.mailbox.is_serial or stopwatch() - self._call_began_at >= STUCK_SECONDS:
                self._hand_back_if_stuck()
            due = self._decided_at + (_ENTER_SECONDS if self.mailbox.has_news else _RENEW_SECONDS)
            if stopwatch() >= due:
                return
            self._alarm.reset()
            await self._alarm.wait(min(due, stopwatch() + STUCK_SECONDS * 1.1))
        self._call = None
        call.result()

    def _hand_back_if_stuck(self) -> None:
        """Messages for an app that does not answer would take up all the room that the transport gives us."""
        route, mailbox = self._query.route, self.mailbox
        if self._services.callers[route].is_stuck:
            crowd = len(self._crew) + len(mailbox.deliveries)
            if crowd >= _CROWD or mailbox.is_serial:
                mailbox.hand_back(AppUnavailable(SILENT))

    def _hand_back_or_stay(self, obstacle: Obstacle) -> float | None:
        """Hands back what cannot go on soon. Returns when to look again for the rest, or None for at once."""
        mailbox, record, now = self.mailbox, self._record, stopwatch()
        if obstacle == "settle":
            settling = (mailbox.settles_at(each) for each in mailbox.deliveries.values())
            if until := min((time for time in settling if time > self._decided_at), default=None):
                return until
            # It is another handler's change that must settle.
            obstacle = "gap"
        if obstacle == "lease":
            if self._waits.for_other_handler.elapsed((self._key, record.progress)) >= self._patience:
                mailbox.hand_back(RetryLater(_WAITING_FOR[obstacle]))
            return now + next(self._polls) if mailbox else None
        if obstacle == "held":
            assert record.held
            seconds = (record.held.until_ms - self._services.clock()) / 1000
            if mailbox.is_serial or seconds > _LONGEST_HOLD_SECONDS:
                mailbox.hand_back(RetryLater(_WAITING_FOR[obstacle]))
            return now + seconds if mailbox else None
        if obstacle == "content" and mailbox.has_missed_for_good(record.waiting[0].id):
            self._vanished = Vanished(record.waiting[0].id)
            return None
        stay = (
            settle_seconds(self._query) if obstacle == "gap" or mailbox.is_serial else _HOLE_PATIENCE_SECONDS
        )
        tired = [
            each for each in mailbox.deliveries.values() if each.first_seen_at + stay <= self._decided_at
        ]
        for delivery in tired:
            since = max(delivery.first_seen_at, self._services.outage.calm_until)
            self._waits.for_earlier_change.start(delivery.change.id, since)
        mailbox.hand_back(RetryLater(_WAITING_FOR[obstacle]), tired)
        return min((each.first_seen_at + stay for each in mailbox.deliveries.values()), default=None)

    # Trouble.

    async def _sit_out(self, error: Unavailable) -> None:
        """Later changes must not overtake these, so they stay while the store fails, even if their messages go."""
        outage = self._services.outage
        if self._services.is_closing:
            # Only a call's result is worth another try.
            await (
                asyncio.sleep(next(self._polls)) if self._call or self._executor.result else self._stop(error)
            )
            return
        telemetry.warn_now_and_then(str(error))
        # It has failed both before and after a probe that succeeded.
        fails_alone = self._store_has_failed and not outage.error
        self._store_has_failed = self.mailbox.has_news = True
        self.mailbox.refuse_requests(error)
        if fails_alone:
            await self._pause_alone(RowUnavailable(str(error)))
        else:
            outage.note(error)
            await outage.wait()

    async def _pause_alone(self, error: RowUnavailable) -> None:
        """Its messages, and those that come meanwhile, must not take the room of other rows'."""
        until = stopwatch() + _UNSERVED_ROW_PAUSE_SECONDS
        while not self._services.is_closing and stopwatch() < until:
            self.mailbox.hand_back_messages(error)
            self._alarm.reset()
            await self._alarm.wait(until)

    async def _stop(self, error: DrasiWorkflowsError, reason_to_park: str | None = None) -> None:
        """The record cannot be advanced, and trying again would not help."""
        self._lease_progress = self._executor.result = self._failure = None
        if call := self._call:
            self._call = None
            await asyncio.gather(call, return_exceptions=True)
        try:
            while reason_to_park and (delivery := next(iter(self.mailbox.deliveries.values()), None)):
                change = delivery.change
                content = packed.encode(
                    self._query.id, change.sequence, change.time_ms, [(change.before, change.after)]
                )
                await self._services.park(Reject(reason_to_park, content, self._query.id, self._key))
                delivery.count_entered()
                self.mailbox.acknowledge(delivery)
        except RetryLater as failure:
            error = failure
        self.mailbox.refuse_all(error)
