"""The workflows whose histories are in histories/. Never change them: add new ones.

`python -m tests.authoring.recorded <file name> <story>` records every turn that Dapr gives them, and their answers.
"""

import json
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

from dapr.ext.workflow._durabletask.worker import _OrchestrationExecutor
from google.protobuf.json_format import MessageToDict

from drasi_workflows.authoring import (
    Action,
    AnyOf,
    Channel,
    Closed,
    Decision,
    Machine,
    Timer,
    Topic,
    Transaction,
    complete_if_empty,
    goto,
    rpc,
    state,
)
from drasi_workflows.local import LocalDapr, wait_until
from tests.authoring.harness import App, pubsub
from tests.support import servers

HISTORIES = Path(__file__).with_name("histories")
TOPIC = Topic("pubsub", "recorded")


def order(flow):
    channel = yield from flow.channel(TOPIC, limit=5)
    if not flow.continued:
        flow.add_compensation("work", (yield from flow.call("work", "held")))
        flow.add_compensation(TOPIC, "undo")
        yield from flow.put(TOPIC, "sent")
        yield from flow.any_of(flow.receive("never"), flow.sleep(timedelta(milliseconds=5)))
        flow.continue_as_new()
    answers = yield from flow.all_of(channel.take(), flow.var("approval").get(), flow.receive("change"))
    flow.status = [answers[0].payload, answers[1], answers[2].data, (yield from flow.close("change"))]
    yield from flow.sleep(timedelta(hours=1))


class Tally(Machine):
    total: int = 0

    @state(start=True, wait_until=AnyOf(Timer(hours=1), Channel("amount")))
    def count(self, flow, _, results):
        for message in results.messages:
            self.total += yield from flow.call("work", message.data)
        return complete_if_empty("amount", self.total) if results.fired() else goto(self.count)

    @rpc
    def add(self, flow, amount):
        flow.post("amount", amount)


def listener(flow):
    for _ in range(2):
        yield from flow.call("work", (yield from flow.receive("Changed")).data)


def idler(flow):
    flow.status = "idle"
    yield from flow.sleep(timedelta(hours=1))


def mistyped(_, count: int) -> int:
    return f"{count} of them"


def careless(flow, label: str = "default"):
    """Each line did something else up to 0.2.0."""
    if flow.continued:
        return
    yield from flow.call("work", label)
    yield from flow.call("work", (yield from flow.call(mistyped, "many")))
    yield from flow.call("work", (yield from flow.child(idler, instance_id="idler")))
    forgotten = flow.call("work", "forgotten")  # noqa: F841
    flow.continue_as_new()


@dataclass
class Row:
    day: date
    is_last: bool = False


def stamp(_, row: Row) -> date:
    return row.day


def slow(_):
    time.sleep(1)


async def modern(flow, row: Row):
    if not flow.continued:
        flow.add_compensation(stamp, row, timeout=timedelta(minutes=1))
        with suppress(TimeoutError):
            await flow.call(slow, timeout=timedelta(milliseconds=10))
        with suppress(Closed):
            await flow.child(idler, instance_id="modern-child")
    async for changed in flow.follow("Changed", row, until=lambda row: row.is_last):
        async with flow.lock():
            flow.status = [await flow.call(stamp, changed), flow.uuid4(), flow.random.random()]
    await flow.compensate()
    return (await flow.receive("Other")).data


def from_words(data):
    return Action("words", data.decode())


WORDS = Topic("pubsub", "words", channel_deserializers=[from_words])


async def helper(flow):
    return (await flow.receive("job")).data


class Foreman(Machine):
    helper_id: str = ""

    @state(start=True)
    async def hire(self, flow):
        await flow.channel(WORDS, visibility=Transaction("words"), deserializer=from_words)
        first, second = await flow.start_child(helper), await flow.start_child(helper)
        await first.send("job", flow.run_id)
        flow.status, self.helper_id = await first.result(), second.id
        return Decision.dead_end()

    @rpc
    async def relay(self, flow, to):
        await flow.send(to, "job", await flow.call("work", "relayed"))


def register(workflows):
    workflows.subscribe(WORDS)
    workflows.workflow(helper)
    workflows.machine(history_steps=1)(Foreman)
    workflows.activity(stamp)
    workflows.activity(slow)
    workflows.workflow(history_steps=3)(modern)
    workflows.activity(mistyped)
    for function in (listener, idler, careless):
        workflows.workflow(function)
    workflows.subscribe(TOPIC)
    workflows.workflow(timeout=timedelta(days=1))(order)
    workflows.machine(history_steps=4)(Tally)


def answer(results):
    """What a turn tells Dapr. Only the parts of a snapshot and a status that every release must agree on."""
    actions = [MessageToDict(action) for action in results.actions]
    for action in actions:
        end = action.get("completeWorkflow", {})
        if "CONTINUED" in end.get("workflowStatus", ""):
            end["result"] = json.loads(end["result"])["value"]
    return {"actions": actions, "status": json.loads(results.encoded_custom_status or "{}").get("status")}


def order_and_tally(client):
    client.start(order, instance_id="order")
    client.send("order", "change", 1, id="change-1")
    client.resolve("order|approval", "yes", id="approval-1")
    wait_until(lambda: client.describe("order").status, "the order's status")
    client.cancel("order", "deleted")
    wait_until(lambda: client.describe("order").outcome == "cancelled", "the cancel")
    client.start(Tally, instance_id="tally")
    for amount in (1, 2, 3):
        client.call("tally", Tally.add, amount)
    wait_until(lambda: client.describe("tally").states == ["count-4"], "the fourth count")
    client.skip_timer("tally", "count")
    assert client.result("tally") == 6


def plain_event(client):
    """Before 0.3.0 the workflow did not see the plain event, and took both messages."""
    client.start(listener, instance_id="listener")
    client.connection.dapr.raise_workflow_event("listener", "Changed", data="plain")
    for n in range(2):
        with suppress(Closed):
            client.send("listener", "Changed", n, id=f"change-{n}")
    client.result("listener")


def mended_since(client):
    plain_event(client)
    client.start(careless, instance_id="careless")
    wait_until(lambda: client.describe("idler").status, "the child")
    client.cancel("idler", "from outside")
    client.result("careless")


def awaited_and_typed(client):
    client.start(modern, Row(date(2027, 1, 1)), instance_id="modern")
    wait_until(lambda: client.describe("modern-child").status, "the child")
    client.cancel("modern-child")
    client.connection.dapr.raise_workflow_event("modern", "Changed", data={"day": "2027-01-02"})
    client.send("modern", "Changed", Row(date(2027, 1, 3), is_last=True), id="last")
    client.send_all("modern", "Other", ["read", "unread"], id="other")
    assert client.result("modern") == "read"


def between_workflows(client):
    client.start(Foreman, instance_id="foreman", delay=timedelta(milliseconds=10))
    wait_until(lambda: client.describe("foreman").status, "the first helper's result")
    client.call("foreman", Foreman.relay, client.start(helper, instance_id="helper"))
    assert client.result("helper") == "relayed"
    second = client.data("foreman", Foreman).helper_id
    client.cancel("foreman")
    for id in ("foreman", second):
        wait_until(lambda id=id: client.describe(id).outcome == "cancelled", "the cancel")


def record(name, story):
    turns, execute = [], _OrchestrationExecutor.execute

    def recording(executor, instance_id, old, new, *more, **options):
        results = execute(executor, instance_id, old, new, *more, **options)
        events = {"old": [*map(MessageToDict, old)], "new": [*map(MessageToDict, new)]}
        turns.append({"instance": instance_id, **events, "answer": answer(results)})
        return results

    with (
        servers.redis() as redis,
        LocalDapr() as dapr,
        mock.patch.object(_OrchestrationExecutor, "execute", recording),
    ):
        app = App(
            dapr.sidecar("recorded", [servers.redis_store("statestore", redis, actors=True), pubsub(redis)])
        )
        app.workflows.runtime.register_activity(lambda _, value: value, name="work")
        register(app.workflows)
        with app.running():
            story(app.client)
    with (HISTORIES / f"{name}.jsonl").open("x") as file:
        file.writelines(json.dumps(turn, separators=(",", ":")) + "\n" for turn in turns)


if __name__ == "__main__":
    record(sys.argv[1], globals()[sys.argv[2]])
