"""The ordering rules, one case at a time, through the real `Reaction` in virtual time."""

import asyncio

import pytest

from drasi_workflows import RetryLater
from drasi_workflows.operations.retry import retry
from drasi_workflows.runtime.redelivery import FUNCTIONS_HTTP
from tests.support.messages import EPOCH_MS, document, history, packed, row, unpacked
from tests.support.planned import Bench
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(10)]
HOUR = EPOCH_MS + 3_600_000


@in_virtual_time
async def test_a_change_behind_a_gap_is_handed_back_after_one_settle_and_applied_with_the_missing_one():
    bench, (add, first, second) = Bench(document()), history(*V[:3], first=10, step=2)
    await bench.deliver(add)
    began = asyncio.get_running_loop().time()
    with pytest.raises(RetryLater, match="earlier change"):
        await bench.reaction.handle(second)
    assert asyncio.get_running_loop().time() - began == pytest.approx(0.25, abs=0.01)
    await bench.deliver(first)
    assert bench.seen == [[0, 1, 2]]


@in_virtual_time
async def test_a_lost_update_is_rebuilt_after_the_window_and_parked_if_it_turns_up(caplog):
    bench, (add, lost, last) = Bench(document()), history(*V[:3], first=10, step=2)
    await bench.deliver(add)
    assert 30 <= await bench.deliver(last) < 35
    await bench.one_by_one(lost, last)
    assert (bench.seen, bench.causes) == ([[0, 1, 2]], ["late", "duplicate"])
    assert [(entry.change.before, entry.change.after) for entry in await bench.parked()] == [(V[0], V[1])]
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@in_virtual_time
async def test_downtime_alone_crosses_no_gap():
    bench, (add, first, second) = Bench(document()), history(*V[:3], first=10, step=2)
    for _ in range(2):
        with pytest.raises(RetryLater):
            await bench.reaction.handle(second)
        await asyncio.sleep(3600)
    await bench.deliver(first, add)
    assert bench.seen == [[0, 1, 2]]


@in_virtual_time
async def test_a_stream_in_sequence_pays_settle_once_however_its_keys_mix():
    bench = Bench(document())
    bodies = [packed(500 + n, None if n < 50 else row(n % 50), row(n % 50, n // 50)) for n in range(100)]
    assert await bench.one_by_one(*bodies) == pytest.approx(0.25, abs=0.01)
    assert bench.seen == [[0, 1]] * 50


@in_virtual_time
async def test_a_reset_and_re_bootstrap_restart_nothing_and_old_duplicates_stay_old():
    bench, before = Bench(document()), history(*V[:2], first=100)
    await bench.deliver(*before)
    await bench.deliver(packed(2, V[1], V[2], time_ms=HOUR + 1), packed(1, None, V[1], time_ms=HOUR))
    await bench.deliver(*before)
    assert (bench.seen, bench.causes) == ([[0, 1, 2]], ["unchanged", "duplicate", "duplicate"])


@in_virtual_time
async def test_a_reset_within_clock_skew_is_recognised_by_its_rows():
    bench, before = Bench(document()), history(*V[:2], first=100)
    await bench.one_by_one(*before, packed(1, V[1], V[2], time_ms=EPOCH_MS + 2000), *before)
    assert bench.seen == [[0, 1, 2]]


@in_virtual_time
async def test_an_update_from_before_a_reset_that_comes_last_is_not_taken_for_new():
    bench = Bench(document())
    await bench.one_by_one(packed(1, None, V[5], time_ms=HOUR), packed(900, V[3], V[4]))
    assert (bench.seen, bench.causes) == ([[5]], ["late"])


@in_virtual_time
async def test_sources_with_different_clocks_are_not_taken_for_a_reset():
    bench = Bench(document())
    await bench.deliver(packed(12, V[0], V[1]), packed(10, None, V[0], time_ms=HOUR))
    assert bench.seen == [[0, 1]]


@in_virtual_time
async def test_a_row_that_came_and_went_unseen_is_parked_and_gets_its_own_workflow_by_a_retry():
    bench = Bench(document(InstanceIdStrategy="Random", DeletedAction="None"))
    add, delete, again, update = history(V[0], None, V[1], V[2], first=10, step=2)
    await bench.one_by_one(again, add, delete, delete, add, update)
    assert (bench.seen, bench.causes) == ([[1, 2]], ["late"] * 4)
    results = [(await retry(bench.reaction, entry))[0] for entry in await bench.parked()]
    await bench.one_by_one(add)
    for entry in await bench.parked():
        await retry(bench.reaction, entry)
    assert (bench.seen, results) == ([[1, 2], [0]], ["retried", "kept"])


@in_virtual_time
async def test_an_overtaken_stay_never_touches_the_instance_that_has_its_id():
    bench = Bench(document())
    add, delete, again = history(V[0], None, V[1], first=10, step=2)
    await bench.one_by_one(again, add, delete)
    assert (bench.seen, bench.engine.runs[0].state, bench.causes) == ([[1]], "RUNNING", ["late"] * 2)


@pytest.mark.parametrize(("deleted", "runs"), [("TerminateWorkflow", []), ("None", [[0]])])
@in_virtual_time
async def test_a_delete_of_an_unknown_row_starts_it_unless_it_would_end_it(deleted, runs):
    bench = Bench(document(DeletedAction=deleted))
    await bench.deliver(packed(10, V[0], None))
    assert bench.seen == runs


@in_virtual_time
async def test_the_halves_of_an_unpacked_update_are_merged_while_they_wait():
    bench = Bench(document())
    await bench.deliver(unpacked(1, None, V[0]))
    with pytest.raises(RetryLater):
        await bench.reaction.handle(unpacked(2, None, V[1]))
    await bench.deliver(unpacked(2, V[0], None), unpacked(2, None, V[1]))
    assert (bench.seen, bench.engine.runs[0].state) == ([[0, 1]], "RUNNING")


@in_virtual_time
async def test_drasi_server_over_http_waits_for_nothing():
    body = b'{"operation":"UPDATE","queryId":"orders","sequenceId":9,"timestamp":"2027-01-02T00:00:00Z",'
    bench = Bench(document(Debounce="1s"))
    assert (
        await bench.deliver(
            body + b'"before":{"id":1,"v":0},"after":{"id":1,"v":1}}', transport=FUNCTIONS_HTTP
        )
        == 0
    )
    assert bench.seen == [[0, 1]]


@pytest.mark.parametrize("inbox", [False, True])
@in_virtual_time
async def test_a_hot_key_far_beyond_what_its_record_holds_arrives_whole_although_reversed(inbox):
    bench = Bench(document(Inbox=inbox))
    await bench.deliver(*reversed(history(*(row(1, v) for v in range(1200)), first=10, step=2)))
    assert bench.seen == [list(range(1200))]
    assert max(len(stored.text) for stored in bench.state.stored.values()) < 16_000


@in_virtual_time
async def test_debounce_makes_one_update_from_the_first_before_to_the_last_after():
    action = {"Action": "RaiseEvent", "EventName": "Changed", "InputTransform": "{v: [before.v, after.v]}"}
    bench, bodies = Bench(document(Debounce="1s", DebounceMaxWait="3s", UpdatedAction=action)), history(*V)

    async def after(seconds, body):
        await asyncio.sleep(seconds)
        await bench.deliver(body)

    await asyncio.gather(*(after(0.7 * n, body) for n, body in enumerate(bodies)))
    await bench.deliver(*bodies)
    assert bench.seen == [[0, [0, 5], [5, 9]]]


@in_virtual_time
async def test_a_delete_does_not_wait_for_debounce():
    bench = Bench(document(Debounce="1m"))
    assert await bench.deliver(*history(*V[:4], None)) < 1
    assert (bench.seen, bench.engine.runs[0].state) == ([[0, 3]], "TERMINATED")


@in_virtual_time
async def test_a_row_that_returns_within_delete_grace_is_an_update_and_one_that_does_not_ends():
    bench, (add, delete, again, last) = Bench(document(DeleteGrace="20s")), history(V[0], None, V[1], None)
    await bench.deliver(add)
    with pytest.raises(RetryLater, match="DeleteGrace"):
        await bench.reaction.handle(delete)
    await bench.one_by_one(again, delete)
    assert (bench.seen, bench.engine.runs[0].state) == ([[0, 1]], "RUNNING")
    assert 20 <= await bench.deliver(last) < 22
    assert bench.engine.runs[0].state == "TERMINATED"


@in_virtual_time
async def test_a_retry_of_a_bootstraps_late_add_starts_no_second_workflow():
    bench = Bench(document(InstanceIdStrategy="Random", DeletedAction="None"))
    await bench.one_by_one(packed(10, None, V[0]), packed(30, V[0], V[1]), packed(20, None, V[0]))
    assert [(await retry(bench.reaction, entry))[0] for entry in await bench.parked()] == ["kept"]
    assert bench.seen == [[0, 1]]
