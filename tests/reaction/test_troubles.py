"""One trouble stops only itself, and what an operator does about it touches nothing else."""

import asyncio
import json

import pytest

from drasi_workflows.core import actions
from drasi_workflows.errors import RetryLater, Unavailable, Unclear
from drasi_workflows.operations.explain import explain
from drasi_workflows.operations.forget import forget
from drasi_workflows.operations.reconcile import Reconciler, Remedies
from drasi_workflows.operations.result_set import read_result_set
from drasi_workflows.operations.retry import retry
from drasi_workflows.runtime.redelivery import NATIVE_TOPIC, holds_up_stream
from drasi_workflows.transports.pump import pump
from tests.support.fakes import CountingState, FakeConnection, FakeEngine
from tests.support.messages import EPOCH_MS, document, history, packed, row
from tests.support.planned import Bench
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(5)]


def two_workflows():
    added = [{"Action": "StartWorkflow", "WorkflowName": name} for name in ("Audit", "Once")]
    return document(AddedAction=added, InstanceIdStrategy="Random", IfMissing="Park")


def damage(bench, part, text="{"):
    (key,) = (key for key in bench.state.stored if part in key and "page" not in key)
    bench.state.stored[key] = bench.state.stored[key]._replace(text=text)


async def retry_all(bench):
    return [await retry(bench.reaction, entry) for entry in await bench.parked()]


@in_virtual_time
async def test_a_retry_goes_only_to_the_workflow_that_its_entry_was_parked_for():
    bench = Bench(two_workflows())
    await bench.one_by_one(*history(*V[:2]))
    for _ in range(2):
        assert [result for result, _ in await retry_all(bench)] == ["parked again"]
    bench.engine.runs[1].state = "RUNNING"
    assert await retry_all(bench) == [("retried", None)]
    assert (bench.seen, await bench.parked()) == ([[0, 1], [0, 1]], [])


@in_virtual_time
async def test_an_action_that_misses_two_workflows_has_an_entry_for_each():
    bench, (add, update) = Bench(two_workflows()), history(*V[:2])
    await bench.deliver(add)
    bench.engine.runs[0].state = "FAILED"
    await bench.deliver(update)
    assert [entry.target.workflow for entry in await bench.parked()] == ["Audit", "Once"]


@in_virtual_time
async def test_a_retry_of_an_overtaken_change_says_so_and_keeps_its_entry():
    bench, (add, missed, later) = Bench(document(IfMissing="Park")), history(*V[:3])
    await bench.deliver(add)
    bench.engine.runs[0].state = "FAILED"
    await bench.deliver(missed)
    bench.engine.runs[0].state = "RUNNING"
    await bench.deliver(later)
    for _ in range(2):
        ((result, reason),) = await retry_all(bench)
        assert (result, reason.partition(":")[0]) == ("kept", "overtaken")
    assert bench.seen == [[0, 2]]


@in_virtual_time
async def test_a_bad_row_that_was_overtaken_before_its_retry_is_not_called_retried():
    misspelt, (add, missed, later) = Bench(document(KeyField="typo")), history(*V[:3], step=5)
    await misspelt.deliver(missed)
    bench = Bench(document(), misspelt.connection)
    await bench.one_by_one(add, later)
    ((result, reason),) = await retry_all(bench)
    assert (result, reason.partition(":")[0]) == ("parked again", "late")
    assert [entry.change.after for entry in await bench.parked()] == [V[1]]


@in_virtual_time
async def test_reconcile_leaves_a_row_alone_that_is_newer_than_the_views_time(tmp_path):
    bench, findings = Bench(document()), []
    await bench.one_by_one(packed(1, None, V[0], time_ms=EPOCH_MS + 9000), packed(2, None, row(2)))
    view = [{"header": {"sequence": 2, "timestamp": EPOCH_MS + 20}}, {"data": row(2)}]
    (path := tmp_path / "view.json").write_text(json.dumps(view))
    async with read_result_set(bench.query, str(path), allow_empty=False) as result:
        await Reconciler(bench.reaction, bench.query, result, Remedies(apply=True)).run(findings.append)
    assert sorted(finding[:2] for finding in findings) == [("1", "newer"), ("2", "in step")]
    assert bench.engine.runs[0].state == "RUNNING"


@pytest.mark.parametrize(
    "text", ["{", '{"v":2,"record":{"key":1}}', '{"v":2,"record":{"key":"1"},"after_is_row":[4]}']
)
@in_virtual_time
async def test_the_changes_of_a_damaged_record_are_parked_until_it_is_erased(text):
    bench, (add, first, second) = Bench(document()), history(*V[:3])
    await bench.deliver(add)
    damage(bench, "record", text)
    assert await bench.one_by_one(first, packed(4, None, row(2))) < 1
    (entry,) = await bench.parked()
    assert entry.reason.startswith("damaged record") and json.loads(entry.content)["sequence"] == 2
    assert "forget" in (await explain(bench.reaction, bench.query, "1"))["summary"]
    assert await forget(bench.reaction, bench.query, "1") == (True, 1)
    await bench.deliver(second)
    assert bench.seen == [[0, 2], [0]]


@in_virtual_time
async def test_a_damaged_frontier_is_begun_again_and_a_damaged_parked_entry_can_be_dropped():
    bench, (add, update) = Bench(document()), history(*V[:2])
    await bench.one_by_one(add, b"no event")
    damage(bench, "frontier")
    damage(bench, "parked")
    await Bench(document(), bench.connection).deliver(update)
    (entry,) = await bench.parked()
    assert (bench.seen, entry.reason.partition(":")[0]) == ([[0, 1]], "damaged entry")
    assert await bench.reaction.parked.remove(entry) and await bench.parked() == []


@pytest.mark.parametrize("where", ["rules", "call"])
@in_virtual_time
async def test_a_bug_in_one_keys_work_parks_its_change_with_the_cause_and_no_values(
    where, monkeypatch, caplog
):
    bench = Bench(document())
    owner, name = (actions, "act") if where == "rules" else (bench.engine, "start")
    original = getattr(owner, name)

    def with_a_bug(*arguments):
        if "secret" in str(arguments):
            raise KeyError(str(arguments))
        return original(*arguments)

    monkeypatch.setattr(owner, name, with_a_bug)
    await bench.reaction.handle(packed(1, addedResults=[row(1, "secret"), row(2)]))
    (entry,) = await bench.parked()
    assert entry.reason.startswith("internal error: KeyError") and bench.seen == [[0]]
    assert "with_a_bug" in caplog.text and "'v'" not in caplog.text
    monkeypatch.undo()
    assert await retry_all(bench) == [("retried", None)]
    assert bench.seen == [[0], ["secret"]]


class DeadApp(FakeEngine):
    def __init__(self, hangs_in):
        super().__init__()
        setattr(self, hangs_in, self.hang)
        self.error = Unavailable if hangs_in == "status" else Unclear

    async def hang(self, *_):
        await asyncio.sleep(10)
        raise self.error("no answer")


@pytest.mark.parametrize("hangs_in", ["start", "status"])
@in_virtual_time
async def test_a_dead_app_with_600_changes_does_not_hold_up_another_querys_row(hangs_in):
    options, connection, dead = document(), FakeConnection(), DeadApp(hangs_in)
    options["spec"]["queries"]["dead"] = options["spec"]["queries"]["orders"] | {"WorkflowAppId": "dead"}
    connection.engine = lambda route: dead if route.app_id else connection.fake_engine
    bench, now, waits = Bench(options, connection), asyncio.get_running_loop().time, []
    finished = asyncio.Event()

    async def queue():
        for key in range(1, 601):
            yield packed(key, None, row(key), query="dead"), None
        for key in range(1, 21):
            yield packed(key, None, row(key)), sent_at[key - 1]
            await asyncio.sleep(sent_at[key] - now())
        await finished.wait()

    async def handle(job):
        await bench.reaction.handle(job[0])
        if job[1] is not None:
            waits.append(now() - job[1])
            if len(waits) == 20:
                finished.set()

    sent_at = [3 * n for n in range(21)]
    work = asyncio.create_task(pump(queue(), handle, patience_seconds=3600))
    await asyncio.wait_for(finished.wait(), 600)
    work.cancel()
    assert max(waits) < 2


@in_virtual_time
async def test_a_key_that_the_store_cannot_serve_is_handed_back_and_holds_up_no_stream():
    bench, (add, first, second) = Bench(document()), history(*V[:3])
    await bench.deliver(add)
    (sick,) = (key for key in bench.state.stored if "record" in key)
    read = bench.state.read

    async def failing_for_one(keys):
        if sick in keys:
            raise Unavailable("its key is gone")
        return await read(keys)

    bench.state.read = failing_for_one
    with pytest.raises(RetryLater) as handed_back:
        await asyncio.wait_for(bench.reaction.handle(first, transport=NATIVE_TOPIC), 5)
    assert not holds_up_stream(handed_back.value) and await bench.parked() == []
    bench.state.read = read
    await bench.one_by_one(second, first)
    assert bench.seen == [[0, 1, 2]]


@in_virtual_time
async def test_a_lease_does_not_run_out_while_its_owner_cannot_reach_the_store():
    bench, (add, first, second) = Bench(document(), FakeConnection(CountingState())), history(*V[:3])
    await bench.deliver(add)
    raise_event = bench.engine.raise_event

    async def then_the_store_fails(*call):
        bench.engine.raise_event = raise_event
        await raise_event(*call)
        await asyncio.sleep(0.5)
        bench.state.down = True
        asyncio.get_running_loop().call_later(30, setattr, bench.state, "down", False)

    bench.engine.raise_event = then_the_store_fails
    await asyncio.gather(bench.deliver(first), Bench(document(), bench.connection).deliver(second))
    assert bench.seen == [[0, 1, 2]]


@in_virtual_time
async def test_a_closed_reaction_hands_back_whatever_it_is_given():
    bench = Bench(document())
    await bench.reaction.close()
    with pytest.raises(RetryLater, match="stopping"):
        await bench.reaction.handle(packed(1))
