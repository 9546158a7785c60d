"""One contract, for three real stores that each signal a conflict their own way, and for the fake."""

import asyncio
import json

import pytest

from drasi_workflows.config import load_text
from drasi_workflows.dapr.state import Write
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.documents import Documents
from drasi_workflows.store.index import Index
from drasi_workflows.transports.pump import pump
from tests.support import servers
from tests.support.fakes import FakeConnection, FakeEngine, FakeState
from tests.support.messages import document, history, row
from tests.support.stack import connection_to, unique


@pytest.fixture(scope="module", params=[*servers.STORE_KINDS, "fake"])
def sidecar(request, dapr):
    if request.param == "fake":
        yield None
        return
    with servers.state_store(request.param, actors=False) as store:
        running = dapr.sidecar(unique(), [store])
        yield running
        running.process.kill()


@pytest.fixture
async def state(sidecar):
    connection = connection_to(sidecar) if sidecar else FakeConnection(FakeState())
    state = connection.state("statestore")
    await connection.check(load_text(json.dumps(document())))
    yield state
    await connection.close()


async def test_text_comes_back_exactly(state, name):
    text = '{"n":9007199254740993,"s":"é \\u0000 <\\"\u2028 😀"}'
    assert await Documents(state).put(name, text, None)
    assert (await Documents(state).get(name)).text == text
    assert await Documents(state).get(f"{name}-absent") is None


async def test_of_many_creates_or_updates_from_one_reading_exactly_one_wins(state, name):
    read = None
    for round in range(3):
        wins = await asyncio.gather(*(Documents(state).put(name, f"{round} {n}", read) for n in range(8)))
        read = await Documents(state).get(name)
        assert wins.count(True) == 1
        assert read.text == f"{round} {wins.index(True)}"


async def test_a_conflict_in_a_bulk_write_fails_only_its_own_key(state, name):
    documents = Documents(state)
    assert await state.write([Write(f"{name}-3", "theirs", None)])
    wins = await asyncio.gather(*(documents.put(f"{name}-{n}", "ours", None) for n in range(40)))
    stored = await documents.get_all([f"{name}-{n}" for n in range(40)])
    assert wins == [n != 3 for n in range(40)]
    assert [each.text for each in stored] == ["ours" if won else "theirs" for won in wins]


async def test_a_stale_etag_or_a_key_written_twice_in_one_batch_fails_only_itself(state, name):
    documents, keys = Documents(state), [f"{name}-{n}" for n in range(4)]
    await asyncio.gather(*(documents.put(key, "first", None) for key in keys))
    read = await documents.get_all(keys)
    assert await documents.put(keys[0], "theirs", read[0])
    assert await asyncio.gather(*map(documents.put, keys, ["ours"] * 4, read)) == [False, True, True, True]
    assert sorted(await asyncio.gather(*(documents.put(name, text, None) for text in "ab"))) == [False, True]


async def test_a_text_larger_than_dapr_takes_is_kept_in_parts_that_go_with_it(state, name):
    documents, text = Documents(state), '😀"' * 1_000_000
    assert await documents.put(name, text, None)
    large = await documents.get(name)
    assert large.text == text and len(large.parts) == 5
    assert await documents.put(name, "small", large)
    assert await state.read(large.parts) == {}


async def test_a_deleted_key_can_be_created_again(state, name):
    documents = Documents(state)
    await documents.put(name, "first", None)
    await documents.delete(name, await documents.get(name))
    assert await documents.put(name, "second", None)


async def test_an_index_holds_every_name_from_several_writers(state, name):
    async def add(index, names):
        for each in names:
            await index.add(each)

    await add(Index(Documents(state), name), [f"early{n}" for n in range(40)])
    await asyncio.gather(*(add(Index(Documents(state), name), [f"{w}{n}" for n in range(10)]) for w in "abc"))
    names = [each async for page in Index(Documents(state), name).pages() for each in page]
    assert set(names) == {f"early{n}" for n in range(40)} | {f"{w}{n}" for w in "abc" for n in range(10)}


async def test_a_name_added_again_by_a_new_process_gets_a_page_of_its_own(state, name):
    for _ in range(2):
        await Index(Documents(state), name).add("same")
    assert [page async for page in Index(Documents(state), name).pages()] == [["same"], ["same"]]


async def test_three_replicas_that_all_get_every_message_apply_each_once_in_order(state, name):
    engine, config = FakeEngine(), load_text(json.dumps(document(name)))
    bodies = [
        body
        for key in range(30)
        for body in history(*(row(key, v) for v in range(6)), first=1 + key, step=30)
    ]

    async def replica(order):
        async def queue():
            for body in order:
                yield body

        async with Reaction(config, FakeConnection(state, engine)) as reaction:
            await pump(queue(), reaction.handle)

    await asyncio.gather(replica(bodies), replica(bodies[::-1]), replica(bodies[1::2] + bodies[::2]))
    assert [[value["v"] for value in run.seen] for run in engine.runs] == [list(range(6))] * 30
