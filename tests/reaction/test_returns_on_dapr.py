"""Rows that return while their old run is at work, on both versions of Dapr and on both routes."""

import asyncio
import json
import re
import sys
from types import SimpleNamespace

import pytest

from drasi_workflows import Reaction
from drasi_workflows.config import load_text
from drasi_workflows.dapr import history as run_history
from drasi_workflows.dapr.direct import DirectEngine
from drasi_workflows.local import build_program, sqlite_store, wait_until, workflow_binding
from drasi_workflows.transports.pump import pump
from tests.support.installs import DAPRD_VERSIONS
from tests.support.messages import document, history, row
from tests.support.stack import KIT_APP, Stack, cli, connection_to, unique
from tests.test_docs import block

LEFT = {"Action": "RaiseEvent", "EventName": "Left"}


@pytest.fixture(scope="module", params=DAPRD_VERSIONS)
def app(request, dapr):
    daprd = build_program("daprd", request.param)
    with Stack(dapr, app=KIT_APP, daprd=daprd) as stack:
        ledger = sqlite_store("statestore", dapr.folder / f"{unique()}.db", actors=False)
        stack.outsider = dapr.sidecar(
            unique(), [ledger, workflow_binding("owner", stack.sidecar.http_port)], daprd=daprd
        )
        yield stack
        stack.outsider.process.kill()


@pytest.fixture
async def react(app, name):
    """Makes a reaction whose `send` delivers messages until they are acknowledged."""
    reactions = []

    def make(route="direct", **options):
        written = document(name, {"WorkflowBinding": "owner"} if route == "binding" else None, **options)
        sidecar, decisions = app.outsider if route == "binding" else app.sidecar, []
        reaction = Reaction(
            load_text(json.dumps(written)), connection_to(sidecar), observers=[decisions.append]
        )
        reactions.append(reaction)

        async def send(*bodies):
            async def queue():
                for body in bodies:
                    yield body

            async with asyncio.timeout(60):
                await pump(queue(), reaction.handle)

        def started():
            return [each.instance_id for each in decisions if each.outcome == "start"]

        return SimpleNamespace(send=send, started=started, decisions=decisions)

    yield make
    for reaction in reactions:
        await reaction.close()


@pytest.fixture
def gate(tmp_path):
    """The old run's activity goes on until this file is there."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


def began(app, name, activity):
    wait_until(lambda: f"{activity} began" in app.activities(name), f"{activity} to begin")


def runs_once_it_has(app, name, result):
    """What each run saw, under whatever id."""

    def runs():
        return [run for each in app.runs(name).values() for run in each]

    wait_until(lambda: any(result in run for run in runs()), f"a run to get {result}")
    return runs()


def ran(*activities):
    return [f"{activity} {what}" for activity in activities for what in ("began", "ended")]


@pytest.mark.parametrize("route", ["direct", "binding"])
@pytest.mark.parametrize("how", ["returns", "is restarted"])
async def test_the_new_run_gets_its_own_results_and_each_activity_runs_once(
    app, react, name, gate, route, how
):
    slow, again = row(1, 0, gate=str(gate), busy=0.5), row(1, 1, busy=1)
    reaction = react(
        route, WorkflowName="Work", **{"UpdatedAction": "RestartWorkflow"} if how != "returns" else {}
    )
    add, *rest = history(slow, None, again) if how == "returns" else history(slow, again)
    await reaction.send(add)
    began(app, name, "first 0")
    sending = asyncio.create_task(reaction.send(*rest))
    while not sending.done() and app.status(f"{name}-1") != "SUSPENDED":
        await asyncio.sleep(0.05)
    gate.touch()
    await sending
    assert runs_once_it_has(app, name, "second 1") == [[slow], [again, "first 1", "second 1"]]
    old, new = reaction.started()
    if route == "direct":
        assert old == new == f"{name}-1"
        assert app.activities(name) == ran("first 0", "first 1", "second 1")
    else:
        assert new.startswith(f"{old}-r1-") and app.status(old) == "TERMINATED"
        assert sorted(app.activities(name)) == ran("first 0", "first 1", "second 1")


async def test_a_pause_in_the_turn_that_begins_an_activity_hands_no_result_to_the_next_run(
    app, react, name, monkeypatch
):
    """Dapr and its SDK mishandle that turn. An event that goes out with the pause often shares it."""
    # The adds go ahead of the numbers between them, which only a stream that goes by chaining does not wait for.
    reaction, verdicts, unpaused = react(WorkflowName="Work", Settle="50ms"), [], set()
    pause, open_work = DirectEngine.pause, run_history.open_work

    async def pause_after_an_event(engine, instance):
        if instance in unpaused:
            unpaused.remove(instance)
            await engine.raise_event(instance, "Changed", json.dumps(row(0, 1, busy=0.5)).encode())
        await pause(engine, instance)

    monkeypatch.setattr(DirectEngine, "pause", pause_after_an_event)
    monkeypatch.setattr(
        run_history, "open_work", lambda events: verdicts.append(open_work(events)) or verdicts[-1]
    )
    for first in range(100, 700, 10):
        ids = {key: f"{name}-{key}" for key in range(first, first + 10)}
        stays = [history(row(key), None, row(key, 2), first=3 * key) for key in ids]
        await reaction.send(*(add for add, *_ in stays))
        for id in ids.values():
            runs_once_it_has(app, id, "second 0")
        unpaused.update(ids.values())
        await reaction.send(*(body for _, *rest in stays for body in rest))
        for key, id in ids.items():
            assert runs_once_it_has(app, id, "second 2")[1:] == [[row(key, 2), "first 2", "second 2"]]
            assert len(set(app.activities(id))) == len(app.activities(id))
            if reaction.started().count(id) == 1:
                assert "jammed" in verdicts and app.status(id) == "TERMINATED"
        if "jammed" in verdicts:
            return
    pytest.fail("No pause shared its turn with an event.")


async def test_a_run_that_ended_without_its_activitys_result_does_not_hand_it_to_the_next(
    app, react, name, gate
):
    reaction = react(WorkflowName="Impatient")
    rows = row(1, 0, gate=str(gate), patience=0.1), None, row(1, 1, busy=1, patience=30)
    add, *rest = history(*rows)
    await reaction.send(add)
    app.wait_for_status(f"{name}-1", "COMPLETED")
    await reaction.send(*rest)
    gate.touch()
    new = reaction.started()[-1]
    app.wait_for_status(new, "COMPLETED")
    assert app.runs(new)[new][-1] == [rows[2], "first 1"]


async def test_a_child_is_stopped_at_once_and_the_next_child_gets_its_own_results(app, react, name, gate):
    reaction, slow, again = react(WorkflowName="Parent"), row(1, 0, gate=str(gate)), row(1, 1, busy=1)
    add, *rest = history(slow, None, again)
    await reaction.send(add)
    began(app, name, "first 0")
    await reaction.send(*rest)
    gate.touch()
    assert runs_once_it_has(app, name, "second 1") == [[slow], [again, "first 1", "second 1"]]
    assert sorted(app.activities(name)) == ran("first 0", "first 1", "second 1")


async def test_a_workflow_that_ends_on_the_deletes_event_runs_again_for_the_return(app, react, name):
    await react(WorkflowName="Work", DeletedAction=LEFT).send(*history(row(1), None, row(1, 1)))
    runs = [[row(1), "first 0", "second 0", "left"], [row(1, 1), "first 1", "second 1"]]
    app.expect(f"{name}-", {1: runs})


async def test_under_random_ids_the_old_runs_compensation_comes_before_the_new_runs_work(app, react):
    reaction = react(WorkflowName="Hold", InstanceIdStrategy="Random", DeletedAction="CancelWorkflow")
    add, *rest = history(row(1), None, row(1, 1))
    await reaction.send(add)
    wait_until(lambda: app.activities(reaction.started()[0]) == ran("hold"), "the hold")
    await reaction.send(*rest)

    def in_order():
        lines = [line for id in reaction.started() for line in app.seen(f"activity:{id}")]
        return [f"{name} {what}" for _, what, name, _ in sorted(lines, key=lambda line: line[-1])]

    wait_until(lambda: len(in_order()) == 6, "the second hold")
    assert in_order() == ran("hold", "lift", "hold")


@pytest.mark.parametrize("route", ["direct", "binding"])
@pytest.mark.parametrize("workflow", ["Follow", "Read"])
async def test_with_no_delete_action_and_no_inbox_option_either_kind_of_workflow_sees_every_value(
    app, react, name, route, workflow
):
    rows = [row(1, v) for v in range(4)]
    reaction = react(route, WorkflowName=workflow, DeletedAction=None)
    await reaction.send(*history(*rows[:2], None, *rows[2:]))
    app.expect(f"{name}-", {1: [rows]})


def test_the_manuals_example_holds_lifts_and_holds(dapr, tmp_path):
    page = "docs/returning-rows.md"
    (tmp_path / "reaction.yaml").write_text(block(page, "yaml"))
    add, rest = block(page, "jsonl").split("\n", 1)
    with Stack(dapr, app=[sys.executable, "-c", block(page, "python")]) as stack:

        def printed():
            return re.findall(r"^\w+ for \d+$", stack.app.log.read_text(), re.MULTILINE)

        for lines, count in ((add, 1), (rest, 3)):
            assert cli("run", tmp_path / "reaction.yaml", input=lines, env=stack.env).returncode == 0
            wait_until(lambda count=count: len(printed()) == count, "the activities")
        assert printed() == block(page, "text").splitlines()
        assert stack.status("invoice-7") == "RUNNING"
