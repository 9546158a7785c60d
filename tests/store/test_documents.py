"""Documents under faults that only a fake can time."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drasi_workflows.dapr.state import Write
from drasi_workflows.dapr.state_values import needs_wrapping, text_of, utf8, wrap
from drasi_workflows.errors import Unavailable
from drasi_workflows.store import parts
from drasi_workflows.store.documents import Documents
from tests.support.fakes import FakeState
from tests.support.virtual_time import in_virtual_time

LARGE = "x" * 900_000


class Meddling(FakeState):
    """Hands the next write of "key" to `meddle`, and reports that it failed."""

    meddle = None

    async def write(self, writes):
        if self.meddle and writes[0].key == "key":
            meddle, self.meddle = self.meddle, None
            await meddle(writes[0])
            return False
        return await super().write(writes)


async def holding(text):
    state = Meddling()
    documents = Documents(state)
    await documents.put("key", text, None)
    return state, documents, await documents.get("key")


@in_virtual_time
async def test_a_write_that_landed_unseen_and_was_replaced_leaves_only_the_stored_parts():
    state, documents, read = await holding(LARGE)

    async def land_and_be_replaced(write):
        other = Documents(state)
        state.write_one(*write)
        assert await other.put("key", LARGE + "theirs", await other.get("key"))

    state.meddle = land_and_be_replaced
    assert not await documents.put("key", LARGE + "ours", read)
    stored = await documents.get("key")
    assert stored.text == LARGE + "theirs" and set(state.stored) == {"key", *stored.parts}


@in_virtual_time
async def test_a_write_that_landed_keeps_its_parts_though_a_lagging_read_shows_another():
    state, documents, read = await holding("first")
    lagging = dict(state.stored)
    await documents.put("key", "second", read)

    async def read_once_from_behind(keys):
        del state.read
        return lagging

    async def land(write):
        state.write_one(*write)
        state.read = read_once_from_behind

    read, state.meddle = await documents.get("key"), land
    assert not await documents.put("key", LARGE, read)
    assert (await documents.get("key")).text == LARGE


@in_virtual_time
async def test_a_write_that_lands_late_on_a_deleted_key_finds_its_parts():
    state, documents, read = await holding("first")
    under_way = []

    async def linger(write):
        under_way.append(write)
        await state.delete("key")

    state.meddle = linger
    assert not await documents.put("key", LARGE, read)
    # Redis, MongoDB and Azure Table Storage create a missing key whatever the ETag.
    await state.write([Write("key", under_way[0].text, None)])
    assert (await documents.get("key")).text == LARGE


@in_virtual_time
async def test_a_write_that_landed_before_an_outage_keeps_its_parts():
    state, documents, read = await holding("first")

    async def down(keys):
        raise Unavailable("down")

    async def land(write):
        state.write_one(*write)
        state.read = down

    state.meddle = land
    with pytest.raises(Unavailable):
        await documents.put("key", LARGE, read)
    del state.read
    assert (await documents.get("key")).text == LARGE


@in_virtual_time
async def test_a_store_that_fills_up_in_mid_write_is_left_with_no_parts():
    class Small(FakeState):
        def write_one(self, *write):
            return len(self.stored) < 2 and super().write_one(*write)

    state = Small()
    with pytest.raises(Unavailable, match="takes no writes"):
        await Documents(state).put("key", LARGE, None)
    assert state.stored == {}


@in_virtual_time
async def test_many_parts_are_deleted_from_a_store_with_few_connections():
    class Pooled(FakeState):
        connections = asyncio.Semaphore(10)

        async def delete(self, key):
            if self.connections.locked():
                raise Unavailable("too many connections")
            async with self.connections:
                await asyncio.sleep(0.01)
                await super().delete(key)

    state = Pooled()
    documents = Documents(state)
    await documents.put("key", LARGE * 10, None)
    assert await documents.put("key", "small", await documents.get("key"))
    assert list(state.stored) == ["key"]


@in_virtual_time
async def test_a_part_that_shows_late_is_not_taken_for_lost():
    state, documents, read = await holding(LARGE)
    late = {read.parts[0]: state.stored.pop(read.parts[0])}
    asyncio.get_running_loop().call_later(0.3, state.stored.update, late)
    assert (await documents.get("key")).text == LARGE


@in_virtual_time
async def test_writes_that_all_hang_do_not_wait_for_each_other_one_by_one():
    class Hanging(FakeState):
        async def write(self, writes):
            await asyncio.sleep(10)
            return False

    documents = Documents(Hanging())
    puts = (documents.put(str(n), "text", None) for n in range(128))
    async with asyncio.timeout(120):
        errors = await asyncio.gather(*puts, return_exceptions=True)
    assert all(isinstance(error, Unavailable) for error in errors)


@given(st.text(st.characters(exclude_categories=())), st.integers(4, 40))
def test_any_text_is_cut_into_parts_that_fit_and_come_back(text, value_bytes):
    head, pieces = parts.split("key", text, value_bytes)
    sent = [wrap(piece) if needs_wrapping(piece) else piece for piece in pieces.values() or [head]]
    assert "".join(map(text_of, sent)) == text and parts.named_by("key", head) == list(pieces)
    assert all(len(utf8(text_of(each))) <= value_bytes for each in sent)
