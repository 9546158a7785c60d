import asyncio
import json

import pytest

from drasi_workflows import ConfigError, RetryLater
from drasi_workflows.errors import CannotPark, Unclear
from drasi_workflows.operations.explain import explain
from drasi_workflows.runtime.caller import CALLS_AT_ONCE
from tests.support.fakes import CountingState, FakeConnection, FakeEngine
from tests.support.messages import EPOCH_MS, document, history, packed, row
from tests.support.planned import Bench, planned
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(5)]
RAISE = {"Action": "RaiseEvent", "EventName": "Changed"}
STARTS_ONLY = {"properties": {"StateStoreName": None}, "UpdatedAction": None, "DeletedAction": None}


def calls(steps):
    return [(step["outcome"], step["workflow"]) for step in steps if step["outcome"] != "skip"]


def test_a_restart_is_a_terminate_and_a_start():
    for strategy, ids in (("ResultKey", 1), ("Random", 2)):
        steps = planned(
            document(UpdatedAction="RestartWorkflow", InstanceIdStrategy=strategy), *history(*V[:2])
        )
        assert [step["outcome"] for step in steps] == ["start", "terminate", "start"]
        assert steps[0]["instanceId"] == steps[1]["instanceId"]
        assert len({step["instanceId"] for step in steps}) == ids


def test_an_action_reaches_the_workflow_that_it_names_or_else_the_querys():
    audit = {"WorkflowName": "Audit"}
    options = {
        "AddedAction": ["StartWorkflow", {"Action": "StartWorkflow"} | audit],
        "UpdatedAction": [RAISE | audit, RAISE],
    }
    steps = planned(document(InstanceIdStrategy="Random", **options), *history(*V[:2]))
    assert calls(steps) == [("start", "Follow"), ("start", "Audit"), ("raise", "Audit"), ("raise", "Follow")]
    assert [step["instanceId"] for step in steps[2:]] == [steps[1]["instanceId"], steps[0]["instanceId"]]


def test_where_when_chose_the_workflow_later_changes_follow_that_choice():
    starts = [
        {"Action": "StartWorkflow", "When": "v < `2`"},
        {"Action": "StartWorkflow", "When": "v >= `2`", "WorkflowName": "Audit"},
    ]
    steps = planned(
        document(InstanceIdStrategy="Random", AddedAction=starts), *history(V[0], None, V[2], V[3])
    )
    assert calls(steps) == [
        ("start", "Follow"),
        ("terminate", "Follow"),
        ("start", "Audit"),
        ("raise", "Audit"),
    ]


@in_virtual_time
async def test_renaming_the_workflow_or_its_prefix_loses_no_running_instance():
    add, update = history(*V[:2])
    first = Bench(document())
    await first.deliver(add)
    await Bench(document(WorkflowName="Audit", InstanceIdPrefix="new-"), first.connection).deliver(update)
    assert first.seen == [[0, 1]]


@in_virtual_time
async def test_result_key_reaches_an_instance_that_the_users_app_started():
    bench = Bench(document(AddedAction=RAISE, WorkflowName=None))
    await bench.engine.start("Follow", "test-1", b'{"v": "own"}')
    await bench.deliver(*history(*V[:2]), packed(3, None, row(2)))
    assert (bench.seen, bench.causes) == ([["own", 0, 1]], ["no instance"])


@in_virtual_time
async def test_after_a_cancel_a_new_start_waits_for_the_compensation():
    bench = Bench(
        document(DeletedAction="CancelWorkflow"),
        FakeConnection(engine=FakeEngine(cancel_seconds=60, kit=True)),
    )
    assert await bench.deliver(*history(V[0], None, V[1])) >= 60
    assert [(run.ended_by, run.state) for run in bench.engine.runs] == [
        ("cancel", "COMPLETED"),
        (None, "RUNNING"),
    ]


@in_virtual_time
async def test_changes_before_ignore_before_are_recorded_without_acting():
    bench = Bench(document(IgnoreBefore="2026-09-21T14:13:21Z", UpdatedAction=RAISE | {"IfMissing": "Start"}))
    await bench.deliver(*history(*V[:2]), packed(3, V[1], V[2], time_ms=EPOCH_MS + 2000))
    assert (bench.seen, bench.causes) == ([[2, 2]], ["ignored", "ignored"])


@in_virtual_time
async def test_max_starts_per_second_paces_a_bootstrap():
    bench = Bench(document(properties={"MaxStartsPerSecond": 10}))
    seconds = await bench.deliver(*(packed(n, None, row(n)) for n in range(1, 301)))
    assert len(bench.engine.runs) == 300 and 29.8 <= seconds < 40


@in_virtual_time
async def test_a_changed_key_field_is_refused_until_a_new_generation_is_named():
    misspelt = Bench(document(KeyField="typo"))
    await misspelt.deliver(packed(1, None, V[0]))
    await Bench(document(), misspelt.connection).deliver(packed(1, None, V[0]))
    with pytest.raises(
        ConfigError, match=r"keyed by id, not id, v\. Change it back, or set LedgerGeneration: 2"
    ):
        await Bench(document(KeyField=["id", "v"]), misspelt.connection).deliver(packed(2, None, V[1]))
    await Bench(document(KeyField=["id", "v"], LedgerGeneration=2), misspelt.connection).deliver(
        packed(2, None, V[1])
    )
    assert misspelt.seen == [[0], [1]]


@in_virtual_time
async def test_without_a_store_starts_are_made_once_and_bad_rows_stay_on_the_queue():
    bench = Bench(document(WorkflowName="Once", InstanceIdStrategy="Random", **STARTS_ONLY))
    body = packed(1, addedResults=[V[0], row(None)])
    for _ in range(2):
        failures = await asyncio.gather(*map(bench.reaction.handle, [body] * 3), return_exceptions=True)
        assert {type(failure) for failure in failures} == {CannotPark}
    assert bench.seen == [[0]]


@in_virtual_time
async def test_a_duplicate_costs_one_read_and_nothing_else():
    bench, bodies = Bench(document(), FakeConnection(CountingState())), history(*V)
    await bench.deliver(*bodies)
    bench.state.reads = bench.state.writes = 0
    bench.engine.calls.clear()
    await bench.deliver(bodies[2])
    assert (bench.state.reads, bench.state.writes, bench.engine.calls.total()) == (1, 0, 0)


@in_virtual_time
async def test_a_burst_with_the_inbox_takes_one_raise_and_keys_share_their_store_calls():
    bench = Bench(document(Inbox=True), FakeConnection(CountingState()))
    raises, raise_event = [], bench.engine.raise_event
    bench.engine.raise_event = lambda *call: raises.append(json.loads(call[2])) or raise_event(*call)
    await bench.deliver(
        *(b for key in range(100) for b in history(*(row(key, v) for v in range(10)), first=1 + 10 * key))
    )
    assert [len(envelopes) for envelopes in raises] == [9] * 100
    assert raises[0][0]["meta"] == {"query": "orders", "key": "0", "op": "updated", "sequence": 2}
    assert bench.state.reads + bench.state.writes < 100


@in_virtual_time
async def test_an_outage_hands_back_and_parks_nothing():
    bench = Bench(document(), FakeConnection(CountingState()))
    await bench.deliver(packed(1, None, V[0]))
    bench.state.down = True
    for body in (packed(2, V[0], V[1]), b"no event"):
        with pytest.raises(RetryLater):
            await bench.reaction.handle(body)
    bench.state.down = False
    assert await bench.parked() == []


@in_virtual_time
async def test_a_record_from_a_later_release_is_left_alone_and_stops_only_its_key():
    bench = Bench(document())
    await bench.deliver(packed(1, None, V[0]))
    (key,) = (key for key in bench.state.stored if "record" in key)
    later = bench.state.stored[key] = bench.state.stored[key]._replace(text='{"v":99,"key":"1"}')
    with pytest.raises(RetryLater, match="A later release wrote"):
        await bench.reaction.handle(
            packed(2, updatedResults=[{"before": V[0], "after": V[1]}], addedResults=[row(2)])
        )
    assert (bench.state.stored[key], bench.seen) == (later, [[0], [0]])


@in_virtual_time
async def test_a_row_whose_delete_ended_an_instance_from_before_the_ledger_starts_again_when_it_returns():
    bench = Bench(document())
    await bench.engine.start("Follow", "test-1", b'{"v": 0}')
    await bench.deliver(packed(10, V[0], None), packed(12, None, V[1]))
    assert bench.seen == [[0], [1]]


@in_virtual_time
async def test_an_engine_that_takes_events_without_answering_is_tried_one_call_at_a_time():
    bench = Bench(document())
    await bench.deliver(packed(1, addedResults=[row(key) for key in range(200)]))
    raise_event = bench.engine.raise_event

    async def without_answering(*call):
        await raise_event(*call)
        if asyncio.get_running_loop().time() < 60:
            await asyncio.sleep(10)
            raise Unclear("no answer")

    bench.engine.raise_event = without_answering
    await bench.deliver(*(packed(2 + key, row(key), row(key, 1)) for key in range(200)))
    assert {seen[-1] for seen in bench.seen} == {1}
    assert sum(len(seen) - 2 for seen in bench.seen) <= CALLS_AT_ONCE + 2 * 6


@in_virtual_time
async def test_a_failing_observer_stops_nothing_and_copies_in_flight_are_noted_for_explain():
    bench = Bench(document())
    bench.reaction.services.observers.insert(0, lambda decision: 1 / 0)
    await bench.deliver(*history(*V[:2]), history(*V[:2])[1])
    explained = await explain(bench.reaction, bench.query, "1")
    assert [each["reason"] or each["outcome"] for each in explained["decisions"]] == [
        "start",
        "raise",
        "duplicate",
    ]
