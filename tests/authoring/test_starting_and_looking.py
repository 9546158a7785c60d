"""Run ids, delayed starts, and the client's list and history."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from unittest import mock

import pytest
from dapr.ext.workflow import TaskFailedError

from drasi_workflows.authoring import Machine, Rejected, complete, state
from drasi_workflows.dapr import grpc_engine
from drasi_workflows.dapr.api import AccessDenied
from tests.authoring.harness import raising


@dataclass
class Item:
    name: str


def test_a_run_id_is_known_on_both_sides_and_tells_starts_of_one_id_apart(usual_kit):
    kit, client = usual_kit, usual_kit.client

    @kit.workflow
    async def twice(flow, earlier):
        if not flow.continued:
            flow.continue_as_new(flow.run_id)
        return [earlier, flow.run_id]

    first = client.start(twice, request_id="once")
    assert client.result(first) == [first.run_id] * 2
    assert client.start(twice, instance_id=first, request_id="once").run_id == first.run_id
    assert client.start(twice, instance_id=first, exist_ok=True).run_id == first.run_id
    second = client.start(twice, instance_id=first, reuse="when_finished")
    assert client.result(second) == [second.run_id] * 2
    assert second == first
    assert client.describe(first).run_id == second.run_id != first.run_id


def test_a_plain_workflow_gets_its_input_as_it_is_and_has_no_run_id(usual_kit):
    usual_kit.app.workflows.runtime.register_workflow(lambda _, input: input, name="plain_echo")
    id = usual_kit.client.start("plain_echo", {"a": 1})
    assert (usual_kit.client.result(id), id.run_id) == ({"a": 1}, None)


def test_a_delayed_workflow_begins_late_and_keeps_what_it_was_sent_meanwhile(usual_kit):
    kit, delay = usual_kit, timedelta(seconds=1)

    @kit.workflow(timeout=timedelta(hours=1))
    async def late(flow, began):
        if not flow.continued:
            flow.continue_as_new(flow.now)
        return began, (await flow.receive("early")).data

    id = kit.client.start(late, delay=delay)
    started = kit.client.history(id)[0]
    kit.client.send(id, "early", "kept")
    began, message = kit.client.result(id, type=tuple[datetime, str])
    assert message == "kept"
    assert began - started.time >= delay * 0.9


@pytest.mark.parametrize("app", ["sandbox"], indirect=True)
def test_a_delay_passes_once_and_is_no_part_of_the_timeout(usual_kit):
    kit, box = usual_kit, usual_kit.app.box

    @kit.workflow(timeout=timedelta(days=1))
    async def late(flow):
        if not flow.continued:
            flow.continue_as_new()
        flow.status = "second run"
        await flow.receive("never")

    id = kit.client.start(late, delay=timedelta(days=7))
    box.advance(timedelta(days=7, hours=23))
    assert (kit.client.describe(id).outcome, kit.client.describe(id).status) == ("running", "second run")
    box.advance(timedelta(hours=1))
    assert kit.client.describe(id).outcome == "timed_out"


def test_a_delayed_machine_refuses_calls_and_can_be_cancelled_before_it_runs(usual_kit):
    kit = usual_kit

    @kit.machine
    class Late(Machine):
        @state(start=True)
        async def begin(self, flow):
            return complete(await flow.call(kit.note, "ran"))

    id = kit.client.start(Late, delay=timedelta(days=1))
    assert id.run_id
    with pytest.raises(Rejected, match="has not begun"):
        kit.client.data(id, Late)
    kit.client.cancel(id)
    assert (kit.ending(id).outcome, kit.log) == ("cancelled", [])
    assert kit.client.result(kit.client.start(Late, delay=timedelta(milliseconds=1))) == "ran"


@pytest.mark.parametrize("delay", [60, timedelta(seconds=-1), timedelta.max])
def test_a_bad_delay_starts_nothing(usual_kit, delay):
    with pytest.raises(ValueError, match=r"client\.start: delay"):
        usual_kit.client.start("any", instance_id="badly-delayed", delay=delay)
    assert usual_kit.client.describe("badly-delayed").outcome == "missing"


def test_list_finds_instances_by_workflow_and_outcome_across_pages(usual_kit, monkeypatch):
    kit, client = usual_kit, usual_kit.client
    monkeypatch.setattr(grpc_engine, "_IDS_PER_PAGE", 2)
    waiter, other = (kit.workflow(lambda flow: flow.receive("go")) for _ in range(2))
    done, cancelled, running = (client.start(waiter) for _ in range(3))
    unrelated = client.start(other)
    client.send(done, "go")
    client.result(done)
    client.cancel(cancelled)
    kit.ending(cancelled)
    assert sorted((each.outcome, each.instance_id) for each in client.list(waiter)) == [
        ("cancelled", cancelled),
        ("completed", done),
        ("running", running),
    ]
    assert [each.run_id for each in client.list(waiter, outcome="running")] == [running.run_id]
    assert {running, unrelated} <= {each.instance_id for each in client.list(outcome="running")}
    with pytest.raises(ValueError, match=r"client\.list: 'done' is not an outcome"):
        client.list(outcome="done")
    for id in (running, unrelated):
        client.terminate(id)


def test_history_tells_a_run_in_the_kits_words(usual_kit):
    kit, client = usual_kit, usual_kit.client
    failing, child = kit.activity(lambda _: 1 / 0), kit.workflow(lambda flow: "born")

    @kit.workflow
    async def story(flow, _):
        await flow.call(kit.note, Item("teapot"))
        with raising(TaskFailedError):
            await flow.call(failing)
        await flow.child(child)
        await flow.sleep(timedelta(milliseconds=1))
        flow.status = flow.now
        await flow.receive("never")

    id = client.start(story, "input", transaction_id="t")
    kit.wait_until(lambda: client.describe(id).status, "the status")
    client.send_all(id, "note", [1, 2])
    kit.raise_event(id, "plain", 0)
    client.cancel(id, "enough")
    woke = datetime.fromisoformat(kit.ending(id).status)
    entries = client.history(id)
    assert [(each.kind, each.name, each.data) for each in entries][:12] == [
        ("start", story.__name__, "input"),
        ("activity", kit.note.__name__, {"name": "teapot"}),
        ("result", kit.note.__name__, {"name": "teapot"}),
        ("activity", failing.__name__, None),
        ("failure", failing.__name__, "ZeroDivisionError: division by zero"),
        ("child", child.__name__, None),
        ("result", child.__name__, "born"),
        ("timer", "", None),
        ("message", "note", 1),
        ("message", "note", 2),
        ("event", "plain", 0),
        ("cancel", "", "enough"),
    ]
    assert entries[7].time == woke
    assert client.history("nobody") == []


@pytest.mark.parametrize("app", ["sandbox"], indirect=True)
def test_a_start_succeeds_though_its_run_id_cannot_be_read(usual_kit):
    workflow = usual_kit.workflow(lambda flow: "ran")
    with mock.patch.object(grpc_engine.GrpcEngine, "status", side_effect=[None, AccessDenied("no")]):
        id = usual_kit.client.start(workflow)
    assert (id.run_id, usual_kit.client.result(id)) == (None, "ran")
