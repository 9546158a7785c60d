"""What only a sandbox can do. The rest of this folder runs in it and on Dapr alike."""

import asyncio
import random
import runpy
import socket
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Action, Closed, Topic, Workflows
from drasi_workflows.testing import NotDeterministic, Sandbox
from tests.support.installs import ROOT
from tests.support.messages import document, row

DAY = timedelta(days=1)
NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)


@dataclass
class Email:
    to: str
    at: datetime


@pytest.fixture
def workflows():
    return Workflows(WorkflowRuntime())


@pytest.fixture
def send_email(workflows):
    @workflows.activity
    def send_email(context, email: Email) -> None:
        raise AssertionError("It should have been replaced.")

    return send_email


def test_a_month_of_daily_timers_fires_on_time_in_under_a_second_with_no_network(
    workflows, send_email, monkeypatch
):
    @workflows.workflow
    async def chase(flow, address):
        while True:
            await flow.sleep(DAY)
            await flow.call(send_email, Email(address, flow.now))

    monkeypatch.setattr(socket.socket, "connect", None)
    sent, began = [], time.thread_time()
    with Sandbox(workflows, activities={send_email: sent.append}, now=NEW_YEAR) as box:
        box.client.start(chase, "ada")
        box.advance(DAY - timedelta(microseconds=1))
        assert sent == []
        box.advance(29 * DAY + timedelta(microseconds=1))
        assert box.now == NEW_YEAR + 30 * DAY
    assert time.thread_time() - began < 1
    assert sent == [Email("ada", NEW_YEAR + day * DAY) for day in range(1, 31)]


def test_waiting_for_a_result_takes_the_clock_as_far_as_the_end_or_the_timeout(workflows):
    sleeper = workflows.workflow(lambda flow: flow.sleep(365 * DAY))
    with Sandbox(workflows, now=NEW_YEAR) as box:
        id = box.client.start(sleeper)
        with pytest.raises(TimeoutError):
            box.client.result(id)
        assert box.now == NEW_YEAR + timedelta(seconds=30)
        box.client.result(id, timeout_seconds=10**9)
        assert box.now == NEW_YEAR + 365 * DAY


CALLS = []


@pytest.mark.parametrize(
    "draw",
    [uuid.uuid4, time.time_ns, datetime.now, random.random, lambda: CALLS.append(1) or len(CALLS)],
    ids=["uuid4", "time", "now", "random", "global"],
)
@pytest.mark.parametrize("use", ["activity", "compensation", "status", "result"])
def test_a_workflow_that_differs_on_replay_fails_the_test(workflows, draw, use):
    @workflows.workflow
    async def pay(flow):
        key = draw()
        await flow.sleep(timedelta(seconds=1))
        match use:
            case "activity":
                await flow.call("charge", key)
            case "compensation":
                flow.add_compensation("charge", key)
                raise ValueError
            case "status":
                flow.status = key
        return key if use == "result" else None

    charged = []
    with Sandbox(workflows, activities={"charge": charged.append}) as box:
        id = box.client.start(pay)
        with pytest.raises(NotDeterministic, match=r"'pay' differs on replay.*flow.uuid4"):
            box.client.result(id)
    assert charged == []


def test_a_workflow_that_takes_another_path_on_replay_fails_the_test_even_behind_an_activity(workflows):
    @workflows.workflow
    async def fickle(flow):
        await flow.call("replayed" if flow.is_replaying else "live")

    @workflows.activity
    def start_it(context):
        workflows.client.result(workflows.client.start(fickle))

    parent = workflows.workflow(lambda flow: flow.call(start_it))
    with Sandbox(workflows) as box, pytest.raises(NotDeterministic, match=r"first:  calls live\(\)"):
        box.client.start(parent)


def test_a_value_that_names_the_sdks_error_is_no_difference(workflows):
    echo = workflows.workflow(lambda flow, text: text)
    with Sandbox(workflows) as box:
        assert box.client.result(box.client.start(echo, "NonDeterminismError")) == "NonDeterminismError"


def test_a_loop_in_which_no_time_passes_is_stopped_with_advice(workflows, monkeypatch):
    monkeypatch.setattr("drasi_workflows.testing.timeline._MOST_WORK_AT_ONE_TIME", 200)
    spin = workflows.workflow(lambda flow: flow.continue_as_new())
    with Sandbox(workflows) as box, pytest.raises(RuntimeError, match=r"needs a flow\.sleep"):
        box.client.start(spin)


async def test_activities_can_be_async_and_use_the_client_and_so_can_the_test(workflows):
    @workflows.activity
    async def request(context, reply_to: str) -> None:
        await asyncio.sleep(0.001)
        workflows.client.resolve(reply_to, reply_to)

    async def quote(item):
        return len(item)

    async def ask(flow):
        reply = flow.var()
        await flow.call(request, reply.id)
        return await reply.get() == reply.id

    @workflows.workflow
    async def trip(flow):
        return await flow.all_of(*(ask(flow) for _ in range(50)), flow.call("quote", "car", app_id="other"))

    with Sandbox(workflows, activities={"quote": quote}) as box:
        assert box.client.result(box.client.start(trip)) == [*[True] * 50, 3]


def test_each_sandbox_starts_afresh_and_leaves_the_real_activities_in_place(workflows, send_email):
    greet = workflows.workflow(lambda flow: flow.call(send_email, Email("ada", flow.now)))
    with Sandbox(workflows, activities={send_email: id}) as box:
        box.client.result(box.client.start(greet, instance_id="one"))
    with Sandbox(workflows) as box, pytest.raises(Closed, match="should have been replaced"):
        box.client.result(box.client.start(greet, instance_id="one"))


def test_a_plain_dapr_workflow_runs_too(workflows):
    @workflows.runtime.workflow
    def plain(context):
        yield context.create_timer(DAY)
        return (yield context.wait_for_external_event("Paid"))

    with Sandbox(workflows) as box:
        id = box.client.start(plain)
        box.client.connection.dapr.raise_workflow_event(id, "Paid", data=7)
        box.advance(DAY)
        assert box.client.describe(id).result == 7


def test_a_test_publishes_to_a_topic_and_reads_what_was_published(workflows):
    requests, quotes = Topic("pubsub", "requests"), Topic("pubsub", "quotes")
    workflows.subscribe(requests, start=workflows.workflow(lambda flow, item: flow.put(quotes, [item, 80])))
    with Sandbox(workflows) as box:
        for _ in range(2):
            box.publish(requests, Action("t-1", "teapot", id="once"))
        box.publish(requests, b"unreadable")
        assert box.published(quotes) == [Action("t-1", ["teapot", 80], topic="quotes")]
        dead = Topic("pubsub", "requests-dead-letter", deserializer=lambda data: Action("", data))
        assert [each.payload for each in box.published(dead)] == [b"unreadable"]


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda box: box.advance(7), "Give a timedelta"),
        (lambda box: box.advance(-DAY), "not negative"),
        (lambda box: box.hold(row), "@workflows.activity"),
        (lambda box: box.change("orders", after={}), "reaction="),
    ],
)
def test_misuse_gets_advice(workflows, misuse, advice):
    with Sandbox(workflows) as box, pytest.raises(ValueError, match=advice):
        misuse(box)


def test_the_orders_example_frees_the_stock_of_a_cancelled_order_and_holds_it_again_for_its_return():
    app, log = runpy.run_path(str(ROOT / "examples/orders/workflows.py")), []
    names = ("hold_stock", "free_stock", "tell_customer")
    activities = {app[name]: lambda _, name=name: log.append(name) for name in names}
    new = {"orderId": 1, "item": "teapot", "status": "new"}
    shipped = new | {"status": "shipped"}
    with Sandbox(
        app["workflows"], activities=activities, reaction=ROOT / "examples/orders/reaction.yaml"
    ) as box:
        for before, after in ((None, new), (new, None), (None, new), (new, shipped)):
            box.change("open-orders", before=before, after=after)
        assert box.client.describe("order-1").result == "shipped"
        assert [each.outcome for each in box.decisions] == ["start", "cancel", "start", "raise"]
        with pytest.raises(ValueError, match='Did you mean "open-orders"'):
            box.change("open-order", after=new)
    assert log == ["hold_stock", "free_stock", "hold_stock", "tell_customer"]


@pytest.fixture
def following(workflows, tmp_path):
    """A sandbox whose reaction has these options, and the values that its workflow sees."""
    seen = []

    @workflows.workflow(name="Follow")
    async def follow(flow, first):
        if not flow.continued:
            await flow.call("see", first["v"])
        async for latest in flow.follow("Changed", first):
            await flow.call("see", latest["v"])

    def sandbox(**options):
        (tmp_path / "reaction.yaml").write_text(str(document(**options)))
        return Sandbox(workflows, activities={"see": seen.append}, reaction=tmp_path / "reaction.yaml"), seen

    return sandbox


def test_a_row_that_changes_daily_for_two_months_is_followed_whole_and_then_ended(following):
    sandbox, seen = following()
    with sandbox as box:
        box.change("orders", after=row(1, 0))
        for day in range(60):
            box.advance(DAY)
            (decision,) = box.change("orders", before=row(1, day % 2), after=row(1, (day + 1) % 2))
            assert decision.outcome == "raise"
        box.change("orders", before=row(1, 0))
        assert (seen, box.client.describe("test-1").outcome) == ([0, 1] * 30 + [0], "terminated")


def test_a_row_that_returns_during_an_activity_gets_a_new_run_once_that_is_over(following):
    sandbox, seen = following()
    with sandbox as box:
        hold = box.hold("see")
        box.change("orders", after=row(1, "old"))
        box.change("orders", before=row(1, "old"))
        box.change("orders", after=row(1, "new"))
        assert len(hold) == 1
        hold.release()
        box.advance(timedelta(minutes=1))
        assert (seen, box.client.describe("test-1").outcome) == (["old", "new"], "running")
        assert [each.outcome for each in box.decisions] == ["start", "terminate", "start"]


def test_the_reactions_own_waits_and_refusals_apply(following):
    sandbox, seen = following(Debounce="1m")
    with sandbox as box:
        box.change("orders", after=row(1, 0))
        for value in range(3):
            box.change("orders", before=row(1, value), after=row(1, value + 1))
        assert seen == [0]
        box.advance(timedelta(minutes=2))
        assert seen == [0, 3]
        assert [each.outcome for each in box.change("orders", after={"v": "no key"})] == ["park"]


def test_a_pause_straight_after_a_start_runs_no_activity_twice(following):
    sandbox, seen = following()
    with sandbox as box:
        dapr = box.client.connection.dapr
        dapr.pause_workflow(dapr.schedule_new_workflow("Follow", input=row(1, 0), instance_id="paused"))
        assert box.client.describe("paused").is_paused
        dapr.resume_workflow("paused")
        box.client.send("paused", "Changed", row(1, 1))
        assert seen == [0, 1]
