"""One process with a real `Reaction` in it, and the faults between it and the shared store and engine."""

import asyncio
import contextvars
from contextlib import suppress

from drasi_workflows.errors import DrasiWorkflowsError, Unavailable, Unclear
from drasi_workflows.runtime.reaction import Reaction
from tests.simulation.configurations import OTHER_APP
from tests.simulation.workflows import Call
from tests.support import virtual_time
from tests.support.fakes import WithoutHistory

_OWNER = contextvars.ContextVar("the replica that a task belongs to", default=None)


def owned_task(loop, coroutine, context=None, **options):
    """A task factory. It lets a replica's death end every task that the replica began."""
    task = asyncio.Task(coroutine, loop=loop, context=context, **options)
    if owner := (_OWNER.get() if context is None else context.get(_OWNER)):
        owner.tasks[task] = None
        task.add_done_callback(owner.tasks.pop)
    return task


class Replica:
    """It is its reaction's `Connection` and `State`."""

    def __init__(self, world, name, *, machine=None):
        """Without a `machine`, it is an operator's command, which only an outage disturbs."""
        self.world, self.name, self.machine = world, name, machine
        self.died = None
        self.stopping = False
        self.tasks = {}
        self._context = contextvars.Context()
        self._context.run(_OWNER.set, self)
        self.reaction = self._context.run(
            Reaction, world.scenario.config, self, observers=[self._observe], clock=self._clock
        )

    def __str__(self):
        return self.name

    def spawn(self, coroutine):
        return asyncio.create_task(coroutine, context=self._context.copy())

    def cut_off(self):
        self.died = self.world.now()
        for task in list(self.tasks):
            task.cancel()

    def state(self, name):
        return self

    def engine(self, route):
        other = self.world.scenario.config.queries.get(OTHER_APP)
        engine = _Engine(self, "other app" if other and route == other.route else "engine")
        return engine if route.has_history else WithoutHistory(engine)

    async def check(self, config):
        pass

    async def close(self):
        pass

    async def read(self, keys):
        return await self.io("store", self.world.state.read, keys)

    async def delete(self, key):
        await self.io("store", self.world.state.delete, key)

    async def write(self, writes):
        try:
            return await self.io("store", self._write, writes)
        except Unavailable:
            return False

    async def _write(self, writes):
        if not self.suffers("unclear replies", 0.07):
            return await self.world.state.write(writes)
        self.world.note_upset(self, "gets no clear reply to a write")
        await self.world.state.write([each for each in writes if self.world.draw.random() < 0.6])
        return False

    def suffers(self, fault, likelihood):
        return self.machine is not None and self.world.happens(fault, likelihood)

    async def io(self, part, operation, *arguments):
        self.pass_a_moment()
        await asyncio.sleep(self.world.draw.uniform(0.0005, 0.006))
        self._stop_if_dead()
        if self.world.is_down(part):
            raise Unavailable(f"The {part} is down.")
        result = await operation(*arguments)
        self.pass_a_moment()
        await asyncio.sleep(0.0005)
        return result

    def pass_a_moment(self):
        """A replica can die before and after each I/O."""
        if self.died is None and self.machine is not None:
            self.world.pass_a_moment(self)
        self._stop_if_dead()

    def _stop_if_dead(self):
        if self.died is not None:
            raise asyncio.CancelledError

    def _clock(self):
        return virtual_time.clock() + self.world.clock_error_ms(self.machine)

    def _observe(self, decision):
        if self.died is None:
            self.world.note_decision(self, decision)


class _Engine:
    def __init__(self, replica, app):
        self._replica, self._world, self._app = replica, replica.world, app

    async def status(self, instance):
        return await self._replica.io(self._app, self._world.workflows.status, instance)

    async def start(self, workflow, instance, payload):
        await self._call("start", instance, (workflow, instance, payload))

    async def raise_event(self, instance, event, payload):
        await self._call("raise_event", instance, (instance, event, payload))

    async def terminate(self, instance, output):
        await self._call("terminate", instance, (instance, output))

    async def pause(self, instance):
        await self._call("pause", instance, (instance,))

    async def resume(self, instance):
        await self._call("resume", instance, (instance,))

    async def open_work(self, instance):
        return await self._replica.io(self._app, self._world.workflows.open_work, instance)

    async def _call(self, method, instance, arguments):
        world, replica = self._world, self._replica
        replica.pass_a_moment()
        call = Call(replica, world.now(), unclear=replica.suffers("unclear replies", 0.12))
        world.note(replica, "calls", method, instance, "and will get no reply" if call.unclear else "")
        if not call.unclear:
            await replica.io(self._app, world.workflows.take, call, method, arguments)
            return
        if world.draw.random() < 0.6 and not world.is_down(self._app):
            world.spawn(self._land_later(call, method, arguments))
        await asyncio.sleep(world.draw.choice([0.01, 10]))
        raise Unclear("The call got no reply.")

    async def _land_later(self, call, method, arguments):
        await asyncio.sleep(self._world.draw.choice([0, 3, 9]))
        with suppress(DrasiWorkflowsError):
            await self._world.workflows.take(call, method, arguments)
