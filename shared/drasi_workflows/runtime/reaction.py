"""The one loop: decode a message, bring its changes to their lanes, park the rest, and answer."""

import asyncio
import os
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Self

from drasi_workflows import telemetry
from drasi_workflows.changes.change import Change
from drasi_workflows.changes.intake import Intake, Reject, take_in
from drasi_workflows.config import Config, Query, load_file
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.connection import Connection, DaprConnection
from drasi_workflows.decision import Decision, Observer
from drasi_workflows.errors import CannotPark, ConfigError, DrasiWorkflowsError, RetryLater, Unavailable
from drasi_workflows.lanes.caller import Caller
from drasi_workflows.lanes.keyed import Lanes
from drasi_workflows.lanes.services import Services
from drasi_workflows.lanes.stateless import StatelessLanes, cannot_park
from drasi_workflows.runtime.redelivery import LIBRARY, Transport
from drasi_workflows.store.documents import Documents
from drasi_workflows.store.ledger import Ledger
from drasi_workflows.store.parked import Parked, ParkedList
from drasi_workflows.timing import Clock, Pacer, now_ms

# A larger message is worked off in slices, which bounds memory and the length of any lane.
_CHANGES_AT_ONCE = 1024
_CLOSE_SECONDS = 5

_Failure = DrasiWorkflowsError | None


class Reaction:
    """Turns Drasi's messages into workflow calls. Use one per process, from one event loop."""

    def __init__(
        self,
        config: Config,
        connection: Connection | None = None,
        *,
        observers: Sequence[Observer] = (),
        clock: Clock = now_ms,
    ) -> None:
        self.config = config
        self._connection = connection or DaprConnection(DaprSettings.from_environment())
        pacer = Pacer(config.max_starts_per_second, clock)
        routes = {query.route for query in config.queries.values()}
        callers = {route: Caller(self._connection.engine(route), pacer, clock) for route in routes}
        self.services = Services(callers, clock, observers)
        self._stateless = StatelessLanes(self.services)
        self._lanes: Lanes | None = None
        if config.state_store:
            # While lanes queue for the engine, the store's calls can wait to fill up at no cost.
            documents = Documents(
                self._connection.state(config.state_store),
                has_slack=lambda: any(caller.is_saturated for caller in callers.values()),
            )
            self._lanes = Lanes(config, self.services, documents)
        self._checked = False
        self._checking: asyncio.Task[None] | None = None

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, observers: Sequence[Observer] = ()) -> Self:
        """Raises ConfigError. Each observer is called with every `Decision`."""
        return cls(load_file(path), observers=observers)

    async def __aenter__(self) -> Self:
        """Raises ConfigError if Dapr cannot serve the configuration. If Dapr is down, `handle` checks later."""
        try:
            with suppress(Unavailable):
                await self.check()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._checking:
            self._checking.cancel()
            await asyncio.gather(self._checking, return_exceptions=True)
        if self._lanes:
            await self._lanes.close(_CLOSE_SECONDS)
        await self._connection.close()

    async def check(self) -> None:
        """Asks Dapr now. Raises RetryLater if it is not reachable, or ConfigError."""
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        await asyncio.shield(self._checking)

    @property
    def lanes(self) -> Lanes:
        """For the operators' commands."""
        if self._lanes is None:
            raise ConfigError(
                f"{self.config.source}: this needs a ledger. Set StateStoreName under spec.properties."
            )
        return self._lanes

    @property
    def ledger(self) -> Ledger:
        return self.lanes.ledger

    @property
    def parked(self) -> ParkedList:
        return self.lanes.parked

    async def handle(
        self, body: bytes | str, *, traceparent: str | None = None, transport: Transport = LIBRARY
    ) -> None:
        """Returns when every change in the message is applied, skipped or parked. Only then acknowledge it.

        Raises RetryLater to hand the message back.
        """
        intake = take_in(
            self.config, body if isinstance(body, bytes) else body.encode(errors="surrogatepass")
        )
        if not self._checked:
            await self.check()
        parent = telemetry.parent_of(intake.traceparent or traceparent)
        in_order = transport.direct and all(event.sent_in_order for event in intake.events)
        failures: list[_Failure] = []
        for start in range(0, len(intake.changes) or 1, _CHANGES_AT_ONCE):
            some = intake.changes[start : start + _CHANGES_AT_ONCE]
            answers = [
                self._offer(query, change, parent, in_order, transport.serial) for query, change in some
            ]
            if start + _CHANGES_AT_ONCE >= len(intake.changes) and not any(failures):
                self._see(intake)
            failures += [await answer for answer in answers]
            if any(isinstance(failure, Unavailable) for failure in failures[start:]):
                break
        else:
            for start in range(0, len(intake.rejects), _CHANGES_AT_ONCE):
                failures += await asyncio.gather(
                    *map(self._park, intake.rejects[start : start + _CHANGES_AT_ONCE])
                )
        if any(failures):
            worst = min(filter(None, failures), key=_mildness)
            # One error answers many messages. Each raises its own copy, or they would share a traceback.
            raise type(worst)(*worst.args)

    async def park(self, body: bytes, reason: str) -> None:
        """Parks a whole message, such as one that the transport has given up on."""
        if failure := await self._park(Reject(reason, body)):
            raise failure

    async def _check(self) -> None:
        await self._connection.check(self.config)
        if self._lanes:
            await self._lanes.ledger.check_key_fields(self.config.queries.values())
        self._checked = True

    def _offer(
        self, query: Query, change: Change, parent: telemetry.Parent, in_order: bool, serial: bool
    ) -> Awaitable[_Failure]:
        if self._lanes:
            return self._lanes.offer(query, change, parent, in_order=in_order, serial=serial)
        return asyncio.create_task(self._stateless.apply(query, change, parent))

    def _see(self, intake: Intake) -> None:
        if self._lanes:
            for event in intake.events:
                self._lanes.see(event)

    async def _park(self, reject: Reject) -> _Failure:
        if self._lanes:
            try:
                await self._lanes.parked.add(Parked.of_reject(reject, self.services.clock()))
            except RetryLater as error:
                return error
        self.services.report(Decision(reject.query, reject.key, "park", reason=reject.reason))
        return None if self._lanes else cannot_park(reject.reason.rstrip("."))


def _mildness(error: DrasiWorkflowsError) -> int:
    """CannotPark comes last: it tells the caller that nothing else in the message is unfinished."""
    if isinstance(error, CannotPark):
        return 3
    if isinstance(error, Unavailable):
        return 1
    return 2 if isinstance(error, RetryLater) else 0
