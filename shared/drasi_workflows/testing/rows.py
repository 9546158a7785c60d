"""The real reaction inside a sandbox: its ledger in memory, and a queue that brings it Drasi's events."""

import asyncio
import itertools
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from drasi_workflows.config import Config, Route
from drasi_workflows.dapr import history
from drasi_workflows.dapr.api import OpenWork
from drasi_workflows.dapr.grpc_engine import GrpcEngine
from drasi_workflows.dapr.sdk import BlockingStub, messages
from drasi_workflows.dapr.state import Stored, Write
from drasi_workflows.decision import Observer
from drasi_workflows.errors import RetryLater
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import pause_seconds
from drasi_workflows.testing.sidecar import VirtualConnection
from drasi_workflows.testing.timeline import Timeline
from drasi_workflows.text import quoted, suggestion

# Long enough for a change that has nothing to wait for. One that has goes on as the clock is advanced.
_PATIENCE_SECONDS = 1


class Rows:
    def __init__(
        self, config: Config, *, connection: VirtualConnection, timeline: Timeline, observer: Observer
    ) -> None:
        self._timeline = timeline
        self._reaction = Reaction(config, _InMemory(connection), observers=[observer], clock=self._now_ms)
        self._sequences = Counter[str]()
        self._deliveries: set[asyncio.Task[None]] = set()

    async def change(self, query: str, before: Any, after: Any) -> None:
        queries = self._reaction.config.queries
        if query not in queries:
            raise ValueError(f"The reaction has no query {quoted(query)}.{suggestion(query, queries)}")
        self._sequences[query] += 1
        event = {
            "kind": "change",
            "queryId": query,
            "sequence": self._sequences[query],
            "sourceTimeMs": self._now_ms(),
            "addedResults": [after] if before is None else [],
            "updatedResults": [] if before is None or after is None else [{"before": before, "after": after}],
            "deletedResults": [before] if after is None else [],
        }
        delivery = asyncio.create_task(self._deliver(json.dumps(event)))
        self._deliveries.add(delivery)
        await asyncio.wait([delivery], timeout=_PATIENCE_SECONDS)
        for done in [each for each in self._deliveries if each.done()]:
            self._deliveries.remove(done)
            done.result()

    async def _deliver(self, body: str) -> None:
        for deliveries in itertools.count(1):
            try:
                await self._reaction.handle(body)
                return
            except RetryLater as error:
                await asyncio.sleep(pause_seconds(error, deliveries))

    def _now_ms(self) -> int:
        return int(self._timeline.now.timestamp() * 1000)


class _InMemory:
    """The reaction's `Connection`. Every route leads to the sandbox."""

    def __init__(self, connection: VirtualConnection) -> None:
        self._state = _Ledger()
        self._engine = _Engine(BlockingStub(connection.dapr), seconds=1)

    def state(self, name: str) -> "_Ledger":
        return self._state

    def engine(self, route: Route) -> "_Engine":
        return self._engine

    async def check(self, config: Config) -> None:
        """It serves any configuration."""

    async def close(self) -> None:
        """It holds nothing open."""


class _Engine(GrpcEngine):
    async def pause(self, instance: str) -> None:
        await self._change(
            "pause a workflow", self._stub.SuspendInstance, messages.SuspendRequest(instanceId=instance)
        )

    async def resume(self, instance: str) -> None:
        await self._change(
            "resume a workflow", self._stub.ResumeInstance, messages.ResumeRequest(instanceId=instance)
        )

    async def open_work(self, instance: str) -> OpenWork:
        return history.open_work(await self.history(instance))


class _Ledger:
    def __init__(self) -> None:
        self._stored: dict[str, Stored] = {}
        self._etags = map(str, itertools.count())

    async def read(self, keys: Sequence[str]) -> Mapping[str, Stored]:
        return {key: self._stored[key] for key in self._stored.keys() & keys}

    async def write(self, writes: Sequence[Write]) -> bool:
        current = [each for each in writes if each.etag == self._stored.get(each.key, Stored("", None)).etag]
        self._stored |= {each.key: Stored(each.text, next(self._etags)) for each in current}
        return len(current) == len(writes)

    async def delete(self, key: str) -> None:
        self._stored.pop(key, None)
