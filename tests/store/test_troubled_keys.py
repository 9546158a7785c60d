"""Values that are damaged, or that the first release wrote in a form that it could not read, on real stores."""

import asyncio
import json
import urllib.request

import pytest

from drasi_workflows.dapr.sidecar import Reply
from drasi_workflows.dapr.state_errors import describe
from drasi_workflows.errors import Damaged, Unavailable
from drasi_workflows.store.documents import Documents
from drasi_workflows.store.index import Index
from tests.support import servers
from tests.support.stack import unique

HEALTHY = [f"healthy-{n}" for n in range(50)]


@pytest.fixture
async def documents(redis_store, start_sidecar, checked):
    return Documents(await checked(start_sidecar(redis_store)))


def save_as_the_first_release_did(sidecar, texts):
    saves = [
        {"key": key, "value": text, "options": {"concurrency": "first-write"}} for key, text in texts.items()
    ]
    url = f"http://127.0.0.1:{sidecar.http_port}/v1.0/state/statestore"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(urllib.request.Request(url, json.dumps(saves).encode()), timeout=30).close()


async def read_among_healthy_keys(documents, key):
    *healthy, result = await asyncio.gather(*map(documents.get, [*HEALTHY, key]), return_exceptions=True)
    assert [each.text for each in healthy] == HEALTHY
    return result


async def put_healthy_keys(documents):
    assert all(await asyncio.gather(*(documents.put(key, key, None) for key in HEALTHY)))


@pytest.mark.parametrize("kind", ["mongodb", "encrypted"])
async def test_what_the_first_release_wrote_is_read_exactly(kind, start_sidecar, checked, tmp_path):
    parts = [f"large-0123456789abcdef-{n}" for n in range(2)]
    texts = {
        "record": '{"v":1, "n":9007199254740993,"s":"<é\x7f \\" \\\\x41 \U0001f3f4\U000e0067 語"}',
        "page": "one two#0123456789abcdef",
        "start": "5",
    }
    with servers.state_store("sqlite" if kind == "encrypted" else kind, actors=False) as store:
        sidecar = start_sidecar(*(servers.encrypted(store, tmp_path) if kind == "encrypted" else [store]))
        large = {"large": "parts:" + ",".join(parts), parts[0]: '{"a":"\x7f', parts[1]: 'b"}'}
        save_as_the_first_release_did(sidecar, texts | large)
        documents = Documents(await checked(sidecar))
        await put_healthy_keys(documents)
        for key, text in (texts | {"large": '{"a":"\x7fb"}'}).items():
            old = await read_among_healthy_keys(documents, key)
            assert old.text == text
            assert await documents.put(key, "new", old)


async def test_bytes_that_are_no_text_damage_only_their_own_document(documents, own_redis):
    await put_healthy_keys(documents)
    wrongly_wrapped = [json.dumps('{"drasi-base64":"' + rest) for rest in ('!"}', '/w=="}', "")]
    for garbage in [b"no JSON", b'"\xff"', b"{}", b"null", b"", b'"parts:healthy-1"', *wrongly_wrapped]:
        key = unique()
        await documents.put(key, "whole", None)
        servers.redis_command(own_redis, "HSET", key, "data", garbage)
        damaged = await read_among_healthy_keys(documents, key)
        assert isinstance(damaged, Damaged) and damaged.document == ("", "1", ()), garbage
        assert await documents.put(key, "new", damaged.document)
        assert (await read_among_healthy_keys(documents, key)).text == "new"


async def test_a_damaged_page_hides_no_other_and_stops_no_addition(documents, own_redis, caplog):
    for name in "abc":
        await Index(documents, "index").add(name)
    servers.redis_command(own_redis, "HSET", "index-1", "data", b"\xff")
    await Index(documents, "index").add("d")
    assert [page async for page in Index(documents, "index").pages()] == [["a"], [], ["c"], ["d"]]
    assert "index-1" in caplog.text


async def test_a_value_under_another_encryption_key_is_unavailable_alone(
    redis_store, start_sidecar, checked, tmp_path
):
    earlier, documents = [
        Documents(await checked(start_sidecar(*servers.encrypted(redis_store, tmp_path)))) for _ in range(2)
    ]
    await earlier.put("locked", "text", None)
    await put_healthy_keys(documents)
    error = await read_among_healthy_keys(documents, "locked")
    assert isinstance(error, Unavailable) and "give Dapr the key" in str(error)


async def test_a_full_or_dead_store_is_unavailable_with_daprs_error(documents, own_redis):
    await documents.put("old", "first", None)
    old = await documents.get("old")
    servers.redis_command(own_redis, "CONFIG", "SET", "maxmemory", 1)
    for key, replacing in [("new", None), ("old", old)]:
        with pytest.raises(Unavailable, match=r"ERR_STATE_SAVE: .*OOM command not allowed"):
            await documents.put(key, "second", replacing)
    own_redis.process.kill()
    with pytest.raises(Unavailable, match="connection refused"):
        await documents.get("old")
    own_redis.process.start().wait_until(lambda: servers.is_listening(own_redis.port), "Redis")
    assert await documents.get("old") is None


@pytest.mark.parametrize(
    "echo", ["'Ann Lovelace'", '"Lovel', r"Jos\u00e9", "José", "(pin)=(42)", "line two", r"{\"name\":\"Ann"]
)
def test_a_value_that_the_store_quotes_is_left_out_of_the_error(echo):
    sent = json.dumps(
        {"name": "Ann Lovelace", "friend": "José", "pin": 42, "note": "line\ntwo"}, ensure_ascii=False
    )
    body = json.dumps({"errorCode": "ERR_STATE_SAVE", "message": f"too long:\n{echo} for column"}).encode()
    assert describe(Reply(500, body, {}), [sent]) == "HTTP 500 ERR_STATE_SAVE: too long: ... for column"
