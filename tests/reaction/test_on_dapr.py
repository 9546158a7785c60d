"""`Reaction.handle` against the real engine's own traps."""

import asyncio

import pytest

from drasi_workflows import RetryLater
from drasi_workflows.local import build_program
from tests.support.messages import document, history, packed, row
from tests.support.stack import Stack

V = [row(1, version) for version in range(4)]
LAST = row(1, 9, last=True)


async def reasons_parked(reaction):
    return [entry.reason async for entry in reaction.parked.entries()]


@pytest.mark.parametrize("strategy", ["ResultKey", "Random"])
async def test_a_start_delivered_again_after_completion_runs_nothing(stack, name, strategy):
    options, decisions = document(name, WorkflowName="Once", InstanceIdStrategy=strategy), []
    async with stack.reaction(options, observers=[decisions.append]) as reaction:
        await reaction.handle(packed(1, None, V[0]))
        stack.wait_for_status(decisions[0].instance_id, "COMPLETED")
        await reaction.handle(packed(1, None, V[0]))
    options["spec"]["queries"]["orders"]["LedgerGeneration"] = 2
    async with stack.reaction(options, observers=[decisions.append]) as without_its_ledger:
        await without_its_ledger.handle(packed(1, None, V[0]))
    assert [decision.cause for decision in decisions] == ["", "duplicate", "adopted"]
    assert stack.runs(decisions[0].instance_id) == {decisions[0].instance_id: [[V[0]]]}


async def test_on_1_17_copies_that_race_in_two_replicas_run_once(dapr, name):
    with Stack(dapr, daprd=build_program("daprd", "1.17.21")) as old:
        options = document(name, WorkflowName="Once")
        async with old.reaction(options) as one, old.reaction(options) as other:
            body = packed(1, addedResults=[row(key) for key in range(20)])
            await asyncio.gather(
                *(each.handle(body) for each in (one, other, one, other)), return_exceptions=True
            )
            await one.handle(body)
        old.expect(f"{name}-", {key: [[row(key)]] for key in range(20)})


async def test_restart_and_return_run_the_same_id_again_and_terminate_carries_its_payload(stack, name):
    deleted = {"Action": "TerminateWorkflow", "InputTransform": "{why: 'gone', v: v}"}
    async with stack.reaction(
        document(name, UpdatedAction="RestartWorkflow", DeletedAction=deleted)
    ) as reaction:
        await asyncio.gather(*map(reaction.handle, history(V[0], V[1], None, V[2], None)))
    stack.expect(f"{name}-", {1: [[V[0]], [V[1]], [V[2]]]})
    assert (stack.status(f"{name}-1"), stack.output(f"{name}-1")) == ("TERMINATED", {"why": "gone", "v": 2})


@pytest.mark.parametrize(
    ("if_missing", "outcomes", "runs"),
    [
        ("Skip", ["skip"], [[LAST]]),
        ("Park", ["park"], [[LAST]]),
        ("Start", ["start", "raise"], [[LAST], [V[1], V[1]]]),
    ],
)
async def test_a_raise_to_a_finished_instance_is_never_reported_as_delivered(
    stack, name, if_missing, outcomes, runs
):
    decisions, (add, update) = [], history(LAST, V[1])
    async with stack.reaction(document(name, IfMissing=if_missing), observers=[decisions.append]) as reaction:
        await reaction.handle(add)
        stack.wait_for_status(f"{name}-1", "COMPLETED")
        await reaction.handle(update)
    assert [decision.outcome for decision in decisions[1:]] == outcomes
    stack.expect(f"{name}-", {1: runs})


async def test_a_misspelt_workflow_name_parks_every_start(stack, name):
    async with stack.reaction(document(name, WorkflowName="Folow")) as reaction:
        await reaction.handle(packed(1, addedResults=[row(key) for key in range(40)]))
        assert (
            await reasons_parked(reaction) == ['workflow not registered: the app has none named "Folow"'] * 40
        )


async def test_a_payload_that_dapr_would_stall_on_is_parked_whole_while_a_large_one_runs(stack, name):
    large, huge = row(1, "x" * 1_500_000), row(2, "x" * 4_050_000)
    async with stack.reaction(document(name)) as reaction:
        await reaction.handle(packed(1, addedResults=[large, huge, row(3)]))
        (entry,) = [entry async for entry in reaction.parked.entries()]
    assert entry.reason.startswith("payload too large") and entry.change.after == huge
    stack.expect(f"{name}-", {1: [[large]], 3: [[row(3)]]})


async def test_a_payload_that_dapr_refuses_is_parked(dapr, name):
    with Stack(dapr, flags=["--max-body-size=1Mi"]) as strict:
        async with strict.reaction(document(name)) as reaction:
            await reaction.handle(packed(1, addedResults=[row(1, "x" * 1_200_000), row(2)]))
            assert [reason.partition(":")[0] for reason in await reasons_parked(reaction)] == [
                "refused by Dapr"
            ]
        strict.expect(f"{name}-", {2: [[row(2)]]})


async def test_a_stalled_instance_takes_nothing_so_its_changes_are_parked(stack, name):
    add, stall, update = history(row(1, "a" * 2_000_000), row(1, "b" * 2_020_000), V[0])
    async with stack.reaction(document(name)) as reaction:
        await reaction.handle(add)
        await reaction.handle(stall)
        stack.wait_for_status(f"{name}-1", "UNKNOWN")
        await reaction.handle(update)
        assert [reason.partition(":")[0] for reason in await reasons_parked(reaction)] == [
            "instance stalled"
        ] * 2


async def test_any_text_is_a_key(stack, name):
    keys, decisions = ["a/b", "a?b#c", "..", "", " ", "x" * 300, "漢字", "a||b", "\x00\n"], []
    async with stack.reaction(document(name), observers=[decisions.append]) as reaction:
        await reaction.handle(packed(1, addedResults=[row(key) for key in keys]))
        await reaction.handle(
            packed(2, updatedResults=[{"before": row(key), "after": row(key, 1)} for key in keys])
        )
    stack.expect(
        f"{name}-", {d.instance_id[len(name) + 1 :]: [[row(d.key), row(d.key, 1)]] for d in decisions}
    )
    assert len(stack.runs(name)) == len(keys)


async def test_with_no_workflow_app_a_start_is_handed_back_and_later_runs_once(dapr, name, monkeypatch):
    monkeypatch.setattr("drasi_workflows.dapr.sidecar.CALL_SECONDS", 1)
    monkeypatch.setattr("drasi_workflows.runtime.worker.LEASE_SECONDS", 3)
    with Stack(dapr) as stack:
        stack.app.kill()
        stack.sidecar.process.wait_until(lambda: not stack.sidecar.has_worker(), "the worker to leave")
        async with stack.reaction(document(name)) as reaction, asyncio.timeout(60):
            with pytest.raises(RetryLater, match="workflow app"):
                await reaction.handle(packed(1, None, V[0]))
            stack.app.start()
            while any(await asyncio.gather(reaction.handle(packed(1, None, V[0])), return_exceptions=True)):
                await asyncio.sleep(0.2)
            assert await reasons_parked(reaction) == []
        stack.expect(f"{name}-", {1: [[V[0]]]})
