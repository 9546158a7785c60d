"""The start-up check: on real stores that are well, full or down, and on a mock of stores that answer wrongly."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from drasi_workflows.config import load_text
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.connection import DaprConnection
from drasi_workflows.dapr.sidecar import CALL_SECONDS
from drasi_workflows.errors import ConfigError, Unavailable
from drasi_workflows.local import free_port
from drasi_workflows.store.documents import Documents
from drasi_workflows.transports.server import serving
from tests.support import servers
from tests.support.fakes import FakeState
from tests.support.messages import document

CONFIG = load_text(json.dumps(document()))


class MockSidecar:
    """Its store is right. Each subclass has one fault."""

    def __init__(self, type="state.other", capabilities=("ETAG",)):
        self.component = {"name": "statestore", "type": type}
        self.component |= {"capabilities": capabilities} if capabilities else {}
        self.store = FakeState()
        self.saves = []

    @asynccontextmanager
    async def connected(self):
        port = free_port()
        connection = DaprConnection(DaprSettings(f"http://127.0.0.1:{port}", f"127.0.0.1:{port}"))
        async with serving([web.route("*", "/{all:.*}", self.answer)], "127.0.0.1", port):
            try:
                yield connection
            finally:
                await connection.close()

    async def answer(self, request):
        if request.path == "/v1.0/metadata":
            return web.json_response({"id": "app", "components": [self.component]})
        if request.method == "DELETE":
            await self.store.delete(request.path.rpartition("/")[2])
            return web.Response(status=204)
        body = await request.json()
        if request.path.endswith("/bulk"):
            return web.json_response([await self.item(key) for key in body["keys"]])
        self.saves += body
        taken = [self.save(each["key"], each["value"], each.get("etag")) for each in body]
        return web.Response(status=204 if all(taken) else 409)

    async def item(self, key):
        stored = self.store.stored.get(key)
        return {"key": key} | ({"data": stored.text, "etag": stored.etag} if stored else {})

    def save(self, key, value, etag):
        return self.store.write_one(key, value, etag)

    def etag_of(self, key):
        return self.store.stored[key].etag if key in self.store.stored else None


class IgnoresFirstWrite(MockSidecar):
    def save(self, key, value, etag):
        return super().save(key, value, etag or self.etag_of(key))


class IgnoresETags(MockSidecar):
    def save(self, key, value, etag):
        return super().save(key, value, etag and self.etag_of(key))


class CutsValuesShort(MockSidecar):
    def save(self, key, value, etag):
        return super().save(key, value[:8000], etag)


class KeepsNothing(MockSidecar):
    def save(self, key, value, etag):
        return True


class ReturnsNoETags(MockSidecar):
    async def item(self, key):
        return await super().item(key) | {"etag": None}


class RestartsOnce(MockSidecar):
    def save(self, key, value, etag):
        return len(self.saves) == 1 or super().save(key, value, etag)


class KnowsOnlyAscii(MockSidecar):
    def save(self, key, value, etag):
        return super().save(key, value.encode("ascii", "replace").decode(), etag)


class HasLittleRoom(MockSidecar):
    def save(self, key, value, etag):
        return len(value) < 1000 and super().save(key, value, etag)


@pytest.mark.parametrize(
    ("sidecar", "fault"),
    [
        (MockSidecar("state.cassandra", ()), "lists no ETags"),
        (MockSidecar("state.memcached", ["TTL"]), "lists no ETags"),
        (MockSidecar("state.sqlserver"), "tells both that they were first"),
        (MockSidecar("state.oci.objectstorage"), "cannot create a key"),
        (IgnoresFirstWrite(), "let a second writer create"),
        (IgnoresETags(), "outdated ETag"),
        (CutsValuesShort(), "did not give back the 16,000 bytes"),
        (KeepsNothing(), "was not there"),
        (ReturnsNoETags(), "without an ETag"),
    ],
)
async def test_a_store_that_cannot_be_right_is_refused_by_name(sidecar, fault):
    expected = rf'"statestore" \({sidecar.component["type"]}\) cannot hold .*{fault}.* Use another store'
    async with sidecar.connected() as connection:
        with pytest.raises(ConfigError, match=expected):
            await connection.check(CONFIG)
    assert sidecar.store.stored == {}


@pytest.mark.parametrize("kind", [MockSidecar, RestartsOnce, KnowsOnlyAscii])
async def test_a_store_that_can_be_right_is_probed_once_and_then_keeps_text(kind):
    sidecar = kind()
    async with sidecar.connected() as connection:
        await asyncio.gather(connection.check(CONFIG), connection.check(CONFIG))
        await connection.check(CONFIG)
        assert len(sidecar.saves) == (5 if kind is RestartsOnce else 4) and sidecar.store.stored == {}
        documents = Documents(connection.state("statestore"))
        assert await documents.put("key", "é", None)
        assert (await documents.get("key")).text == "é"


async def test_a_store_with_room_for_small_values_only_is_not_refused():
    sidecar = HasLittleRoom()
    async with sidecar.connected() as connection:
        with pytest.raises(Unavailable, match="write of 16,000 bytes failed"):
            await connection.check(CONFIG)
    assert sidecar.store.stored == {}


async def test_a_probe_that_is_cancelled_leaves_nothing():
    class Cancels(MockSidecar):
        async def item(self, key):
            checking.cancel()
            return await super().item(key)

    sidecar = Cancels()
    async with sidecar.connected() as connection:
        checking = asyncio.create_task(connection.check(CONFIG))
        await asyncio.wait([checking], timeout=30)
    assert checking.cancelled() and sidecar.saves and sidecar.store.stored == {}


async def test_only_the_probes_key_expires():
    sidecar = MockSidecar(capabilities=["ETAG", "TTL"])
    async with sidecar.connected() as connection:
        await connection.check(CONFIG)
        await Documents(connection.state("statestore")).put("key", "kept", None)
    assert [save.get("metadata") for save in sidecar.saves] == [{"ttlInSeconds": "600"}] * 4 + [None]


async def test_many_replicas_probe_at_once_and_leave_nothing(own_redis, redis_store, start_sidecar, checked):
    sidecar = start_sidecar(redis_store)
    await asyncio.gather(*(checked(sidecar) for _ in range(32)))
    assert servers.redis_command(own_redis, "DBSIZE") == ":0"


async def test_a_full_or_dead_store_is_not_refused(own_redis, redis_store, start_sidecar, checked):
    sidecar = start_sidecar(redis_store)
    servers.redis_command(own_redis, "CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(Unavailable, match="OOM command not allowed"):
        await checked(sidecar)
    servers.redis_command(own_redis, "CONFIG", "SET", "maxmemory", 0)
    await checked(sidecar)
    own_redis.process.kill()
    with pytest.raises(Unavailable, match="connection refused"):
        await checked(sidecar)


async def test_a_policy_that_retries_a_conflict_for_ever_does_not_hold_up_the_probe(
    own_redis, redis_store, start_sidecar, checked
):
    retries = {"DefaultRetryPolicy": {"policy": "constant", "duration": "100ms", "maxRetries": -1}}
    policy = {"apiVersion": "dapr.io/v1alpha1", "kind": "Resiliency", "metadata": {"name": "retries"}}
    sidecar = start_sidecar(redis_store, policy | {"spec": {"policies": {"retries": retries}}})
    async with asyncio.timeout(CALL_SECONDS - 2):
        await checked(sidecar)
    assert servers.redis_command(own_redis, "DBSIZE") == ":0"
