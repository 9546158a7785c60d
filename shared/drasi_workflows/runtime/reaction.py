"""Takes a message apart, brings its changes to their keys' workers, parks the rest, and answers."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import NoReturn, Self

from drasi_workflows import telemetry
from drasi_workflows.changes.intake import Reject, take_in
from drasi_workflows.config import Config, Query, load_file
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.core.record import Record
from drasi_workflows.dapr.api import Status
from drasi_workflows.dapr.connection import Connection, DaprConnection
from drasi_workflows.decision import Decision, Observer
from drasi_workflows.errors import ConfigError, Unavailable
from drasi_workflows.runtime.caller import Caller
from drasi_workflows.runtime.dispatch import Dispatcher, cannot_park
from drasi_workflows.runtime.outage import Outage
from drasi_workflows.runtime.redelivery import LIBRARY, Transport
from drasi_workflows.runtime.services import Services
from drasi_workflows.runtime.shared_frontier import SharedFrontier
from drasi_workflows.store.documents import Documents
from drasi_workflows.store.ledger import Ledger
from drasi_workflows.store.parked import ParkedList
from drasi_workflows.timing import Clock, Pacer, now_ms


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
        pacer = Pacer(config.max_starts_per_second)
        routes = {query.route for query in config.queries.values()}
        self.services = Services(
            queries=config.queries,
            callers={route: Caller(self._connection.engine(route), pacer) for route in routes},
            clock=clock,
            observers=observers,
            outage=Outage(self._probe),
        )
        self._apart: Documents | None = None
        """For calls that must not share a batch with the records'."""
        self._stores: list[Ledger | ParkedList | Documents] = []
        if config.state_store:
            self._open_store(config.state_store)
        self._dispatcher = Dispatcher(config, self.services)
        self._checked = False
        self._checking = asyncio.Lock()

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
        """Calls that are under way may finish, and their results are stored. No new ones begin."""
        self.services.is_closing = True
        await self.services.outage.close()
        await self._dispatcher.close()
        for store in self._stores:
            await store.close()
        await self._connection.close()

    async def check(self) -> None:
        """Asks Dapr now. Raises RetryLater if it is not reachable, or ConfigError."""
        services = self.services
        async with self._checking:
            services.refuse_if_closing()
            await self._connection.check(self.config)
            if services.ledger:
                await services.ledger.check_key_fields(self.config.queries.values())
                if not self._checked:
                    await asyncio.gather(*(frontier.load() for frontier in services.frontiers.values()))
            self._checked = True

    async def wait_for_dapr(self, seconds: float = inf) -> None:
        """Until Dapr has passed a check and no outage is known. Raises ConfigError, or Unavailable after `seconds`."""
        outage = self.services.outage
        while not self._checked or outage.error:
            self.services.refuse_if_closing()
            if not await outage.wait(seconds) and outage.error:
                raise Unavailable(str(outage.error))

    async def handle(
        self, body: bytes | str, *, traceparent: str | None = None, transport: Transport = LIBRARY
    ) -> None:
        """Returns when every change in the message is applied, skipped or parked. Only then acknowledge it.

        Raises RetryLater to hand the message back. `transport` says how long such a message can stay away.
        """
        intake = take_in(
            self.config, body if isinstance(body, bytes) else body.encode(errors="surrogatepass")
        )
        self.services.refuse_if_closing()
        if not self._checked:
            await self.wait_for_dapr(transport.holds_seconds)
        parent = telemetry.parent_of(intake.traceparent or traceparent)
        if failure := await self._dispatcher.handle(intake, transport, parent):
            # One error answers many messages. Each raises its own copy, or they would share a traceback.
            raise type(failure)(*failure.args)

    async def park(self, body: bytes, reason: str) -> None:
        """Parks a whole message, such as one that the transport has given up on."""
        await self.services.park(Reject(reason, body))
        if not self.config.state_store:
            raise cannot_park(reason)

    # For the operators' commands.

    @property
    def ledger(self) -> Ledger:
        return self.services.ledger or self._lacks_store()

    @property
    def parked(self) -> ParkedList:
        return self.services.parked or self._lacks_store()

    async def command(self, query: Query, key: str, edit: Callable[[Record], object]) -> list[Decision]:
        """Edits the record once it has no steps, and does the steps that result. `edit` may run twice."""
        return await self._dispatcher.command(query, key, edit)

    async def status(self, query: Query, instance: str) -> Status | None:
        """Of one of the query's workflow instances."""
        return await self.services.callers[query.route].status(instance)

    def _lacks_store(self) -> NoReturn:
        raise ConfigError(
            f"{self.config.source}: this needs a ledger. Set StateStoreName under spec.properties."
        )

    def _open_store(self, name: str) -> None:
        services, state = self.services, self._connection.state(name)
        # While keys queue for the engine, the store's calls can wait to fill up at no cost.
        documents = Documents(state, lambda: any(caller.is_saturated for caller in services.callers.values()))
        ledger = services.ledger = Ledger(self.config, documents)
        parked = services.parked = ParkedList(self.config.name, documents)
        apart = self._apart = Documents(state)
        self._stores = [ledger, parked, documents, apart]
        for id, query in self.config.queries.items():
            services.frontiers[id] = SharedFrontier(
                ledger.frontier_key(query), with_records=documents, apart=apart
            )

    async def _probe(self) -> None:
        await (self._apart.probe() if self._checked and self._apart else self.check())
