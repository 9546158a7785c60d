"""No source time, reset or clock freezes a row or repeats a change."""

import asyncio

import pytest

from drasi_workflows import RetryLater
from drasi_workflows.core import commands
from drasi_workflows.core.record import Snapshot
from drasi_workflows.operations.retry import retry
from tests.support import virtual_time
from tests.support.messages import EPOCH_MS, document, history, packed, row, signal, unpacked
from tests.support.planned import FIRST, Bench, outcomes
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(10)]
HOUR_MS = 3_600_000
LATER = EPOCH_MS + 60_000


def with_sequence(step):
    return lambda index, before, after, time_ms: packed(1 + step * index, before, after, time_ms=time_ms)


def without_sequence(index, before, after, time_ms):
    return unpacked(time_ms, before, after)


@pytest.mark.parametrize("message", [with_sequence(1), with_sequence(7), without_sequence])
@pytest.mark.parametrize(("ahead", "lost"), [(1, 2), (1, 3), (0, 1)])
@in_virtual_time
async def test_a_time_that_is_an_hour_ahead_and_a_lost_message_freeze_nothing(message, ahead, lost):
    bench, rows = Bench(document()), [None, *V[:6], None]
    for index in range(7):
        if index != lost:
            time_ms = EPOCH_MS + 1000 * index + HOUR_MS * (index == ahead)
            await bench.deliver(message(index, rows[index], rows[index + 1], time_ms))
    assert (bench.seen, bench.engine.runs[0].state) == ([[0, 1, 2, 3, 4, 5]], "TERMINATED")


@pytest.mark.parametrize("first", [1, 800])
@pytest.mark.parametrize("signal_comes_last", [False, True])
@in_virtual_time
async def test_a_bootstrap_with_no_times_updates_changed_rows_and_starts_returned_ones(
    first, signal_comes_last
):
    bench = Bench(document(InstanceIdStrategy="Random"))
    await bench.one_by_one(
        signal(first, "bootstrapStarted" if first == 1 else "running", time_ms=EPOCH_MS),
        *(packed(first + key, None, row(key), time_ms=0) for key in (1, 2, 3)),
        packed(first + 4, row(3), None),
    )
    again = [
        signal(1, "bootstrapStarted", time_ms=LATER),
        *(packed(1 + key, None, row(key, int(key == 2)), time_ms=0) for key in (1, 2, 3)),
    ]
    await bench.deliver(*(reversed(again) if signal_comes_last else again))
    await bench.deliver(*again)
    assert (bench.seen, await bench.parked()) == ([[0], [0, 1], [0], [0]], [])


@pytest.mark.parametrize("first", [1, 100])
@in_virtual_time
async def test_a_query_that_is_made_again_at_once_goes_on(first):
    bench, soon = Bench(document()), EPOCH_MS + first * 10 + 100
    await bench.one_by_one(*history(*V[:3], first=first))
    await bench.one_by_one(packed(1, None, V[5], time_ms=soon), packed(2, V[5], V[6], time_ms=soon + 1))
    assert bench.seen == [[0, 1, 2, 5, 6]]


@in_virtual_time
async def test_a_reset_is_seen_although_an_earlier_time_was_an_hour_ahead():
    bench = Bench(document())
    await bench.one_by_one(packed(1, None, V[0]), packed(2, V[0], V[1], time_ms=EPOCH_MS + HOUR_MS))
    await bench.one_by_one(*(packed(n, V[n], V[n + 1], time_ms=LATER + n) for n in range(1, 5)))
    assert bench.seen == [[0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize("together", [False, True])
@in_virtual_time
async def test_without_a_sequence_a_timers_result_is_applied_although_its_time_is_older(together):
    bench = Bench(document())
    bodies = [unpacked(1000, None, V[0]), unpacked(9000, V[0], V[1]), unpacked(5000, V[1], V[2])]
    await (bench.deliver if together else bench.one_by_one)(*bodies, unpacked(9500, V[2], V[3]))
    await bench.deliver(*bodies)
    assert (bench.seen, bench.causes) == ([[0, 1, 2, 3]], ["duplicate"] * 3)


@pytest.mark.parametrize("together", [False, True])
@in_virtual_time
async def test_the_same_change_twice_in_one_millisecond_is_parked_as_a_doubt_and_can_be_retried(together):
    bench, there, back = Bench(document()), unpacked(2, V[0], V[1]), unpacked(2, V[1], V[0])
    await bench.deliver(unpacked(1, None, V[0]))
    await (bench.deliver if together else bench.one_by_one)(there, back, there)
    (entry,) = await bench.parked()
    assert (bench.seen, entry.reason.partition(":")[0]) == ([[0, 1, 0]], "doubt")
    assert await retry(bench.reaction, entry) == ("retried", None)
    assert bench.seen == [[0, 1, 0, 1]]


@in_virtual_time
async def test_the_halves_of_an_unpacked_update_are_one_update_although_the_add_is_applied_first():
    bench = Bench(document(ReorderWindow=0))
    await bench.one_by_one(unpacked(1, None, V[0]), unpacked(2, None, V[1]), unpacked(2, V[0], None))
    assert (bench.seen, bench.engine.runs[0].state, bench.causes) == ([[0, 1]], "RUNNING", ["returned"])


@pytest.mark.parametrize("skew_ms", [25_000, -HOUR_MS])
@in_virtual_time
async def test_a_replica_whose_clock_is_wrong_takes_over_no_live_lease(skew_ms):
    bench = Bench(document())
    skewed = Bench(document(), bench.connection, clock=lambda: virtual_time.clock() + skew_ms)
    raise_event = bench.engine.raise_event

    async def slowly(*call):
        await raise_event(*call)
        await asyncio.sleep(3)

    bench.engine.raise_event = slowly
    bodies = history(*V)
    await asyncio.gather(bench.deliver(*bodies), skewed.deliver(*bodies))
    assert bench.seen == [list(range(10))]


@in_virtual_time
async def test_a_clock_that_steps_back_lengthens_no_wait():
    step_ms = 0
    bench = Bench(document(Debounce="2s"), clock=lambda: virtual_time.clock() - step_ms)
    work = asyncio.create_task(bench.deliver(*history(*V[:3], first=10, step=5)))
    for _ in range(2):
        await asyncio.sleep(0.2)
        step_ms += HOUR_MS
    assert await work < 6
    assert bench.seen == [[0, 2]]


@in_virtual_time
async def test_a_change_that_is_in_flight_when_a_bootstrap_begins_stays_before_it():
    bench = Bench(document())
    await bench.warm_up()
    await bench.deliver(packed(FIRST, None, V[0]))
    bootstrap = [signal(1, "bootstrapStarted", time_ms=LATER), packed(2, None, V[2], time_ms=0)]
    assert await bench.deliver(packed(FIRST + 1, V[0], V[1]), *bootstrap) < 1
    assert bench.seen == [[0, 1, 2]]


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("first", [1, 5000])
@in_virtual_time
async def test_a_backlog_that_spans_a_reset_keeps_its_order_in_run_and_in_plan(first, whole):
    rows = [None, V[0], V[1], V[0], V[1], V[2], None]
    places = [(first + n, EPOCH_MS + n) for n in range(3)] + [
        (1 + n, EPOCH_MS + 2 * HOUR_MS + n) for n in range(3)
    ]
    bodies = [
        packed(n, *rows[i : i + 2], time_ms=time_ms, partial=not whole)
        for i, (n, time_ms) in enumerate(places)
    ]
    bench = Bench(document())
    await bench.deliver(*bodies)
    assert (bench.seen, bench.engine.runs[0].state) == ([[0, 1, 0, 1, 2]], "TERMINATED")
    assert [payload["v"] for _, payload in outcomes(document(), *reversed(bodies))] == [0, 1, 0, 1, 2, 2]


@in_virtual_time
async def test_a_history_of_many_bootstraps_can_be_replayed():
    bench, bodies = Bench(document()), []
    for epoch in range(10):
        began = EPOCH_MS + epoch * 60_000
        bodies += [
            signal(1, "bootstrapStarted", time_ms=began),
            packed(2, None, row(1, 2 * epoch), time_ms=0),
        ]
        bodies += [packed(3, row(1, 2 * epoch), row(1, 2 * epoch + 1), time_ms=began + 10)]
    await bench.one_by_one(*bodies, *bodies)
    assert (bench.seen, set(bench.causes)) == ([list(range(20))], {"duplicate"})


@in_virtual_time
async def test_a_bootstrap_after_a_reconcile_still_updates_a_changed_row():
    bench = Bench(document())
    await bench.one_by_one(signal(1, "bootstrapStarted", time_ms=EPOCH_MS), packed(2, None, V[0]))
    snapshot = Snapshot(900, EPOCH_MS + 1000)
    await bench.reaction.command(
        bench.query, "1", lambda record: commands.take_row(bench.query, record, V[1], snapshot, adopt=False)
    )
    await bench.one_by_one(signal(1, "bootstrapStarted", time_ms=LATER), packed(2, None, V[2], time_ms=0))
    assert bench.seen == [[0, 1, 2]]


@pytest.mark.parametrize("time_ms", [0, EPOCH_MS + 5])
@in_virtual_time
async def test_an_unpacked_bootstrap_of_an_unchanged_row_parks_nothing(time_ms):
    bench = Bench(document())
    await bench.one_by_one(unpacked(EPOCH_MS, None, V[0]), unpacked(EPOCH_MS + 5, V[0], V[1]))
    assert await bench.deliver(unpacked(time_ms, None, V[1])) < 1
    assert bench.causes == ["unchanged"]


@pytest.mark.parametrize("is_warm", [False, True])
@in_virtual_time
async def test_several_bootstraps_in_one_backlog_keep_their_order(is_warm):
    bench, bodies = Bench(document()), []
    if is_warm:
        await bench.warm_up()
        await asyncio.sleep(1)
    for epoch, (added, updated) in enumerate([(0, 1), (0, 2), (3, None)], 1):
        began = EPOCH_MS + epoch * 60_000
        bodies += [signal(1, "bootstrapStarted", time_ms=began), packed(2, None, V[added], time_ms=0)]
        bodies += [signal(3, "bootstrapCompleted", time_ms=began + 5)]
        bodies += [packed(4, V[added], V[updated], time_ms=began + 10)] if updated else []
    assert await bench.deliver(*bodies) < 1
    assert bench.seen == [[0, 1, 0, 2, 3]]
    assert [payload["v"] for _, payload in outcomes(document(), *bodies)] == [0, 1, 0, 2, 3]


@pytest.mark.parametrize("together", [False, True])
@in_virtual_time
async def test_a_second_file_that_uses_the_same_numbers_and_times_again_goes_on(together):
    bench, first = Bench(document()), history(*V[:3])
    await bench.deliver(*first)
    await (bench.deliver if together else bench.one_by_one)(packed(1, V[2], V[3]), packed(2, V[3], V[4]))
    await bench.one_by_one(*first, packed(3, V[4], None))
    assert (bench.seen, bench.engine.runs[0].state) == ([[0, 1, 2, 3, 4]], "TERMINATED")


@pytest.mark.parametrize(("has_signal", "expected"), [(True, [0, 1, 2, 3]), (False, [0, 1, 3])])
@in_virtual_time
async def test_a_change_from_before_a_reset_that_was_taken_for_the_newest_does_not_freeze_its_row(
    has_signal, expected
):
    bench = Bench(document())
    first = signal(1, "bootstrapStarted" if has_signal else "running", time_ms=LATER)
    await bench.one_by_one(
        first, packed(2, None, V[0], time_ms=LATER + 1), packed(9000, V[0], V[1], time_ms=EPOCH_MS)
    )
    await bench.one_by_one(
        packed(3, V[0], V[2], time_ms=LATER + HOUR_MS), packed(4, V[2], V[3], time_ms=LATER + HOUR_MS + 1)
    )
    assert bench.seen[0][-1] == 3 and set(expected) <= set(bench.seen[0])


@in_virtual_time
async def test_a_number_that_follows_on_from_the_old_ones_does_not_overtake_the_reset_before_it():
    bench = Bench(document())
    await bench.one_by_one(packed(1, None, V[0]), packed(2, V[0], V[1]))
    await asyncio.sleep(60)
    again = [packed(1, None, row(2), time_ms=LATER), packed(3, row(2), row(2, 1), time_ms=LATER + 1)]
    await bench.deliver(*again)
    assert (bench.seen, bench.causes) == ([[0, 1], [0, 1]], [])


@in_virtual_time
async def test_a_waiting_change_with_no_time_is_applied_once_although_it_comes_again_after_a_reset():
    bench, timeless = Bench(document()), packed(104, V[1], V[0], time_ms=0, partial=True)
    await bench.deliver(packed(100, None, V[0], partial=True), packed(101, row(2), row(2, 1), partial=True))
    with pytest.raises(RetryLater):
        await bench.reaction.handle(timeless)
    await bench.deliver(packed(1, row(2, 1), row(2, 2), time_ms=LATER, partial=True))
    await bench.deliver(timeless)
    assert bench.seen[0] == [0, 1, 0]


@in_virtual_time
async def test_a_straggler_with_a_number_only_a_little_higher_does_not_freeze_its_row():
    bench = Bench(document())
    await bench.one_by_one(packed(1, None, V[0], time_ms=LATER), packed(9, V[0], V[1], time_ms=EPOCH_MS))
    await bench.one_by_one(packed(3, V[0], V[2], time_ms=LATER + 10_000))
    assert (bench.seen[0][-1], bench.causes) == (2, [])


@in_virtual_time
async def test_a_late_change_is_not_taken_for_a_reset_because_a_timers_result_overtook_it():
    bench = Bench(document())
    await bench.one_by_one(packed(1, None, V[0]), packed(5, V[0], V[1], time_ms=EPOCH_MS - HOUR_MS))
    await bench.deliver(packed(4, V[1], V[0], time_ms=LATER))
    assert (bench.seen, bench.causes) == ([[0, 1]], ["late"])
