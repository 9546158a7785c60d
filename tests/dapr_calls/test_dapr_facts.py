"""Behaviour of the real runtime that the rules rely on, beyond the engine's contract."""

import asyncio
import json
import urllib.error
import urllib.request

import pytest

from drasi_workflows.config import Route
from drasi_workflows.dapr.api import InstanceMissing
from drasi_workflows.local import sqlite_store, wait_until
from tests.support import servers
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
