"""Runs messages through `plan`, or through a real `Reaction` on fakes in virtual time."""

import asyncio
import json

import msgspec

from drasi_workflows.config import load_text
from drasi_workflows.errors import RetryLater
from drasi_workflows.planning import plan
from drasi_workflows.runtime.reaction import Reaction
from tests.support import virtual_time
from tests.support.fakes import FakeConnection
from tests.support.messages import packed

FIRST = 41


def planned(document, *bodies):
    config = load_text(document if isinstance(document, str) else json.dumps(document))
    return [json.loads(msgspec.json.encode(decision)) for decision in plan(config, bodies)]


def outcomes(document, *bodies):
    """Each step as its outcome and payload, or as its outcome and cause."""
    return [
        (step["outcome"], step["reason"].partition(":")[0] if step["reason"] else step["payload"])
        for step in planned(document, *bodies)
    ]


class Bench:
    """One reaction on fakes. Use it inside `virtual_time.run`."""

    def __init__(self, document, connection=None, *, clock=virtual_time.clock):
        self.connection = connection or FakeConnection()
        self.engine, self.state = self.connection.fake_engine, self.connection.fake_state
        self.decisions = []
        config = load_text(json.dumps(document))
        if self.engine.kit is None:
            self.engine.kit = any(query.inbox for query in config.queries.values())
        self.reaction = Reaction(config, self.connection, observers=[self.decisions.append], clock=clock)
        self.query = next(iter(config.queries.values()))

    async def deliver(self, *bodies, **options):
        """All at once, each until it is acknowledged. Returns the seconds that took."""

        async def until_acknowledged(body):
            while True:
                try:
                    return await self.reaction.handle(body, **options)
                except RetryLater:
                    await asyncio.sleep(1)

        began = asyncio.get_running_loop().time()
        async with asyncio.timeout(3600):
            await asyncio.gather(*map(until_acknowledged, bodies))
        return asyncio.get_running_loop().time() - began

    async def one_by_one(self, *bodies, **options):
        return sum([await self.deliver(body, **options) for body in bodies])

    async def warm_up(self):
        """Shows a dense stream, whose next number is FIRST."""
        await self.deliver(*(packed(number) for number in range(1, FIRST)))

    async def parked(self):
        return [entry async for entry in self.reaction.parked.entries()]

    @property
    def seen(self):
        """The versions that each run saw."""
        return [[value["v"] for value in run.seen] for run in self.engine.runs]

    @property
    def causes(self):
        return [decision.cause for decision in self.decisions if decision.reason]
