"""One contract, for real stores that each have their own limits and signs of a conflict, and for the fake."""

import asyncio
import json

import pytest

from drasi_workflows.config import load_text
from drasi_workflows.dapr.state import SMALL_VALUE_BYTES, Write
from drasi_workflows.errors import Damaged, Unavailable
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.documents import Documents
from drasi_workflows.store.index import Index
from drasi_workflows.transports.pump import pump
from tests.support import servers
from tests.support.fakes import FakeConnection, FakeEngine, FakeState
from tests.support.messages import document, history, row
from tests.support.stack import connection_to, unique

ENCRYPTED = ["encrypted sqlite", "encrypted azure-tables"]
TEXTS = [
    '{"n":9007199254740993,"s":"é \\u0000 <\\"\u2028 😀"}',
    *["", " ", "null", "5", '"quoted"', '{ "a": "<" }', "$value", "a||b", "back\\x7f"],
    *["\x7f", "\x00", "\a\v\r\n", "\ud800", "\ud83d\ude00", "\uffff", "\U0010ffff"],
    "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    *["parts:", "parts:a,b", "parts:0123456789abcdef*2", '{"drasi-base64":"YQ=="}', '{"drasi-base64":"'],
    "".join(map(chr, [*range(0x20, 0x7F), *range(0x80, 0xD800), *range(0xE000, 0x10000)])),
    "\x85\u2028\ufeff\ufffe",
]


@pytest.fixture(scope="module", params=[*servers.STORE_KINDS, *ENCRYPTED, "fake"])
def sidecar(request, dapr):
    if request.param == "fake":
        yield None
        return
    with servers.state_store(request.param.removeprefix("encrypted "), actors=False) as store:
        components = servers.encrypted(store, dapr.folder) if request.param in ENCRYPTED else [store]
        running = dapr.sidecar(unique(), components)
        yield running
        running.process.kill()


@pytest.fixture
async def state(sidecar):
    connection = connection_to(sidecar) if sidecar else FakeConnection(FakeState())
    state = connection.state("statestore")
    await connection.check(load_text(json.dumps(document())))
    yield state
    await connection.close()


async def test_texts_that_share_a_batch_all_come_back_exactly(state, name):
    documents, keys = Documents(state), [f"{name}-{n}" for n in range(len(TEXTS))]
    assert all(await asyncio.gather(*map(documents.put, keys, TEXTS, [None] * len(keys))))
    assert [each.text for each in await documents.get_all(keys)] == TEXTS
    assert await documents.get(f"{name}-absent") is None


@pytest.mark.parametrize("character", ["<", "語", "😀"])
async def test_a_text_can_grow_past_the_size_of_a_small_value(state, name, character):
    documents, read = Documents(state), None
    full = SMALL_VALUE_BYTES // len(character.encode())
    for length in (SMALL_VALUE_BYTES // 6, full, full + 1, 40_000, 1):
        assert await documents.put(name, character * length, read)
        read = await documents.get(name)
        assert read.text == character * length


async def test_a_key_that_dapr_refuses_fails_no_other_key_of_its_batch(sidecar, state, name):
    documents, keys = Documents(state), [f"{name}-{n}" for n in range(8)]
    everyone = [*keys, f"{name}||refused"] if sidecar else keys
    wins = await asyncio.gather(*(documents.put(key, key, None) for key in everyone), return_exceptions=True)
    read = await asyncio.gather(*map(documents.get, everyone), return_exceptions=True)
    assert wins[:8] == [True] * 8 and [each.text for each in read[:8]] == keys
    assert all(isinstance(error, Unavailable) for error in wins[8:] + read[8:])


async def test_a_document_that_lost_a_part_is_damaged_and_can_be_overwritten(state, name):
    documents = Documents(state)
    await documents.put(name, "x" * 400_001, None)
    whole = await documents.get(name)
    await state.delete(whole.parts[-1])
    with pytest.raises(Damaged, match=f"lost a part of {name}") as raised:
        await documents.get(name)
    assert raised.value.document[:2] == ("", whole.etag)
    assert await documents.put(name, "new", raised.value.document)
    assert (await documents.get(name)).text == "new" and await state.read(whole.parts) == {}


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
    assert large.text == text and len(large.parts) >= 5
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
