"""What the runtime does while the store or the engine fails, and what it leaves behind when it is closed."""

import asyncio

import pytest

from drasi_workflows.errors import RetryLater, Unavailable, Unclear, Unusable
from drasi_workflows.runtime.breaker import Breaker
from drasi_workflows.runtime.redelivery import LIBRARY, NATIVE_TOPIC, holds_up_stream
from drasi_workflows.transports.pump import pump
from tests.support.fakes import CountingState, FakeConnection
from tests.support.messages import document, history, packed, row
from tests.support.planned import Bench
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(3)]


class TroubledState(CountingState):
    """Its calls can be slow, and some keys can be unreadable, as those under a lost encryption key are."""

    def __init__(self):
        super().__init__()
        self.seconds = 0
        self.unreadable = set()

    async def read(self, keys):
        await asyncio.sleep(self.seconds)
        locked = {key: Unavailable("its key is gone") for key in keys if key in self.unreadable}
        return await super().read(keys) | locked

    def lock_all_but_the_querys_own(self):
        self.unreadable = {key for key in self.stored if "frontier" not in key and "query" not in key}


async def checked_bench():
    bench = Bench(document(), FakeConnection(TroubledState()))
    await bench.reaction.check()
    return bench


async def aiter_of(*jobs):
    for job in jobs:
        yield job


@in_virtual_time
async def test_in_an_outage_a_message_is_handed_back_in_time_though_its_rows_have_no_worker_yet():
    bench, keys = await checked_bench(), range(2100)
    bench.state.down = True
    bodies = [
        packed(1, addedResults=[row(key) for key in keys[:2000]]),
        packed(2, addedResults=[row(key) for key in keys[2000:]]),
    ]
    async with asyncio.timeout(LIBRARY.holds_seconds + 2):
        answers = await asyncio.gather(*map(bench.reaction.handle, bodies), return_exceptions=True)
    assert all(map(holds_up_stream, answers))
    bench.state.down = False
    await bench.deliver(*bodies)
    assert bench.seen == [[0]] * len(keys)


@in_virtual_time
async def test_an_outage_is_known_for_as_long_as_it_lasts_though_each_try_takes_seconds():
    bench = await checked_bench()
    bench.state.down, bench.state.seconds = True, 3
    with pytest.raises(Unavailable):
        await bench.reaction.handle(packed(1, None, V[0]))
    for _ in range(100):
        await asyncio.sleep(0.3)
        assert bench.reaction.services.outage.error
    bench.state.down, bench.state.seconds = False, 0
    await bench.deliver(packed(1, None, V[0]))
    assert not bench.reaction.services.outage.error


@in_virtual_time
async def test_a_row_that_cannot_be_read_is_no_outage_though_all_that_was_written_with_it_is_unreadable():
    bench, (add, first, second) = await checked_bench(), history(*V)
    await bench.deliver(add)
    bench.state.unreadable = {key for key in bench.state.stored if "record" in key}
    asyncio.get_running_loop().call_later(5, bench.state.unreadable.clear)
    await bench.deliver(first)
    bench.state.lock_all_but_the_querys_own()
    with pytest.raises(RetryLater) as handed_back:
        await asyncio.wait_for(bench.reaction.handle(second, transport=NATIVE_TOPIC), 2)
    assert not holds_up_stream(handed_back.value)


@in_virtual_time
async def test_a_file_with_a_row_that_the_store_never_serves_ends_with_the_stores_error():
    bench, (add, update) = await checked_bench(), history(*V[:2])
    await bench.deliver(add)
    bench.state.unreadable = {key for key in bench.state.stored if "record" in key}
    with pytest.raises(Unavailable, match="its key is gone"):
        async with asyncio.timeout(60):
            await pump(aiter_of(update, packed(3, None, row(2))), bench.reaction.handle, patience_seconds=10)
    assert bench.seen == [[0], [0]]


@in_virtual_time
async def test_a_message_that_cannot_be_parked_keeps_no_other_row_waiting_for_a_lost_change():
    bench, (add, _, behind_gap) = await checked_bench(), history(*V)
    await bench.one_by_one(add, b"no event")
    bench.state.unreadable = {key for key in bench.state.stored if "parked" in key}
    parking = asyncio.create_task(bench.deliver(b"no event"))
    assert await bench.deliver(behind_gap) < 2 * LIBRARY.reorder_window_ms / 1000
    parking.cancel()


@in_virtual_time
async def test_closing_in_an_outage_does_not_wait_for_each_row():
    bench = await checked_bench()
    bench.state.down = True
    with pytest.raises(Unavailable):
        await bench.reaction.handle(packed(1, addedResults=[row(key) for key in range(500)]))
    async with asyncio.timeout(1):
        await bench.reaction.close()


@pytest.mark.parametrize(
    "body",
    [packed(1, None, V[0]), packed(9, None, V[0]), b"no event"],
    ids=["reading its record", "reading the frontier", "being parked"],
)
@in_virtual_time
async def test_nothing_outlives_a_close_and_the_message_in_flight_is_handed_back(body):
    bench = await checked_bench()
    await asyncio.sleep(1)
    bench.state.seconds = 60
    handling = asyncio.create_task(bench.reaction.handle(body))
    await asyncio.sleep(0.1)
    await bench.reaction.close()
    with pytest.raises(RetryLater):
        await asyncio.wait_for(handling, 3)
    assert asyncio.all_tasks() == {asyncio.current_task()}


@in_virtual_time
async def test_a_damaged_mark_of_where_the_parked_list_begins_hides_no_entry():
    bench = await checked_bench()
    await bench.one_by_one(b"first", b"second")
    await bench.reaction.parked.remove((await bench.parked())[0])
    assert len(await bench.parked()) == 1
    (key,) = (key for key in bench.state.stored if key.endswith("-start"))
    for text in ("{", "-3", "parts:lost"):
        bench.state.stored[key] = bench.state.stored[key]._replace(text=text)
        assert [entry.content for entry in await bench.parked()] == [b"second"]


async def hang():
    await asyncio.sleep(10)
    raise Unclear("no answer")


async def answer():
    await asyncio.sleep(0.01)
    return "answered"


@in_virtual_time
async def test_instances_that_hang_again_and_again_keep_no_healthy_one_from_its_call():
    breaker = Breaker()

    def call_the_hanging():
        return asyncio.gather(*(breaker.call(id, hang) for id in "abc"), return_exceptions=True)

    await call_the_hanging()
    again = call_the_hanging()
    await asyncio.sleep(1)
    assert not breaker.is_blocked and await breaker.call("healthy", answer) == "answered"
    assert [type(error) for error in await again] == [Unclear, Unavailable, Unavailable]


@in_virtual_time
async def test_a_refusal_shows_that_the_engine_answers_again():
    async def refuse():
        await answer()
        raise Unusable("too large")

    breaker = Breaker()
    with pytest.raises(Unclear):
        await breaker.call("a", hang)
    refused, other = await asyncio.gather(
        breaker.call("b", refuse), breaker.call("c", answer), return_exceptions=True
    )
    assert (type(refused), other) == (Unusable, "answered")
