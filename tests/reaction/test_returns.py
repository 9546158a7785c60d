"""A row that returns, on fakes: the table in docs/returning-rows.md, its limit, and the suffix."""

import asyncio
import json

import pytest

from drasi_workflows import RetryLater
from drasi_workflows.changes.keys import suffixed_id
from drasi_workflows.core import reasons
from drasi_workflows.operations.explain import explain
from drasi_workflows.operations.forget import forget
from drasi_workflows.operations.reconcile import Reconciler, Remedies
from drasi_workflows.operations.result_set import read_result_set
from drasi_workflows.operations.retry import retry
from tests.support.fakes import FakeConnection, FakeEngine
from tests.support.messages import document, history, row
from tests.support.planned import Bench, outcomes, planned
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(5)]
RAISE = {"Action": "RaiseEvent", "EventName": "Changed"}
LEFT = {"Action": "RaiseEvent", "EventName": "Left"}
BINDING = {"WorkflowBinding": "owner"}


def slow_to_end(**options):
    return Bench(document(**options), FakeConnection(engine=FakeEngine(cancel_seconds=60, kit=True)))


async def retry_all(bench):
    return [(await retry(bench.reaction, entry))[0] for entry in await bench.parked()]


@pytest.mark.parametrize(
    ("strategy", "deleted", "if_running", "waits", "seen"),
    [
        ("ResultKey", "TerminateWorkflow", None, True, [[0], [1, 2]]),
        ("Random", "TerminateWorkflow", None, False, [[0], [1, 2]]),
        ("ResultKey", "CancelWorkflow", None, True, [[0], [1, 2]]),
        ("Random", "CancelWorkflow", None, True, [[0], [1, 2]]),
        ("Random", "CancelWorkflow", "UseExisting", False, [[0], [1, 2]]),
        ("ResultKey", LEFT, None, True, [[0, 0], [1, 2]]),
        ("Random", LEFT, None, False, [[0, 0], [1, 2]]),
        ("Random", LEFT, "Wait", True, [[0, 0], [1, 2]]),
        ("ResultKey", RAISE, "Update", False, [[0, 0, 1, 2]]),
        ("ResultKey", None, None, False, [[0, 1, 2]]),
        ("ResultKey", {"Action": "TerminateWorkflow", "When": "v > `0`"}, None, False, [[0, 1, 2]]),
        ("ResultKey", None, "UseExisting", False, [[0, 2]]),
        ("ResultKey", None, "Restart", True, [[0], [1, 2]]),
        ("Random", None, None, False, [[0], [1, 2]]),
    ],
)
@in_virtual_time
async def test_what_follows_a_return_depends_on_the_delete(strategy, deleted, if_running, waits, seen):
    bench = slow_to_end(InstanceIdStrategy=strategy, DeletedAction=deleted, IfRunning=if_running)
    seconds = await bench.deliver(*history(row(1, 0, busy=60), None, V[1], V[2]))
    assert (bench.seen, await bench.parked()) == (seen, [])
    assert 60 <= seconds < 65 if waits else seconds < 2
    assert not any(run.got_old_result for run in bench.engine.runs)
    assert len(bench.engine.latest) == (1 if strategy == "ResultKey" else 2)


def test_a_return_that_is_an_update_goes_through_the_update_actions_from_the_last_values():
    updated = [
        RAISE | {"InputTransform": "[op, before.v, v]"},
        {"Action": "RestartWorkflow", "When": "v > `1`"},
    ]
    steps = outcomes(
        document(UpdatedAction=updated, DeletedAction=None), *history(V[0], None, V[0], None, V[2])
    )
    assert [step for step in steps if step[0] != "skip"] == [
        ("start", V[0]),
        ("raise", ["updated", 0, 2]),
        ("terminate", None),
        ("start", V[2]),
    ]


@in_virtual_time
async def test_the_update_and_an_event_of_the_add_itself_are_both_read():
    noted = RAISE | {"InputTransform": "{v: op}"}
    options = {
        "AddedAction": ["StartWorkflow", noted],
        "UpdatedAction": ["None", noted],
        "DeletedAction": None,
    }
    bench = slow_to_end(**options)
    await bench.deliver(*history(V[0], None, V[1]))
    assert bench.seen == [[0, "added", "updated", "added"]]


@in_virtual_time
async def test_forget_erases_the_last_values_and_the_return_is_still_an_update():
    bench, (add, delete, back) = Bench(document(DeletedAction=None)), history(row(1, "secret"), None, V[1])
    await bench.deliver(add, delete)
    await forget(bench.reaction, bench.query, "1")
    assert "secret" not in str(bench.state.stored)
    await bench.deliver(back)
    assert bench.seen == [["secret", 1]]


@in_virtual_time
async def test_a_row_whose_workflow_was_ended_leaves_no_values_in_the_ledger():
    bench = Bench(document())
    await bench.deliver(*history(row(1, "secret"), None))
    assert "secret" not in str(bench.state.stored)


@in_virtual_time
async def test_a_return_waits_for_a_kit_workflow_that_is_ending_by_itself():
    bench, (add, *rest) = slow_to_end(DeletedAction=None), history(V[0], None, V[1])
    await bench.deliver(add)
    bench.engine._end(bench.engine.runs[0], "cancel", "COMPLETED", None)
    await bench.deliver(*rest)
    assert bench.seen == [[0], [1]]


@in_virtual_time
async def test_under_random_ids_explain_lists_the_runs_that_nothing_ended():
    bench = Bench(document(InstanceIdStrategy="Random", DeletedAction=None))
    await bench.deliver(*history(V[0], None, V[1], None, V[2]))
    listed = (await explain(bench.reaction, bench.query, "1"))["instances"]
    assert [each["instanceId"] for each in listed] == [run.instance for run in reversed(bench.engine.runs)]


@pytest.mark.parametrize("options", [{}, {"InstanceIdStrategy": "Random", "IfRunning": "Wait"}])
@in_virtual_time
async def test_a_run_that_does_not_end_parks_the_start_until_it_has(options):
    bench = Bench(document(DeletedAction=RAISE, **options))
    assert 600 <= await bench.deliver(*history(V[0], None, V[1], V[2])) < 610
    (entry,), (old,) = await bench.parked(), bench.engine.runs
    assert "End it and retry" in entry.reason and entry.target.instance == old.instance
    assert await retry_all(bench) == ["parked again"]
    await bench.engine.terminate(old.instance, None)
    assert await retry_all(bench) == ["retried"]
    assert (bench.seen[1:], await bench.parked()) == ([[2]], [])


@in_virtual_time
async def test_the_other_remedy_for_such_a_start_sends_the_old_run_the_row():
    first = Bench(document(DeletedAction=RAISE, WaitForEnd="5s"))
    assert await first.deliver(*history(V[0], None, V[1])) < 10
    assert await retry_all(Bench(document(DeletedAction=RAISE, IfRunning="Update"), first.connection)) == [
        "retried"
    ]
    assert first.seen == [[0, 0, 1]]


@in_virtual_time
async def test_a_terminate_pauses_the_run_at_once_and_ends_it_when_its_activity_is_over():
    bench, (add, delete) = Bench(document()), history(row(1, 0, busy=30), None)
    await bench.deliver(add)
    with pytest.raises(RetryLater):
        await bench.reaction.handle(delete)
    (run,) = bench.engine.runs
    assert (run.state, run.is_paused) == ("RUNNING", True)
    await Bench(document(), bench.connection).deliver(delete)
    assert (run.state, run.left_work_open) == ("TERMINATED", False)


@pytest.mark.parametrize(
    ("options", "seconds"), [({}, 600), ({"WaitForEnd": 0}, 0), ({"properties": BINDING}, 0)]
)
@in_virtual_time
async def test_a_run_that_cannot_be_shown_idle_keeps_its_id_and_later_changes_follow_the_new_one(
    options, seconds
):
    bench = Bench(document(**options))
    *burst, update, delete = history(row(1, 0, busy=3600), None, V[1], V[2], V[3], None)
    assert seconds <= await bench.deliver(*burst) < seconds + 5
    await bench.one_by_one(update, delete)
    assert bench.seen == [[0], [1, 2, 3]]
    assert [(run.instance, run.state) for run in bench.engine.runs] == [
        ("test-1", "TERMINATED"),
        ("test-1-r1-421e9113", "TERMINATED"),
    ]


@in_virtual_time
async def test_through_a_binding_each_restart_has_an_id_of_its_own_and_plan_names_the_same():
    options, bodies = document(properties=BINDING, UpdatedAction="RestartWorkflow"), history(*V)
    bench = Bench(options)
    await bench.one_by_one(*bodies)
    ids = [step["instanceId"] for step in planned(options, *bodies) if step["outcome"] == "start"]
    assert [run.instance for run in bench.engine.runs] == ids and len(set(ids)) == len(V)


def test_a_suffix_leaves_a_legal_id_however_long_the_key_is():
    ids = {suffixed_id("x" * 63 + end, number) for end in "ab" for number in (1, 2, 1000)}
    assert len(ids) == 6 and all(len(id) <= 64 and id.startswith("x" * 40) for id in ids)


@pytest.mark.parametrize("pauses", [1, 2])
@in_virtual_time
async def test_a_run_that_its_pause_jams_is_terminated_and_never_resumed(pauses):
    """The second pause may be another query's, an operator's, or a repeat of our own."""
    bench = Bench(document())
    pause, bench.engine.jams = bench.engine.pause, lambda: True

    async def pause_so_often(instance):
        for _ in range(pauses):
            await pause(instance)

    bench.engine.pause = pause_so_often
    assert await bench.deliver(*history(row(1, 0, busy=50), None, V[1])) < 5
    old, new = bench.engine.runs
    assert (old.state, new.instance, new.got_old_result) == ("TERMINATED", suffixed_id("test-1", 1), False)
    assert not bench.engine.calls["resume"]


@pytest.mark.parametrize("strategy", ["Random", "ResultKey"])
@pytest.mark.parametrize("updated", ["RestartWorkflow", RAISE | {"IfMissing": "Start"}])
@in_virtual_time
async def test_a_start_that_waited_too_long_is_overtaken_by_the_run_that_an_update_starts(strategy, updated):
    options = {"InstanceIdStrategy": strategy, "DeletedAction": "CancelWorkflow", "UpdatedAction": updated}
    bench = slow_to_end(WaitForEnd="5s", **options)
    *stays, update, delete = history(V[0], None, V[1], V[2], None)
    await bench.one_by_one(*stays)
    await asyncio.sleep(60)
    await bench.deliver(update)
    (entry,) = await bench.parked()
    assert await retry(bench.reaction, entry) == ("kept", reasons.OVERTAKEN)
    await bench.deliver(delete)
    await asyncio.sleep(61)
    assert [run.state for run in bench.engine.runs] == ["COMPLETED"] * 2


@pytest.mark.parametrize(
    ("updated", "result"),
    [("RestartWorkflow", "kept"), (RAISE | {"IfMissing": "Start"}, "kept"), ("StartWorkflow", "retried")],
)
@in_virtual_time
async def test_any_parked_start_is_overtaken_by_a_run_that_took_its_place(updated, result):
    options = {"InstanceIdStrategy": "Random", "UpdatedAction": updated}
    fails_on_text = {"Action": "StartWorkflow", "InputTransform": "{v: abs(v)}"}
    bench = Bench(document(AddedAction=fails_on_text, **options))
    await bench.one_by_one(*history(row(1, "text"), V[1]))
    assert await retry_all(Bench(document(**options), bench.connection)) == [result]


@pytest.mark.parametrize("kit", [False, True])
@pytest.mark.parametrize("updated", [RAISE, RAISE | {"IfMissing": "Park"}, [RAISE, RAISE]])
@in_virtual_time
async def test_a_return_is_a_start_after_all_if_the_old_run_ends_just_before_its_update(kit, updated):
    engine = FakeEngine(kit=kit)
    bench = Bench(document(DeletedAction=None, UpdatedAction=updated), FakeConnection(engine=engine))
    add, delete, back = history(V[0], None, V[1])
    await bench.one_by_one(add, delete)
    read_status = engine.status

    async def end_after_one_look(instance):
        status, engine.status = await read_status(instance), read_status
        engine._finish(engine.runs[0], "COMPLETED")
        return status

    engine.status = end_after_one_look
    await bench.deliver(back)
    assert (bench.seen, await bench.parked()) == ([[0], [1]], [])


def test_a_return_is_an_update_only_for_the_workflow_that_goes_on():
    audit = {"Action": "StartWorkflow", "WorkflowName": "Audit", "InstanceIdStrategy": "Random"}
    steps = outcomes(document(DeletedAction=None, UpdatedAction=[RAISE, audit]), *history(V[0], None, V[1]))
    assert [step for step in steps if step[0] != "skip"] == [("start", V[0]), ("raise", V[1])]


@pytest.mark.parametrize(("back", "seen"), [("secret", ["secret"]), (1, ["secret", 1])])
@in_virtual_time
async def test_a_digest_of_a_deleted_row_is_enough_where_no_update_reads_its_values(back, seen):
    bench = Bench(document(DeletedAction=None, IgnoreFields="dice"))
    *stay, add = history(row(1, "secret", dice=1), None, row(1, back, dice=2))
    await bench.one_by_one(*stay)
    assert "secret" not in str(bench.state.stored)
    await bench.deliver(add)
    assert bench.seen == [seen]


@pytest.mark.parametrize("changes_before", [1, 2, 3])
@in_virtual_time
async def test_a_forgotten_row_leaves_no_values_even_where_an_update_reads_them(changes_before):
    bench = Bench(document(DeletedAction=None, UpdatedAction=RAISE | {"InputTransform": "{v: before.v}"}))
    *stay, back = history(row(1, "secret"), row(1, "secret too"), None, V[1])
    await bench.one_by_one(*stay[:changes_before])
    await forget(bench.reaction, bench.query, "1")
    await bench.one_by_one(*stay[changes_before:])
    assert "secret" not in str(bench.state.stored)
    await bench.deliver(back)
    assert bench.seen == [["secret", "secret", None]]


async def reconcile(bench, path, rows, **remedies):
    path.write_text(json.dumps(rows))
    async with read_result_set(bench.query, str(path), allow_empty=True) as result:
        await Reconciler(bench.reaction, bench.query, result, Remedies(**remedies)).run(lambda _: None)


@pytest.mark.parametrize("returns", [1, 2, 5])
@pytest.mark.parametrize("first", ["add", "adopt", "update", "delete"])
@in_virtual_time
async def test_a_new_ledger_finds_the_run_that_has_a_suffix(first, returns, tmp_path):
    old = Bench(document(properties=BINDING))
    await old.one_by_one(*history(*[V[0], None] * returns, V[1]))
    new = Bench(document(properties=BINDING, LedgerGeneration=2), old.connection)
    add, *updates, delete = history(V[1], V[2], V[3], None, first=20)
    if first == "adopt":
        await reconcile(new, tmp_path / "rows.json", [V[1]], adopt=True)
    await new.deliver(*{"add": [add, *updates], "delete": []}.get(first, updates))
    await new.deliver(delete)
    assert new.seen[returns:] == [[1] if first == "delete" else [1, 2, 3]]
    assert {run.state for run in new.engine.runs} == {"TERMINATED"}


@in_virtual_time
async def test_a_second_reconcile_ends_the_run_that_an_interrupted_one_left_paused(tmp_path):
    bench = Bench(document())
    await bench.deliver(*history(row(1, 0, busy=30)))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(reconcile(bench, tmp_path / "rows.json", [], apply=True), 10)
    await asyncio.sleep(3600)
    (run,) = bench.engine.runs
    assert (run.state, run.is_paused) == ("RUNNING", True)
    await reconcile(Bench(document(), bench.connection), tmp_path / "rows.json", [], apply=True)
    assert run.state == "TERMINATED"
