"""What the usual loads cost, in counts that no machine's speed changes."""

import asyncio
import gc
import json

from drasi_workflows.config import load_text
from drasi_workflows.errors import Unavailable
from drasi_workflows.planning import plan
from drasi_workflows.runtime.executor import Executor
from tests.support.fakes import FakeConnection, FakeState
from tests.support.messages import document, history, row
from tests.support.planned import Bench
from tests.support.virtual_time import in_virtual_time

HOT_ROWS = [row(1, version, note="x" * 400) for version in range(200)]


class MeasuringState(FakeState):
    longest = 0

    def write_one(self, key, text, etag):
        self.longest = max(self.longest, len(text))
        return super().write_one(key, text, etag)


@in_virtual_time
async def test_a_hot_keys_backlog_is_not_written_again_with_each_raise():
    bench, bodies = Bench(document(), FakeConnection(MeasuringState())), history(*HOT_ROWS)
    await bench.deliver(*bodies)
    assert bench.seen == [list(range(len(HOT_ROWS)))]
    assert bench.state.longest < sum(map(len, bodies)) / 3


@in_virtual_time
async def test_a_backlog_that_is_handed_back_stays_whole_in_its_record():
    bench, (add, *updates) = Bench(document()), history(*HOT_ROWS)
    await bench.deliver(add)
    status = bench.engine.status

    async def down(_):
        raise Unavailable("down")

    bench.engine.status = down
    await asyncio.gather(*map(bench.reaction.handle, updates), return_exceptions=True)
    bench.engine.status = status
    await bench.deliver(updates[-1])
    assert bench.seen == [list(range(len(HOT_ROWS)))]


def test_a_plan_frees_each_key_without_the_cycle_collector():
    bodies = [body for key in range(50) for body in history(row(key), row(key, 1), first=1 + 2 * key)]
    gc.collect()
    gc.disable()
    try:
        assert len(list(plan(load_text(json.dumps(document())), bodies))) == len(bodies)
        assert not any(isinstance(each, Executor) for each in gc.get_objects())
    finally:
        gc.enable()
