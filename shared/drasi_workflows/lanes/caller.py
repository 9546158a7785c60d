"""Makes the engine calls for the first steps of a record."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from drasi_workflows import envelope
from drasi_workflows.dapr import inbox
from drasi_workflows.dapr.api import STALLED_REASON, Engine, InstanceExists, InstanceMissing, Status
from drasi_workflows.errors import RetryLater, Unavailable, Unclear, Unusable
from drasi_workflows.lanes.breaker import Breaker
from drasi_workflows.ledger import steps as rules
from drasi_workflows.ledger.record import Step
from drasi_workflows.ledger.steps import Edit, Verdict
from drasi_workflows.timing import Clock, Pacer, pauses, retried

CALLS_AT_ONCE = 64
_WATCH_MS = 5_000
_NAME_TRUSTED_MS = 5_000


Hold = Callable[[], Awaitable[None]]
"""Returns once the lease is sure to outlast a call that begins now."""


class Caller:
    def __init__(self, engine: Engine, pacer: Pacer, clock: Clock) -> None:
        self._engine = engine
        self._pacer = pacer
        self._clock = clock
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self._breaker = Breaker()
        self._name_checks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._name_trusted_ms: dict[str, int] = {}

    @property
    def is_saturated(self) -> bool:
        return self._slots.locked()

    async def status(self, instance: str) -> Status | None:
        async with self._slots:
            return await self._status(instance)

    async def perform(self, query: str, steps: list[Step], hold: Hold) -> Edit | None:
        """`steps` is a group. None means that they must wait."""
        step = steps[0]
        if step.instance is None:
            return rules.not_running(steps, None)
        if step.armed and not await self._pacer.take_turn():
            return None
        async with self._slots:
            verdict = rules.judge(steps, await self._status(step.instance))
            if verdict is not Verdict.CALL:
                return verdict if isinstance(verdict, Edit) else None
            try:
                return await self._make_call(query, steps, step.instance, hold)
            except InstanceExists:
                return Edit(1, [replace(step, armed=False, replaces=None, known=False)])
            except InstanceMissing:
                return rules.not_running(steps, None)
            except Unusable as error:
                return rules.parked(steps, str(error))

    async def _make_call(self, query: str, steps: list[Step], instance: str, hold: Hold) -> Edit | None:
        step = steps[0]
        if step.kind == "start":
            return await self._start(step, instance, hold)
        if step.kind == "terminate":
            return await self._terminate(step, instance, hold)
        if step.inbox:
            return await self._send(query, steps, instance, hold)
        event, payload = step.event or "", bytes(step.payload)
        await self._call(lambda: self._engine.raise_event(instance, event, payload), hold)
        return rules.delivered(steps)

    async def _start(self, step: Step, instance: str, hold: Hold) -> Edit:
        name = step.workflow or ""
        await self._call(lambda: self._engine.start(name, instance, bytes(step.payload)), hold)
        # Dapr accepts any name and fails an unknown one later. So starts are watched until the name is
        # seen to run, and from then on one in a while.
        if name in self._name_trusted_ms:
            if self._name_trusted_ms[name] > self._clock():
                return rules.started(step, None)
            self._name_trusted_ms[name] = self._clock() + _NAME_TRUSTED_MS
            return await self._watch_start(step, name, instance)
        async with self._name_checks[name]:
            if name in self._name_trusted_ms:
                return rules.started(step, None)
            return await self._watch_start(step, name, instance)

    async def _watch_start(self, step: Step, name: str, instance: str) -> Edit:
        status = await self._watch(instance, lambda status: status is None or status.state != "PENDING")
        if status and status.unregistered:
            self._name_trusted_ms.pop(name, None)
        elif status:
            self._name_trusted_ms[name] = self._clock() + _NAME_TRUSTED_MS
        return rules.started(step, status)

    async def _status(self, instance: str) -> Status | None:
        return await retried(lambda: self._engine.status(instance))

    async def _terminate(self, step: Step, instance: str, hold: Hold) -> Edit:
        output = None if bytes(step.payload) == b"null" else bytes(step.payload)
        await self._call(lambda: self._engine.terminate(instance, output), hold)
        await self._watch(instance, lambda status: status is None or status.finished)
        return rules.delivered([step])

    async def _send(self, query: str, steps: list[Step], instance: str, hold: Hold) -> Edit | None:
        envelopes = [_envelope(query, step) for step in steps if not step.done]
        answers: list[inbox.Sent] = []

        async def send() -> None:
            try:
                answers.append(await inbox.send(self._engine, instance, envelopes, seconds=_WATCH_MS / 1000))
            except Unavailable:
                raise
            except RetryLater:
                # The raise has landed and may safely be repeated, so the steps can simply wait.
                return

        await self._call(send, hold)
        if not answers:
            return None
        unread, status = answers[0]
        if status and status.state == "STALLED":
            return rules.parked(steps, STALLED_REASON)
        return rules.not_running(steps, status) if unread else rules.delivered(steps)

    async def _call(self, call: Callable[[], Awaitable[None]], hold: Hold) -> None:
        async def within_lease() -> None:
            await hold()
            await call()

        await self._breaker.call(lambda: retried(within_lease))

    async def _watch(self, instance: str, settled: Callable[[Status | None], bool]) -> Status | None:
        """Reads the status after a call until it shows the call's effect."""
        deadline_ms, waits = self._clock() + _WATCH_MS, pauses(0.01, 0.25)
        try:
            while not settled(status := await self._status(instance)):
                if self._clock() > deadline_ms:
                    raise Unclear("A workflow has not yet reacted to its call. Is the workflow app running?")
                await asyncio.sleep(next(waits))
        except Unavailable as error:
            raise Unclear(str(error)) from None
        return status


def _envelope(query: str, step: Step) -> dict[str, object]:
    change = step.change
    meta = {"query": query, "key": change.key, "op": change.op, "sequence": change.sequence}
    kind: envelope.Kind = "cancel" if step.kind == "cancel" else "message"
    return envelope.envelope(
        step.id, kind, step.event or "", step.payload, meta, sender=f"{query}/{change.key}"
    )
