"""Plays one schedule: sends the script's messages, and lets replicas, the store and the engine fail on cue."""

import asyncio
import contextvars
import itertools
import random
import traceback
from collections import defaultdict
from typing import NamedTuple

from drasi_workflows.errors import DrasiWorkflowsError
from tests.simulation.broker import Broker
from tests.simulation.operators import Operator
from tests.simulation.replica import Replica, owned_task
from tests.simulation.script import Script
from tests.simulation.workflows import Workflows
from tests.support.fakes import FakeState

_DEADLINE_SECONDS = 4 * 3600
_MOST_MOMENTS = 2_000_000
_OUTAGES = {
    "store outage": ("store", [3] * 6 + [7] * 6 + [45] * 4 + [90] * 3 + [600]),
    "engine outage": ("engine", [3] * 15 + [45] * 14 + [600]),
    "dead app": ("other app", [60]),
    "downtime": ("queue", [40, 40, 40, 900]),
}
_HOUR_MS = 3_600_000


class Report(NamedTuple):
    seconds: float
    replica: Replica
    outcome: str
    cause: str


class World:
    def __init__(self, scenario, crash_at=None):
        self.scenario, self.crash_at = scenario, crash_at
        self.draw = random.Random(f"world {scenario.seed}")
        self.script = Script(scenario)
        self.state = FakeState()
        self.workflows = Workflows(scenario, self.note)
        self.story = []
        self.reports = defaultdict(list)
        """The observers' decisions, by query and key."""
        self.outages = {}
        self.upsets = []
        """When a replica stopped, or was left in doubt about a write."""
        self.moments = self.crashes = 0
        self.abortion = None
        """A kind of failure and its details, if the schedule could not be played to its end."""
        self._faults_are_on = False
        self._crashes_left = self.draw.choice([1, 1, 2, 4]) if crash_at is None else 0
        self._clock_errors_ms = defaultdict(int)
        self._names = (f"replica {number}" for number in itertools.count(1))
        self._tasks = []

    async def run(self):
        self._loop = asyncio.get_running_loop()
        self.now = self._loop.time
        self._loop.set_task_factory(owned_task)
        self._loop.set_exception_handler(self._note_stray_error)
        self.broker, self.operator = Broker(self), Operator(self)
        self.replicas = [self._new_replica(machine) for machine in range(self.scenario.replicas)]
        self._playing = asyncio.create_task(self._play())
        await asyncio.wait([self._playing], timeout=_DEADLINE_SECONDS)
        if not self._playing.done():
            self.abort("no progress", f"{self.broker.unacknowledged} messages are still on the queue")
        elif not self._playing.cancelled() and (error := self._playing.exception()):
            self.abort("a command raised an error", error)
        for replica in self.replicas:
            replica.cut_off()

    async def _play(self):
        script, faults = self.script, self.scenario.faults
        await self._send(script.opening(self.now()))
        await asyncio.sleep(1)
        self._faults_are_on = True
        await self._play_both_halves()
        if "reconcile" in faults:
            await asyncio.sleep(1)
            await self._send_again(await self.operator.reconcile())
        await asyncio.sleep(6)
        await self._send(script.last_changes(self.now()))
        if "replay" in faults:
            sent = [each for source in script.sources.values() for each in source.messages if not each.lost]
            await self._send_again([each for each in sent if each.changes or each.remark])
        self._faults_are_on = False
        await asyncio.gather(asyncio.sleep(1), *self._tasks)
        await self.operator.list_parked()
        if "parked retry" in faults:
            await self.operator.retry_all_twice()
        await asyncio.gather(*(replica.spawn(replica.reaction.close()) for replica in self.replicas))

    async def _play_both_halves(self):
        script, forgets = self.script, "forget" in self.scenario.faults
        messages = script.first_half(self.now())
        if script.waits_midway:
            await self._send(messages)
            messages = []
            if forgets:
                await self.operator.forget()
        messages += script.second_half(self.now())
        times = [message.seconds for message in messages] or [self.now()]
        self._plan_faults(lambda: max(self.now(), self.draw.choice(times) + self.draw.uniform(-0.1, 0.1)))
        if forgets and not script.waits_midway:
            self.spawn(self._after(self.draw.choice(times), self.operator.forget))
        await self._send(messages)
        await asyncio.sleep(max([0, *(end - self.now() for _, end in self.outages.values())]))
        await asyncio.gather(*self._tasks)

    def _plan_faults(self, some_time):
        draw, faults = self.draw, self.scenario.faults
        for fault, (part, lengths) in _OUTAGES.items():
            if fault in faults:
                start = some_time()
                end = start + draw.choice(lengths)
                self.outages[part] = start, end
                self.at(start, self.note, "DOWN:", part)
                self.at(end, self.note, "UP:", part)
                self.at(end + 0.001, self.broker.deliver)
        if faults & {"busy workflow", "full records"}:
            start = self.now() if "full records" in faults else some_time()
            self.spawn(self._after(start, self._keep_a_workflow_busy))
        if "redeploys" in faults:
            self.spawn(self._after(some_time(), self._redeploy))
        if "skewed clocks" in faults:
            error_ms = draw.choice([-2000, 2000, 25_000, -25_000, _HOUR_MS, -_HOUR_MS])
            self.at(draw.choice([self.now(), some_time()]), self._step_a_clock, error_ms)

    async def _send(self, messages):
        for message in messages:
            self.broker.send(message)
        await self.broker.is_empty.wait()
        await asyncio.sleep(max([0, *(message.seconds - self.now() for message in messages)]))

    async def _send_again(self, messages):
        for index, message in enumerate(messages):
            self.broker.send_copy(message, self.now() + 0.002 * index)
        await self.broker.is_empty.wait()

    async def _after(self, seconds, act):
        await asyncio.sleep(seconds - self.now())
        await act()

    async def _keep_a_workflow_busy(self):
        self.workflows.busy_as = self.draw.choice(["paused", "full"])
        self.note("the workflows of a are", self.workflows.busy_as)
        await asyncio.sleep(self.draw.choice([8, 40]))
        self.workflows.busy_as = None
        self.note("the workflows of a go on")

    async def _redeploy(self):
        """As on SIGTERM: the handlers are cancelled, and the reaction is closed before the process ends."""
        replica = self.draw.choice(self.replicas)
        self.note_upset(replica, "is STOPPED")
        replica.stopping = True
        self.broker.take_back_from(replica)
        await replica.spawn(replica.reaction.close())
        self._replace(replica)

    def _step_a_clock(self, error_ms):
        self._clock_errors_ms[0] = error_ms
        self.note("the first machine's clock steps by", error_ms, "ms")

    def pass_a_moment(self, replica):
        if not self._faults_are_on or replica.stopping:
            return
        self.moments += 1
        if self.moments > _MOST_MOMENTS:
            self.abort("no progress", "the replicas call the store or the engine without end")
            replica.cut_off()
        elif self.moments == self.crash_at or (self._crashes_left and self.happens("crashes", 0.01)):
            self.crashes += 1
            self._crashes_left = max(0, self._crashes_left - 1)
            self.note_upset(replica, "CRASHES")
            self.broker.take_back_from(replica)
            self._replace(replica)

    def _replace(self, replica):
        replica.cut_off()
        self.replicas[replica.machine] = self._new_replica(replica.machine)
        self.at(self.now(), self.broker.deliver)

    def _new_replica(self, machine):
        return Replica(self, next(self._names), machine=machine)

    def happens(self, fault, likelihood):
        return self._faults_are_on and fault in self.scenario.faults and self.draw.random() < likelihood

    def is_down(self, part):
        return part in self.outages and self.outages[part][0] <= self.now() < self.outages[part][1]

    def clock_error_ms(self, machine):
        return self._clock_errors_ms[machine]

    def at(self, seconds, function, *arguments):
        self._loop.call_at(seconds, function, *arguments)

    def spawn(self, coroutine):
        """The task belongs to no replica, and so outlives the one that asks for it."""
        self._tasks.append(asyncio.create_task(coroutine, context=contextvars.Context()))

    def abort(self, kind, details):
        if isinstance(details, BaseException):
            details = "".join(traceback.format_exception(details))
        self.abortion = self.abortion or (kind, details)
        self._playing.cancel()

    def note(self, *words):
        self.story.append((self.now(), words))

    def note_upset(self, replica, what):
        self.upsets.append(self.now())
        self.note(replica, what)

    def note_decision(self, replica, decision):
        self.reports[decision.query, decision.key].append(
            Report(self.now(), replica, decision.outcome, decision.cause)
        )
        self.note(
            replica, "reports", decision.outcome, "for", decision.query, decision.key, decision.reason or ""
        )

    def _note_stray_error(self, loop, context):
        """An answer that nobody waits for any more is no fault. Any other error in a task or a timer is."""
        error = context.get("exception")
        if isinstance(error, Exception) and not isinstance(error, DrasiWorkflowsError):
            self.abort("a background task raised an error", error)
