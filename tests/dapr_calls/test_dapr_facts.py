"""Behaviour of the real runtime that the rules rely on, beyond the engine's contract."""

import asyncio
import json
import urllib.error
import urllib.request

import pytest

from drasi_workflows.config import Route
from drasi_workflows.dapr.api import InstanceMissing, InstanceStalled
from drasi_workflows.local import build_program, sqlite_store, wait_until
from tests.support import servers
from tests.support.installs import DAPRD_VERSIONS
from tests.support.stack import Stack, connection_to, unique


def post(sidecar, path, value=None):
    request = urllib.request.Request(
        f"{sidecar.env['DAPR_HTTP_ENDPOINT']}/v1.0{path}", json.dumps(value or {}).encode()
    )
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.fixture
async def engine(stack):
    connection = connection_to(stack.sidecar)
    yield connection.engine(Route())
    await connection.close()


@pytest.mark.parametrize(
    ("kind", "second_create", "etag_of_nothing"),
    [("sqlite", 409, 409), ("redis", 500, 204), ("postgresql", 500, 409)],
)
def test_each_store_signals_conflicts_its_own_way(dapr, kind, second_create, etag_of_nothing):
    def save(key, **etag):
        return post(
            sidecar,
            "/state/statestore",
            [{"key": key, "value": "v", "options": {"concurrency": "first-write"}, **etag}],
        )

    with servers.state_store(kind, actors=False) as store:
        sidecar = dapr.sidecar(unique(), [store])
        assert (save("a"), save("a")) == (204, second_create)
        request = urllib.request.Request(f"{sidecar.env['DAPR_HTTP_ENDPOINT']}/v1.0/state/statestore/a")
        with urllib.request.urlopen(request, timeout=30) as response:
            etag = response.headers["ETag"]
        assert (save("a", etag=etag), save("a", etag=etag), save("never written", etag=etag)) == (
            204,
            409,
            etag_of_nothing,
        )
        sidecar.process.kill()


async def test_raises_that_are_awaited_in_turn_keep_their_order_and_none_is_de_duplicated(
    stack, engine, name
):
    values = [n // 2 for n in range(40)]
    await engine.start("Follow", f"{name}-1", b"0")
    for value in values:
        await engine.raise_event(f"{name}-1", "cHANGED", str(value).encode())
    stack.expect(f"{name}-", {1: [[0, *values]]})


async def test_a_paused_instance_is_not_finished_and_keeps_its_events(stack, engine, name):
    await engine.start("Follow", f"{name}-1", b"0")
    post(stack.sidecar, f"/workflows/dapr/{name}-1/pause")
    stack.wait_for_status(f"{name}-1", "SUSPENDED")
    assert not (await engine.status(f"{name}-1")).finished
    await engine.raise_event(f"{name}-1", "Changed", b"1")
    post(stack.sidecar, f"/workflows/dapr/{name}-1/resume")
    stack.expect(f"{name}-", {1: [[0, 1]]})


async def test_a_purge_frees_the_id(stack, engine, name):
    await engine.start("Once", name, b"0")
    stack.wait_for_status(name, "COMPLETED")
    assert post(stack.sidecar, f"/workflows/dapr/{name}/purge") == 202
    assert await engine.status(name) is None


async def test_a_sidecar_without_a_worker_reads_status_and_words_a_missing_instance_the_same(dapr, name):
    store = [sqlite_store("statestore", dapr.folder / f"{name}.db", actors=True)]
    with Stack(dapr, store) as stack:
        client = dapr.sidecar(stack.app_id, store)
        wait_until(lambda: client.metadata()["actorRuntime"].get("hostReady"), "placement")
        connection = connection_to(client)
        engine = connection.engine(Route())
        await engine.start("Once", name, b"0")
        stack.wait_for_status(name, "COMPLETED")
        calls = (
            engine.raise_event("none", "E", b"1"),
            engine.terminate("none", None),
            engine.terminate("none", b"1"),
        )
        assert {type(error) for error in await asyncio.gather(*calls, return_exceptions=True)} == {
            InstanceMissing
        }
        stack.app.kill()
        assert (await engine.status(name)).state == "COMPLETED"
        await connection.close()
        client.process.kill()


# An instance stalls when its history and the events that it has yet to process pass 95% of 4 MiB.
STALL_BYTES = 4 * 1024 * 1024 * 95 // 100


@pytest.fixture(scope="module", params=DAPRD_VERSIONS)
def versioned(request, dapr):
    with Stack(dapr, daprd=build_program("daprd", request.param)) as stack:
        yield stack


@pytest.fixture
async def follower(versioned, name):
    """A running plain workflow with room for two events of 100,000 bytes, but not for a third."""
    connection = connection_to(versioned.sidecar)
    follower = Follower(versioned, connection.engine(Route()), name)
    await follower.engine.start("Follow", name, json.dumps("x" * (STALL_BYTES - 250_000)).encode())
    await follower.status_once(lambda status: status.state == "RUNNING")
    yield follower
    await connection.close()


class Follower:
    def __init__(self, stack, engine, instance):
        self.stack, self.engine, self.instance = stack, engine, instance

    async def raise_number(self, number, event="Changed"):
        await self.engine.raise_event(self.instance, event, json.dumps([number, "x" * 100_000]).encode())

    async def status_once(self, condition=lambda _: True):
        async with asyncio.timeout(60):
            while not condition(status := await self.engine.status(self.instance)):
                await asyncio.sleep(0.01)
        return status

    async def status_after(self, earlier):
        return await self.status_once(lambda status: status.updated_at != earlier.updated_at)

    def numbers_seen(self):
        return [number for number, _ in self.stack.runs(self.instance)[self.instance][0][1:]]


async def test_the_raise_that_crosses_the_size_limit_is_accepted_and_its_update_is_the_stall(follower):
    status, steps = await follower.status_once(), []
    for number in (1, 2, 3):
        await follower.raise_number(number)
        status = await follower.status_after(status)
        steps.append((status.state, follower.numbers_seen()))
    assert steps == [("RUNNING", [1]), ("RUNNING", [1, 2]), ("STALLED", [1, 2])]

    engine, instance = follower.engine, follower.instance
    for call in (
        engine.raise_event(instance, "Changed", b"4"),
        engine.terminate(instance, None),
        engine.terminate(instance, b"1"),
        engine.start("Once", instance, b"0"),
    ):
        with pytest.raises(InstanceStalled):
            await call
    assert post(follower.stack.sidecar, f"/workflows/dapr/{instance}/purge") == 500
    assert (await follower.status_once()).state == "STALLED"


async def test_an_update_does_not_prove_that_the_workflow_took_the_event(follower):
    before = await follower.status_once()
    await follower.raise_number(1, event="Unheard")
    assert (await follower.status_after(before)).state == "RUNNING"
    post(follower.stack.sidecar, f"/workflows/dapr/{follower.instance}/pause")
    paused = await follower.status_once(lambda status: status.state == "SUSPENDED")
    await follower.raise_number(2)
    assert (await follower.status_after(paused)).state == "SUSPENDED"
    assert follower.numbers_seen() == []
