"""The reaction finds out what it has started: a kit workflow, a plain one, or none that the app knows."""

import asyncio
import json
import sys

import pytest

from drasi_workflows.operations.retry import retry
from tests.support.fakes import FakeConnection, FakeEngine
from tests.support.messages import document, history, packed, row
from tests.support.planned import Bench
from tests.support.stack import KIT_APP, RECORDING_APP, Stack
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(5)]


def bench_with(*, kit, start_seconds=0, **options):
    return Bench(document(**options), FakeConnection(engine=FakeEngine(kit=kit, start_seconds=start_seconds)))


@pytest.mark.parametrize(
    ("kit", "inbox", "raises", "ids_read"), [(True, None, 1, 4), (False, None, 4, 0), (True, False, 4, 0)]
)
@pytest.mark.parametrize("own_start", [True, False])
@in_virtual_time
async def test_events_take_the_way_that_suits_the_workflow_from_the_first_on(
    kit, inbox, raises, ids_read, own_start
):
    bench = bench_with(kit=kit, start_seconds=3, Inbox=inbox, **{} if own_start else {"AddedAction": None})
    if not own_start:
        await bench.engine.start("Follow", "test-1", json.dumps(V[0]).encode())
    await bench.deliver(*history(*V))
    assert bench.seen == [[0, 1, 2, 3, 4]]
    assert (bench.engine.calls["raise"], len(bench.engine.runs[0].received)) == (raises, ids_read)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"Inbox": True}, "Remove Inbox: true"),
        ({"UpdatedAction": "CancelWorkflow"}, "Use TerminateWorkflow or RaiseEvent"),
    ],
)
@in_virtual_time
async def test_what_a_plain_workflow_cannot_take_is_parked_with_a_remedy_that_works(options, remedy):
    bench = bench_with(kit=False, **options)
    await bench.deliver(*history(*V[:2]))
    (entry,) = await bench.parked()
    assert remedy in entry.reason and [each.outcome for each in bench.decisions] == ["start", "park"]
    assert await retry(Bench(document(), bench.connection).reaction, entry) == ("retried", None)
    assert bench.seen == [[0, 1]]


@in_virtual_time
async def test_a_return_after_a_cancel_that_a_plain_workflow_could_not_take_does_not_wait_for_ever():
    bench = bench_with(kit=False, DeletedAction="CancelWorkflow")
    await bench.deliver(*history(V[0], None, V[1]))
    assert bench.causes == ["no inbox", "old run not ended"]


@pytest.mark.parametrize(
    ("kit", "expected"),
    [
        (False, [{"status": 2, "start": 1}, {"status": 1, "raise": 1}]),
        (True, [{"status": 2, "start": 1}, {"status": 2, "raise": 1}]),
    ],
)
@in_virtual_time
async def test_each_step_takes_these_calls_and_no_more(kit, expected):
    bench, counted = bench_with(kit=kit), []
    for body in history(V[0], V[1], None, V[2]):
        await bench.deliver(body)
        counted.append(dict(bench.engine.calls))
        bench.engine.calls.clear()
    terminate, start_again = (
        {"status": 3, "pause": 1, "history": 1, "terminate": 1},
        {"status": 3, "history": 1, "start": 1},
    )
    assert counted == [*expected, terminate, start_again]


async def test_every_start_after_a_deploy_that_drops_the_workflows_name_is_parked(dapr, name):
    decisions = []
    with Stack(dapr, app=KIT_APP) as stack:
        async with stack.reaction(
            document(name, WorkflowName="Read"), observers=[decisions.append]
        ) as reaction:
            await reaction.handle(packed(1, None, row(0)))
            stack.app.kill()
            stack.sidecar.process.wait_until(lambda: not stack.sidecar.has_worker(), "the worker to leave")
            stack.app = dapr.workflow_app(
                stack.sidecar, (sys.executable, RECORDING_APP), {"RECORDING": str(stack.recording)}
            )
            body = packed(2, addedResults=[row(key) for key in range(1, 101)])
            async with asyncio.timeout(120):
                while any(await asyncio.gather(reaction.handle(body), return_exceptions=True)):
                    await asyncio.sleep(0.2)
            parked = [entry.reason async for entry in reaction.parked.entries()]
    assert parked == ['workflow not registered: the app has none named "Read"'] * 100
    assert [each.key for each in decisions if each.outcome == "start"] == ["0"]


@in_virtual_time
async def test_once_a_raise_has_shown_the_inbox_a_hot_key_fills_its_raises():
    bench = bench_with(kit=True)
    await bench.deliver(*history(*(row(1, v) for v in range(1000))))
    assert bench.seen == [list(range(1000))] and bench.engine.calls["raise"] <= 6
