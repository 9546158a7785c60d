"""One query starts an instance, and another raises on it, cancels it or terminates it."""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress

import pytest

from drasi_workflows import RetryLater
from drasi_workflows.core import commands
from drasi_workflows.core.record import Snapshot
from drasi_workflows.errors import Unavailable, Unusable
from drasi_workflows.operations.retry import retry
from drasi_workflows.runtime import redelivery
from tests.support.fakes import FakeConnection, FakeEngine
from tests.support.messages import EPOCH_MS, document, history, packed, row
from tests.support.planned import Bench, planned
from tests.support.stack import cli, json_lines
from tests.support.virtual_time import in_virtual_time
from tests.test_docs import block

V = [row(1, version) for version in range(5)]
RAISE = {"Action": "RaiseEvent", "EventName": "Changed"}
BINDING = {"WorkflowBinding": "owner"}


def two_queries(name="test", properties=None, orders=None, **payments):
    written = document(name, properties, **orders or {})
    ids = {"KeyField": "id", "InstanceIdStrategy": "ResultKey", "InstanceIdPrefix": f"{name}-"}
    written["spec"]["queries"]["payments"] = ids | {"AddedAction": RAISE, "UpdatedAction": RAISE} | payments
    return written


def payment(at_ms, key=1, number=1):
    """The orders' messages are 10 ms apart, from 10 on."""
    return packed(number, None, row(key, "paid"), query="payments", time_ms=EPOCH_MS + at_ms)


def kit_bench(written):
    return Bench(written, FakeConnection(engine=FakeEngine(kit=True, start_seconds=0.05)))


async def later(seconds, delivery):
    await asyncio.sleep(seconds)
    return await delivery


def calls(decisions):
    return Counter((each["query"], each["outcome"], each["instanceId"]) for each in decisions)


def calls_of(bench):
    return Counter((each.query, each.outcome, each.instance_id) for each in bench.decisions)


@pytest.mark.parametrize(
    ("action", "seen", "ended_by"),
    [(RAISE, [0, "paid"], None), ("CancelWorkflow", [0], "cancel"), ("TerminateWorkflow", [0], "terminate")],
)
@pytest.mark.parametrize(("at_ms", "start_comes_after"), [(11, 0), (9, 0), (11, 20), (9, 20)])
@in_virtual_time
async def test_it_reaches_the_instance_in_either_order_and_on_another_replica(
    action, seen, ended_by, at_ms, start_comes_after
):
    written, (add,) = two_queries(AddedAction=action), history(V[0])
    one = kit_bench(written)
    other = Bench(written, one.connection)
    await asyncio.gather(one.deliver(payment(at_ms)), later(start_comes_after, other.deliver(add)))
    assert (one.seen, one.engine.runs[0].ended_by) == ([seen], ended_by)
    assert calls_of(one) + calls_of(other) == calls(planned(written, payment(at_ms), add))


@pytest.mark.parametrize(
    ("options", "transport", "seconds"),
    [
        ({}, redelivery.LIBRARY, 30),
        ({}, redelivery.FUNCTIONS_TOPIC, 85),
        ({}, redelivery.ENDED_FILES, 4),
        ({"WaitForStart": "2m"}, redelivery.LIBRARY, 120),
        ({"WaitForStart": 0}, redelivery.LIBRARY, 0),
    ],
)
@in_virtual_time
async def test_with_no_start_all_of_a_rows_changes_wait_once_and_other_rows_not_at_all(
    options, transport, seconds
):
    bench = Bench(two_queries(**options))
    await bench.deliver(packed(1, None, row(2)))
    lonely = history(*(row(1, v) for v in range(40)), query="payments", first=2)
    waited, beside = await asyncio.gather(
        bench.deliver(*lonely, transport=transport), bench.deliver(payment(0, key=2), transport=transport)
    )
    assert seconds <= waited < seconds + 6 and beside < 1
    assert (bench.seen, bench.causes) == ([[0, "paid"]], ["no instance"] * 40)
    assert {each["reason"][:11] for each in planned(two_queries(**options), *lonely)} == {"no instance"}


@in_virtual_time
async def test_time_alone_does_not_end_the_wait():
    bench = Bench(two_queries())
    for pause in (900, 0):
        with pytest.raises(RetryLater, match="not yet started by another query"):
            await bench.reaction.handle(payment(9))
        await asyncio.sleep(pause)
    await bench.deliver(*history(V[0]), payment(9))
    assert bench.seen == [[0, "paid"]]


@in_virtual_time
async def test_after_the_wait_if_missing_decides_and_a_retry_does_not_wait():
    bench = Bench(two_queries(IfMissing="Park"))
    await bench.deliver(payment(9))
    assert (await retry(bench.reaction, *await bench.parked()))[0] == "parked again"
    await bench.deliver(*history(V[0]))
    assert await retry(bench.reaction, *await bench.parked()) == ("retried", None)
    assert bench.seen == [[0, "paid"]]


@in_virtual_time
async def test_a_command_that_is_repeated_ends_its_wait_too():
    bench = Bench(two_queries())
    query, decisions = bench.reaction.config.queries["payments"], None

    def edit(record):
        if record.row is None:
            commands.take_row(query, record, V[0], Snapshot(1, EPOCH_MS), adopt=False)

    async with asyncio.timeout(60):
        while decisions is None:
            with suppress(RetryLater):
                decisions = await bench.reaction.command(query, "1", edit)
            await asyncio.sleep(1)
    assert bench.causes == ["no instance"]


@in_virtual_time
async def test_a_change_of_a_stay_that_is_over_does_not_wait():
    bench = Bench(two_queries())
    await bench.deliver(*history(V[0], None))
    assert await bench.deliver(payment(15)) < 1
    assert bench.causes == ["instance finished"]


@pytest.mark.parametrize("properties", [None, BINDING])
@pytest.mark.parametrize("at_ms", [15, 25, 35])
@in_virtual_time
async def test_an_event_goes_to_the_run_of_its_time_under_whatever_id(properties, at_ms):
    written, bodies = (
        two_queries(properties=properties),
        [payment(at_ms), *history(row(1, 0, busy=100), None, V[1])],
    )
    bench = kit_bench(written)
    await bench.deliver(*bodies)
    assert bench.seen == ([[0, "paid"], [1]] if at_ms == 15 else [[0], [1, "paid"]])
    assert calls_of(bench) == calls(planned(written, *bodies))


@pytest.mark.parametrize("action", ["TerminateWorkflow", "CancelWorkflow"])
@pytest.mark.parametrize("updates", [[], [V[1]]])
@pytest.mark.parametrize("kit", [True, False])
@in_virtual_time
async def test_the_events_of_two_stays_each_go_to_their_own_run(action, updates, kit):
    written = two_queries(orders={"DeletedAction": action if kit else "TerminateWorkflow"})
    first, second = row(1, "first"), row(1, "second")
    events = [order(1, 15, None, first, "payments"), order(2, 45, first, second, "payments")]
    bench = Bench(written, FakeConnection(engine=FakeEngine(kit=kit, start_seconds=0.05)))
    await bench.deliver(*events, *history(V[0], *updates, None, V[2]))
    old, new = bench.seen
    assert "first" in old and new == [2, "second"]


def test_plan_lists_the_steps_of_an_instance_in_the_order_in_which_they_are_made():
    add, delete = history(V[0], None)
    steps = planned(two_queries(), add, add, payment(15), delete)
    assert [step["outcome"] for step in steps] == ["start", "skip", "raise", "terminate"]


@in_virtual_time
async def test_an_event_for_a_restarted_row_is_not_lost_in_the_paused_run():
    bench = Bench(two_queries(orders={"UpdatedAction": "RestartWorkflow"}))
    add, update = history(row(1, 0, busy=100), V[1])
    await bench.deliver(add)
    await asyncio.gather(bench.deliver(update), later(5, bench.deliver(payment(5000))))
    assert bench.seen == [[0], [1, "paid"]]


@in_virtual_time
async def test_a_terminate_that_waits_does_not_end_a_run_that_was_started_minutes_later():
    written, add = (
        two_queries(AddedAction="TerminateWorkflow"),
        packed(1, None, V[0], time_ms=EPOCH_MS + 120_000),
    )
    bench = Bench(written)
    await asyncio.gather(
        bench.deliver(payment(0), transport=redelivery.FUNCTIONS_QUEUE), later(120, bench.deliver(add))
    )
    assert [run.state for run in bench.engine.runs] == ["RUNNING"]
    assert calls_of(bench) == calls(planned(written, payment(0), add))


@in_virtual_time
async def test_two_queries_that_start_one_id_agree_on_its_suffix():
    written = document(properties=BINDING, UpdatedAction="RestartWorkflow")
    written["spec"]["queries"]["payments"] = document()["spec"]["queries"]["orders"]
    bench = Bench(written)
    await bench.one_by_one(*history(*V[:3]), *history(V[3], V[4], None, query="payments", first=10))
    assert bench.seen == [[0], [1], [2, 4]]
    assert {run.state for run in bench.engine.runs} == {"TERMINATED"}


@in_virtual_time
async def test_two_queries_that_each_signal_the_others_instance_do_not_wait_for_each_other():
    start, theirs = {"Action": "StartWorkflow"}, RAISE | {"InstanceIdPrefix": "other-"}
    written = two_queries(
        orders={"AddedAction": [start, theirs]},
        WorkflowName="Audit",
        AddedAction=[start | {"InstanceIdPrefix": "other-"}, RAISE],
    )
    bench, bodies = Bench(written), [*history(V[0]), payment(10)]
    assert await bench.deliver(*bodies) < 3
    assert sorted(bench.seen, key=str) == [["paid", 0], [0, "paid"]]
    assert calls_of(bench) == calls(planned(written, *bodies))


def order(number, at_ms, before, after, query="orders"):
    return packed(number, before, after, query=query, time_ms=EPOCH_MS + at_ms)


def two_starters(**options):
    written = document(**options)
    written["spec"]["queries"]["payments"] = written["spec"]["queries"]["orders"]
    return written


def slow_bench(written, kit=True):
    return Bench(written, FakeConnection(engine=FakeEngine(kit=kit, cancel_seconds=2)))


def is_working(run):
    return run.state == "RUNNING" and not run.is_paused and not run.got_old_result


@pytest.mark.parametrize("action", ["TerminateWorkflow", "CancelWorkflow", RAISE | {"EventName": "Left"}])
@pytest.mark.parametrize("seconds", [0, 1, 100])
@in_virtual_time
async def test_a_row_that_moves_to_another_starting_query_gets_a_new_run(action, seconds):
    written, busy = two_starters(DeletedAction=action), row(1, 0, busy=5)
    bench, (add, delete), enter = (
        slow_bench(written),
        history(busy, None),
        order(1, 30, None, V[1], "payments"),
    )
    await bench.deliver(add)
    await asyncio.gather(bench.deliver(delete), later(seconds, bench.deliver(enter)))
    old, new = bench.engine.runs
    assert old.ended_by and is_working(new) and (new.instance, new.seen) == (old.instance, [V[1]])
    assert calls_of(bench) == calls(planned(written, add, delete, enter))


@pytest.mark.parametrize("action", ["TerminateWorkflow", "CancelWorkflow"])
@pytest.mark.parametrize("direction", [1, -1])
@in_virtual_time
async def test_a_return_does_not_overtake_an_earlier_ending(action, direction):
    written = two_queries(orders={"DeletedAction": None}, AddedAction=action)
    bench, (add, *rest) = slow_bench(written), history(V[0], None, V[1])
    await bench.deliver(add)
    await bench.deliver(*[payment(20), *rest][::direction])
    assert bench.seen == [[0], [1]] and is_working(bench.engine.runs[1])
    assert calls_of(bench) == calls(planned(written, add, payment(20), *rest))


@pytest.mark.parametrize("action", ["TerminateWorkflow", "CancelWorkflow"])
@pytest.mark.parametrize("on_delete", [None, "TerminateWorkflow"])
@in_virtual_time
async def test_an_ending_that_arrives_after_a_return_leaves_its_run_alone(action, on_delete):
    bench = kit_bench(two_queries(orders={"DeletedAction": on_delete}, AddedAction=action))
    await bench.one_by_one(*history(V[0], None, V[1]), payment(15))
    assert is_working(bench.engine.runs[-1]) and bench.causes[-1] == "no instance"


@in_virtual_time
async def test_a_waiting_terminate_spares_a_later_stay_on_another_replica_too():
    written = two_queries(AddedAction="TerminateWorkflow")
    one = Bench(written)
    with pytest.raises(RetryLater):
        await one.reaction.handle(payment(0), transport=redelivery.FUNCTIONS_QUEUE)
    await asyncio.sleep(120)
    await Bench(written, one.connection).one_by_one(order(1, 120_000, None, V[0]), payment(0))
    assert is_working(*one.engine.runs)


@in_virtual_time
async def test_a_terminate_that_has_paused_its_run_goes_through_with_it():
    written = two_queries(orders={"DeletedAction": None}, AddedAction="TerminateWorkflow")
    bench, busy = Bench(written), row(1, 0, busy=60)
    await asyncio.gather(
        bench.deliver(payment(11)),
        later(0.5, bench.deliver(order(1, 10, None, busy))),
        later(40, bench.deliver(order(2, 35_000, busy, None), order(3, 40_000, None, V[1]))),
    )
    assert bench.seen == [[0], [1]] and is_working(bench.engine.runs[1])


@pytest.mark.parametrize("kit", [True, False])
@in_virtual_time
async def test_an_earlier_event_that_meets_the_pause_goes_to_the_next_run(kit):
    bench, (add, *rest) = slow_bench(two_queries(), kit), history(row(1, 0, busy=5), None, V[1])
    await bench.deliver(add)
    seconds = await asyncio.gather(bench.deliver(*rest), later(0.5, bench.deliver(payment(15))))
    assert bench.seen == [[0], [1, "paid"]] and max(seconds) < 15


@pytest.mark.parametrize(("error", "seconds"), [(Unavailable, 130), (Unusable, 1)])
@in_virtual_time
async def test_a_history_that_cannot_be_read_leads_to_a_suffix(error, seconds):
    bench, (add, *rest) = Bench(document(WaitForEnd="1m")), history(V[0], None, V[1])

    async def fail(instance):
        raise error("no history")

    await bench.deliver(add)
    bench.engine.open_work = fail
    assert await bench.one_by_one(*rest) < seconds
    old, new = bench.engine.runs
    assert old.state == "TERMINATED" and is_working(new) and new.instance.startswith("test-1-r1-")


@in_virtual_time
async def test_the_history_of_a_long_activity_is_read_ever_more_rarely():
    bench = Bench(document())
    assert 300 <= await bench.one_by_one(*history(row(1, 0, busy=300), None)) < 320
    assert bench.engine.calls["history"] < 60


@in_virtual_time
async def test_a_wait_for_another_query_leaves_a_terminate_all_its_time_for_activities():
    written = two_queries(AddedAction="TerminateWorkflow", WaitForEnd="1m")
    bench, (add, update) = Bench(written), history(row(1, 0, busy=40), V[1])
    raise_event = bench.engine.raise_event

    async def fail(*arguments):
        raise Unavailable("down")

    async def mend():
        bench.engine.raise_event, bench.engine.runs[0].busy_until = raise_event, 90

    await bench.deliver(add)
    bench.engine.raise_event = fail
    await asyncio.gather(bench.deliver(update), later(1, bench.deliver(payment(30))), later(50, mend()))
    (run,) = bench.engine.runs
    assert (run.state, run.left_work_open) == ("TERMINATED", False)


@pytest.mark.parametrize("seed", range(60))
@in_virtual_time
async def test_a_present_row_has_a_workflow_unless_it_was_ended_later(seed):
    chance, endings = random.Random(seed), ["TerminateWorkflow", "CancelWorkflow"]
    on_delete, other = chance.choice([None, *endings]), chance.choice([*endings, "starts too"])
    if other == "starts too":
        written = two_starters(DeletedAction=on_delete)
    else:
        written = two_queries(orders={"DeletedAction": on_delete}, AddedAction=other)
    rows, numbers, bodies, must_run = {"orders": None, "payments": None}, Counter(), [], False
    for index in range(chance.randint(3, 8)):
        query = chance.choice(list(rows)) if index else "orders"
        before = rows[query]
        rows[query] = None if before else row(1, index, busy=chance.choice([0, 5]))
        numbers[query] += 1
        bodies.append(order(numbers[query], 10 * index + 10, before, rows[query], query))
        if query == "orders" or other == "starts too":
            must_run = not before or (must_run and not on_delete and any(rows.values()))
            must_run &= other == "starts too" or not before
        elif not before:
            must_run = False
    one = slow_bench(written)
    replicas = [one, Bench(written, one.connection)]
    spread = chance.choice([0, 0.1, 3, 10])
    chance.shuffle(bodies)
    await asyncio.gather(
        *(later(chance.uniform(0, spread), chance.choice(replicas).deliver(body)) for body in bodies)
    )
    await asyncio.sleep(10)
    assert not any(
        run.got_old_result or (run.is_paused and run.state == "RUNNING") for run in one.engine.runs
    )
    assert not must_run or any(map(is_working, one.engine.runs)) or await one.parked()


def test_the_manuals_example_starts_and_then_raises():
    page = "docs/shared-instances.md"
    steps = planned(block(page, "yaml"), *block(page, "jsonl").encode().splitlines())
    assert [(step["outcome"], step["instanceId"], step["event"]) for step in steps] == [
        ("start", "order-7", None),
        ("raise", "order-7", "Paid"),
    ]


@pytest.mark.parametrize("at_ms", [-1, 1])
def test_on_dapr_run_delivers_what_plan_says(stack, name, tmp_path, at_ms):
    config, keys = tmp_path / "reaction.yaml", range(1, 51)
    config.write_text(json.dumps(two_queries(name)))
    pairs = [(packed(key, None, row(key)), payment(10 * key + at_ms, key, key))[::at_ms] for key in keys]
    lines = b"\n".join([*(body for pair in pairs for body in pair), payment(0, "lonely", 51)]).decode()
    plan, run = (
        json_lines(cli(command, config, "--json", input=lines, env=stack.env).stdout)
        for command in ("plan", "run")
    )
    stack.expect(f"{name}-", {key: [[row(key), row(key, "paid")]] for key in keys})
    assert calls(run) == calls(plan)
