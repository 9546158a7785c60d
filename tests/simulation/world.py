"""A queue, replicas of the real `Reaction`, and a store and an engine that fail on cue."""

import asyncio
import random
from collections import defaultdict, deque

from drasi_workflows.errors import RetryLater, Unavailable, Unclear
from drasi_workflows.runtime.reaction import Reaction
from tests.support.fakes import FakeConnection, FakeEngine, FakeState
from tests.support.virtual_time import clock

DEADLINE_SECONDS = 6 * 3600
_VISIBILITY_SECONDS = 5


class Replica(FakeConnection):
    """Stands between one process and the shared store and engine."""

    def __init__(self, world):
        super().__init__(self, self)
        self.world = world
        self.dead = False
        self.messages = {}
        self.reaction = Reaction(world.scenario.config, self, observers=[world.decisions.append], clock=clock)

    async def read(self, keys):
        return await self._io("store", lambda: self.world.state.read(keys))

    async def write(self, writes):
        world = self.world

        async def write():
            some = [each for each in writes if not world.happens("unclear replies", 0.03)]
            written = [each for each in some if world.state.write_one(*each)]
            world.note_stored(written)
            return len(written) == len(writes) and not world.happens("unclear replies", 0.05)

        try:
            return await self._io("store", write)
        except Unavailable:
            return False

    async def status(self, instance):
        return await self._io("engine", lambda: self.world.engine.status(instance))

    async def start(self, *arguments):
        await self._call(lambda: self.world.engine.start(*arguments))

    async def raise_event(self, *arguments):
        await self._call(lambda: self.world.engine.raise_event(*arguments))

    async def terminate(self, *arguments):
        await self._call(lambda: self.world.engine.terminate(*arguments))

    async def _call(self, call):
        world = self.world
        if not world.happens("unclear replies", 0.15):
            return await self._io("engine", call)
        world.excuses += 1

        async def land():
            await asyncio.sleep(world.draw.choice([0, 3, 9]))
            await asyncio.gather(call(), return_exceptions=True)

        if world.draw.random() < 0.6:
            world.spawn(land())
        await asyncio.sleep(world.draw.choice([0.01, 10]))
        raise Unclear("no reply")

    async def _io(self, part, call):
        world = self.world
        await self._maybe_crash()
        await asyncio.sleep(world.draw.uniform(0.0005, 0.006))
        if self.dead:
            await asyncio.Future()
        if world.is_down(part):
            raise Unavailable(f"the {part} is down")
        result = await call()
        await self._maybe_crash()
        await asyncio.sleep(0.0005)
        return result

    async def _maybe_crash(self):
        world = self.world
        if not self.dead:
            world.moments += 1
            if world.moments == world.crash_at or (world.crashes < 4 and world.happens("crashes", 0.01)):
                world.crash(self)
        if self.dead:
            await asyncio.Future()


class World:
    def __init__(self, scenario, crash_at=None):
        self.scenario, self.crash_at = scenario, crash_at
        self.draw = random.Random(scenario.seed + 1)
        self.state = FakeState()
        slow_cancel = self.draw.choice([0.1, 8]) if scenario.cancels_slowly else 0
        self.engine = FakeEngine(self.draw.choice([0, 0.05]), slow_cancel)
        self.decisions = []
        self.deliveries = defaultdict(list)
        self.stored_at = {}
        self.moments = self.crashes = self.excuses = 0
        self.unacknowledged = 0
        self._unstored = {id for sent in scenario.sent for id in sent.ids}
        self._visible = deque()
        self._tasks = set()
        self._down = {part: self._spell("outages", [3, 45, 600]) for part in ("store", "engine")}
        self._down["replicas"] = self._spell("downtime", [40, 900])
        self.excuses += 3 * ("outages" in scenario.faults)

    async def run(self):
        self._loop = asyncio.get_running_loop()
        self._finished = self._loop.create_future()
        self._replicas = [Replica(self) for _ in range(self.scenario.replicas)]
        for sent in self.scenario.sent:
            for message in zip(sent.ids, sent.bodies, strict=True) if not sent.lost else ():
                for seconds in self._arrivals(sent):
                    self.unacknowledged += 1
                    self._loop.call_at(seconds, self._enqueue, message)
        self._loop.call_at(self._down["replicas"][1] + 0.001, self._deliver)
        await asyncio.wait([self._finished], timeout=DEADLINE_SECONDS)
        if self._finished.done():
            self._finished.result()
        await asyncio.sleep(30)

    def happens(self, fault, likelihood):
        return fault in self.scenario.faults and self.draw.random() < likelihood

    def is_down(self, part):
        return self._down[part][0] <= self._loop.time() < self._down[part][1]

    def spawn(self, coroutine):
        self._tasks.add(asyncio.create_task(coroutine))

    def note_stored(self, writes):
        for write in writes:
            for id in [id for id in self._unstored if id in write.text]:
                self._unstored.remove(id)
                self.stored_at[id] = self._loop.time()

    def crash(self, replica):
        replica.dead = True
        self.crashes += 1
        self.excuses += 3
        lease = self.draw.choice([20, 20, 600])
        for message in replica.messages.values():
            self._loop.call_later(lease, self._enqueue, message)
        self._replicas[self._replicas.index(replica)] = Replica(self)
        self._loop.call_soon(self._deliver)

    def _spell(self, fault, lengths):
        if not self.happens(fault, 0.8):
            return 0, 0
        start = self.draw.choice(self.scenario.sent).seconds + self.draw.uniform(-0.1, 0.3)
        return start, start + self.draw.choice(lengths)

    def _arrivals(self, sent):
        scenario, draw = self.scenario, self.draw
        first = sent.seconds + (
            draw.uniform(0, draw.choice([0.1, 0.1, 3, 20])) if "reordering" in scenario.faults else 0
        )
        if sent.seconds < scenario.last_changes_from:
            # In a backlog, a key's messages lie far apart in a queue that takes minutes to go round.
            first = draw.uniform(400, 401) if "backlog" in scenario.faults else first
            first += 600 * self.happens("long delays", 0.15)
        yield first
        if self.happens("duplicates", 0.6):
            yield first + draw.choice([0, 0.01, 0.3, 7, 100])
        if "replay" in scenario.faults:
            yield scenario.sent[-1].seconds + 2000 + sent.seconds / 1000

    def _enqueue(self, message):
        self._visible.append(message)
        self._deliver()

    def _deliver(self):
        while self._visible and not self.is_down("replicas"):
            free = [replica for replica in self._replicas if len(replica.messages) < self.scenario.in_flight]
            if not free:
                return
            replica, receipt = self.draw.choice(free), object()
            replica.messages[receipt] = self._visible.popleft()
            self.spawn(self._handle(replica, receipt))

    async def _handle(self, replica, receipt):
        message = id, body = replica.messages[receipt]
        self.deliveries[id].append(self._loop.time())
        try:
            await replica.reaction.handle(body)
            handed_back = False
        except RetryLater:
            handed_back = True
        except Exception as error:
            self._finished.set_exception(error)
            return
        if "backlog" in self.scenario.faults and not replica.dead:
            # The other keys' messages that lie between this one and the next.
            await asyncio.sleep(self.draw.uniform(0, 25))
        if replica.dead:
            return
        del replica.messages[receipt]
        if handed_back:
            self._loop.call_later(_VISIBILITY_SECONDS, self._enqueue, message)
        else:
            self.unacknowledged -= 1
            if not self.unacknowledged:
                self._finished.set_result(None)
        self._deliver()
