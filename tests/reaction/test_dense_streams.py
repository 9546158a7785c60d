"""Rows that return to earlier values, on streams whose numbers show what is missing."""

import asyncio

import pytest

from drasi_workflows import RetryLater
from drasi_workflows.operations.forget import forget
from drasi_workflows.runtime.redelivery import FUNCTIONS_QUEUE, SERVICE_BUS, STORAGE_QUEUE
from tests.support.fakes import CountingState, FakeConnection
from tests.support.messages import document, history, packed, row
from tests.support.planned import FIRST, Bench
from tests.support.virtual_time import in_virtual_time


def values(*versions, key=1, first=FIRST, **columns):
    return history(*(row(key, version, **columns) for version in versions), first=first)


async def after(seconds, work):
    await asyncio.sleep(seconds)
    return await work


async def warm(options=None, connection=None):
    bench = Bench(options or document(), connection or FakeConnection(CountingState()))
    await bench.warm_up()
    return bench


@pytest.mark.parametrize(("transport", "hidden"), [(STORAGE_QUEUE, 15), (FUNCTIONS_QUEUE, 600)])
@in_virtual_time
async def test_a_change_that_chains_waits_for_the_messages_that_a_dead_replica_hides(transport, hidden):
    bench, (add, to_1, to_0, to_2) = await warm(), values(0, 1, 0, 2)
    await bench.deliver(add)
    other = Bench(document(), bench.connection)
    await asyncio.gather(
        other.deliver(to_2, transport=transport),
        after(hidden, bench.deliver(to_0, to_1, transport=transport)),
    )
    assert bench.seen == [[0, 1, 0, 2]]


@in_virtual_time
async def test_with_nothing_missing_no_change_waits_on_either_of_two_replicas():
    bench = await warm()
    replicas, bodies = (bench, Bench(document(), bench.connection)), values(*[0, 1] * 10)
    seconds = [await after(0.3, replicas[index % 2].deliver(body)) for index, body in enumerate(bodies)]
    assert (max(seconds), bench.seen) == (0, [[0, 1] * 10])


@in_virtual_time
async def test_one_missing_number_holds_up_no_change_that_chains():
    bench, (add, _) = await warm(), values(0, 1)
    assert await bench.one_by_one(add, packed(FIRST + 2, row(1, 0), row(1, 1))) == 0
    assert bench.seen == [[0, 1]]


@in_virtual_time
async def test_a_hole_is_given_up_once_for_all_keys_and_what_fills_it_later_is_parked():
    bench, (add, to_1, to_0, to_2) = await warm(), values(0, 1, 0, 2)
    await bench.deliver(add)
    assert 30 <= await bench.deliver(to_2) < 35
    assert await Bench(document(), bench.connection).deliver(packed(FIRST + 4, None, row(2))) < 1
    await bench.one_by_one(to_1, to_0, to_1)
    assert (bench.seen, bench.causes) == ([[0, 2], [0]], ["late"] * 3)
    assert [entry.change.after["v"] for entry in await bench.parked()] == [1, 0]


@in_virtual_time
async def test_a_stream_whose_holes_keep_being_given_up_goes_by_chaining():
    bench = await warm()
    waits = [await bench.deliver(packed(FIRST + 3 * key + 2, None, row(key))) for key in range(6)]
    assert [seconds > 1 for seconds in waits] == [True, True, True, False, False, False]


@in_virtual_time
async def test_a_settle_that_the_user_sets_means_chaining_on_a_dense_stream_too():
    bench, (add, _, _, to_2) = await warm(document(Settle="1s")), values(0, 1, 0, 2)
    assert await bench.one_by_one(add, to_2) == pytest.approx(1, abs=0.01)


@in_virtual_time
async def test_a_small_message_does_not_overtake_large_ones():
    bench, keys = Bench(document()), range(1100)
    await bench.deliver(packed(10, addedResults=[row(key) for key in keys]))

    def all_rows(number, before, now):
        return packed(
            number, updatedResults=[{"before": row(key, before), "after": row(key, now)} for key in keys]
        )

    await bench.deliver(all_rows(20, 0, 1), all_rows(30, 1, 0), packed(40, row(1099, 0), row(1099, 2)))
    assert bench.seen.count([0, 1, 0]) == 1099
    assert [value["v"] for value in bench.engine.latest["test-1099"].seen] == [0, 1, 0, 2]


@pytest.mark.parametrize("step", [1, 5])
@in_virtual_time
async def test_large_changes_that_their_record_has_no_room_for_keep_their_place(step):
    bench = Bench(document(Inbox=True))
    add, *updates = history(*(row(1, version % 2, text="x" * 20_000) for version in range(41)), step=step)
    await bench.deliver(add)
    bench.engine.latest["test-1"].is_paused = True
    for update in updates:
        with pytest.raises(RetryLater):
            await bench.reaction.handle(update)
    bench.engine.latest["test-1"].is_paused = False
    # The last one chains on from all that the record has room for, and comes long before the others.
    await asyncio.gather(bench.deliver(*updates[-2:]), after(5, bench.deliver(*reversed(updates[:-2]))))
    assert bench.seen == [[version % 2 for version in range(41)]]


@in_virtual_time
async def test_a_change_whose_message_never_comes_again_does_not_freeze_its_row():
    bench, (add, missing, erased, last) = await warm(), values(0, 1, 2, 3)
    await bench.deliver(add)
    with pytest.raises(RetryLater):
        await bench.reaction.handle(erased)
    await forget(bench.reaction, bench.query, "1")
    await bench.one_by_one(missing, last, erased)
    assert (bench.seen, bench.causes) == ([[0, 1, 3]], ["late"])


@pytest.mark.parametrize("step", [1, 5])
@pytest.mark.parametrize("transport", [SERVICE_BUS, FUNCTIONS_QUEUE])
@in_virtual_time
async def test_what_comes_during_an_outage_of_the_store_is_applied_before_what_comes_after_it(
    transport, step
):
    bench = Bench(document(), FakeConnection(CountingState()))
    add, *during, last = history(*(row(1, version) for version in (0, 1, 2, 0, 4)), step=step)
    await bench.deliver(add)
    bench.state.down = True
    # Each call is the message's only delivery, so none may be handed back.
    held = [
        asyncio.create_task(after(10 * n, bench.reaction.handle(body, transport=transport)))
        for n, body in enumerate(during)
    ]
    await asyncio.sleep(90)
    bench.state.down = False
    await asyncio.gather(Bench(document(), bench.connection).deliver(last, transport=transport), *held)
    assert bench.seen == [[0, 1, 2, 0, 4]]


@in_virtual_time
async def test_changes_that_were_handed_back_in_an_outage_are_still_not_overtaken():
    bench = Bench(document(), FakeConnection(CountingState()))
    add, to_1, to_0, to_2 = history(*(row(1, version) for version in (0, 1, 0, 2)), step=5)
    await bench.deliver(add)
    bench.state.down = True
    for body in (to_1, to_0):
        with pytest.raises(RetryLater):
            await bench.reaction.handle(body)
    bench.state.down = False
    await bench.one_by_one(to_2, to_1, to_0)
    assert bench.seen == [[0, 1, 0, 2]]


@in_virtual_time
async def test_a_replica_that_alone_is_cut_off_hands_its_messages_to_the_others_in_time():
    bench, (add, to_1, to_0, to_2) = await warm(), values(0, 1, 0, 2)
    await bench.deliver(add)
    own_way = CountingState()
    own_way.stored = bench.state.stored
    cut_off = Bench(document(), FakeConnection(own_way, bench.engine))
    await cut_off.reaction.check()
    own_way.down = True

    async def passed_on(body):
        with pytest.raises(RetryLater):
            await cut_off.reaction.handle(body, transport=STORAGE_QUEUE)
        await after(10, bench.deliver(body, transport=STORAGE_QUEUE))

    work = asyncio.gather(passed_on(to_1), passed_on(to_0), bench.deliver(to_2, transport=STORAGE_QUEUE))
    await asyncio.wait_for(work, 60)
    assert bench.seen == [[0, 1, 0, 2]]


@pytest.mark.parametrize("step", [1, 5])
@in_virtual_time
async def test_a_forgotten_rows_changes_keep_their_order(step):
    bench = Bench(document())
    add, *updates = history(*(row(1, version) for version in range(4)), step=step)
    await bench.deliver(add)
    await forget(bench.reaction, bench.query, "1")
    await asyncio.gather(*(after(n, bench.deliver(body)) for n, body in enumerate(reversed(updates))))
    assert bench.seen == [[0, 1, 2, 3]]


@in_virtual_time
async def test_where_nothing_was_missed_an_update_of_an_unknown_row_is_an_add_and_nothing_is_rebuilt():
    bench = Bench(document())
    first = packed(1, row(1, 0), row(1, 1, at="noon"))
    assert await bench.one_by_one(first, packed(2, row(1, 1, at="night"), row(1, 2, at="night"))) == 0
    assert bench.seen == [[1, 2]]


@pytest.mark.parametrize("options", [{}, {"AddedAction": "None", "WorkflowName": None}])
@in_virtual_time
async def test_an_update_of_an_unknown_row_reaches_a_workflow_that_runs_under_its_key_already(options):
    bench = Bench(document(**options))
    await bench.engine.start("Follow", "test-1", b'{"v": "own"}')
    await bench.deliver(packed(1, row(1, 0), row(1, 1)))
    assert bench.seen == [["own", 1]]


@in_virtual_time
async def test_after_attaching_to_a_running_query_only_the_first_unknown_row_waits():
    bench = Bench(document())
    assert await bench.deliver(packed(500, row(1, 0), row(1, 1))) >= 30
    assert await bench.deliver(packed(501, row(2, 0), row(2, 1))) == 0


@in_virtual_time
async def test_a_repeat_from_beyond_the_records_memory_does_nothing():
    bench, bodies = Bench(document(Inbox=True)), values(*[0, 1] * 600, first=1)
    await bench.deliver(*bodies)
    await bench.deliver(*bodies)
    assert (bench.seen, set(bench.causes)) == ([[0, 1] * 600], {"duplicate"})


@in_virtual_time
async def test_a_change_that_more_have_overtaken_than_its_record_remembers_is_parked():
    bench = Bench(document(Inbox=True))
    add, to_1, to_0, *rest = history(*(row(1, version % 2) for version in range(1300)), step=3)
    await bench.deliver(add, *rest)
    await bench.one_by_one(to_1, to_0, rest[0])
    assert (bench.causes, len(await bench.parked())) == (["late", "late", "duplicate"], 2)


@in_virtual_time
async def test_the_time_that_a_change_spent_in_an_outage_is_no_part_of_its_wait():
    bench, (add, to_1, to_0, to_2) = await warm(), values(0, 1, 0, 2)
    await bench.deliver(add)
    bench.state.down = True
    waiting = asyncio.create_task(bench.deliver(to_2, transport=FUNCTIONS_QUEUE))
    await asyncio.sleep(900)
    bench.state.down = False
    # A host that has gone since had handed these back for five minutes.
    await asyncio.gather(waiting, after(300, bench.deliver(to_1, to_0, transport=FUNCTIONS_QUEUE)))
    assert bench.seen == [[0, 1, 0, 2]]


@in_virtual_time
async def test_a_message_that_comes_round_during_an_outage_gives_up_no_hole():
    bench, (add, to_1, to_0, to_2) = await warm(), values(0, 1, 0, 2)
    await bench.deliver(add)
    waiting = asyncio.create_task(bench.deliver(to_2))
    await asyncio.sleep(5)
    bench.state.down = True
    await asyncio.sleep(100)
    bench.state.down = False
    await asyncio.gather(waiting, after(6, bench.deliver(to_1, to_0)))
    assert bench.seen == [[0, 1, 0, 2]]
