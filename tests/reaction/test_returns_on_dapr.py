"""Rows that return while their old run is at work, on both versions of Dapr and on both routes."""

import asyncio
import json
import re
import sys
from types import SimpleNamespace

import pytest

from drasi_workflows import Reaction
from drasi_workflows.config import load_text
from drasi_workflows.local import build_program, sqlite_store, wait_until, workflow_binding
from drasi_workflows.transports.pump import pump
from tests.support.installs import DAPRD_VERSIONS
from tests.support.messages import document, history, row
from tests.support.stack import KIT_APP, Stack, cli, connection_to, unique
from tests.test_docs import block

SLOW = row(1, 0, busy=1.5)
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


def began(app, name, activity):
    wait_until(lambda: f"{activity} began" in app.activities(name), f"{activity} to begin")


def runs_once_it_has(app, name, result):
    """What each run saw, under whatever id."""

    def runs():
        return [run for each in app.runs(name).values() for run in each]

    wait_until(lambda: any(result in run for run in runs()), f"a run to get {result}", 20)
    return runs()


def ran(*activities):
    return [f"{activity} {what}" for activity in activities for what in ("began", "ended")]


@pytest.mark.parametrize("route", ["direct", "binding"])
@pytest.mark.parametrize("how", ["returns", "is restarted"])
async def test_the_new_run_gets_its_own_results_and_each_activity_runs_once(app, react, name, route, how):
    again = row(1, 1, busy=2)
    reaction = react(
        route, WorkflowName="Work", **{"UpdatedAction": "RestartWorkflow"} if how != "returns" else {}
    )
    add, *rest = history(SLOW, None, again) if how == "returns" else history(SLOW, again)
    await reaction.send(add)
    began(app, name, "first 0")
    await reaction.send(*rest)
    assert runs_once_it_has(app, name, "second 1") == [[SLOW], [again, "first 1", "second 1"]]
    old, new = reaction.started()
    if route == "direct":
        assert old == new == f"{name}-1"
        assert app.activities(name) == ran("first 0", "first 1", "second 1")
    else:
        assert new.startswith(f"{old}-r1-") and app.status(old) == "TERMINATED"
        assert sorted(app.activities(name)) == ran("first 0", "first 1", "second 1")


async def test_rows_that_leave_and_return_in_one_burst_keep_their_ids(app, react, name):
    """Here a pause often shares its turn with the beginning of an activity."""
    reaction, keys = react(WorkflowName="Work"), range(10, 22)
    stays = [history(row(key), row(key, 1, busy=0.3), None, row(key, 2), first=4 * key) for key in keys]
    await reaction.send(*(add for add, *_ in stays))
    app.expect(f"{name}-", {key: [[row(key), "first 0", "second 0"]] for key in keys})
    await reaction.send(*(body for _, *rest in stays for body in rest))
    assert sorted(reaction.started()) == sorted([f"{name}-{key}" for key in keys] * 2)
    for key in keys:
        id = f"{name}-{key}"
        assert runs_once_it_has(app, id, "second 2")[1:] == [[row(key, 2), "first 2", "second 2"]]
        assert app.activities(id)[4:6] == ran("first 1")
        assert len(set(app.activities(id))) == len(app.activities(id))


async def test_a_run_that_ended_without_its_activitys_result_does_not_hand_it_to_the_next(app, react, name):
    reaction = react(WorkflowName="Impatient")
    rows = row(1, 0, busy=1.5, patience=0.1), None, row(1, 1, busy=2, patience=30)
    add, *rest = history(*rows)
    await reaction.send(add)
    app.wait_for_status(f"{name}-1", "COMPLETED")
    await reaction.send(*rest)
    new = reaction.started()[-1]
    app.wait_for_status(new, "COMPLETED")
    assert app.runs(new)[new][-1] == [rows[2], "first 1"]


async def test_a_child_is_stopped_at_once_and_the_next_child_gets_its_own_results(app, react, name):
    reaction, again = react(WorkflowName="Parent"), row(1, 1, busy=2)
    add, *rest = history(SLOW, None, again)
    await reaction.send(add)
    began(app, name, "first 0")
    await reaction.send(*rest)
    assert runs_once_it_has(app, name, "second 1") == [[SLOW], [again, "first 1", "second 1"]]
    assert sorted(app.activities(name)) == ran("first 0", "first 1", "second 1")


async def test_a_workflow_that_ends_on_the_deletes_event_runs_again_for_the_return(app, react, name):
    await react(WorkflowName="Work", DeletedAction=LEFT).send(*history(row(1), None, row(1, 1)))
    runs = [[row(1), "first 0", "second 0", "left"], [row(1, 1), "first 1", "second 1"]]
    app.expect(f"{name}-", {1: runs}, seconds=20)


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
    app.expect(f"{name}-", {1: [rows]}, seconds=20)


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
