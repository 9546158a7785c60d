"""One contract, for every route on two versions of Dapr, and for the fake that the simulation uses."""

import asyncio
import json
from datetime import datetime
from types import SimpleNamespace

import pytest

from drasi_workflows.config import Route
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.api import InstanceExists, InstanceMissing
from drasi_workflows.dapr.grpc_calls import GrpcCalls
from drasi_workflows.dapr.inbox import raise_envelopes
from drasi_workflows.dapr.inbox_rules import reads_inbox
from drasi_workflows.envelope import envelope
from drasi_workflows.errors import Unusable
from drasi_workflows.local import build_program, workflow_binding
from tests.support.fakes import FakeEngine
from tests.support.installs import DAPRD_VERSIONS
from tests.support.stack import KIT_APP, Stack, connection_to, unique

ROUTES = [(route, version) for version in DAPRD_VERSIONS for route in ("sidecar", "binding", "grpc")]
FAKE = ("fake", "")
OF_THE_REACTION = pytest.mark.parametrize(
    "place", [each for each in (*ROUTES, FAKE) if each[0] != "grpc"], indirect=True, ids="-".join
)


@pytest.fixture(scope="module", params=[*ROUTES, FAKE], ids="-".join)
def place(request, dapr):
    route, version = request.param
    if route == "fake":
        yield SimpleNamespace(route=route)
        return
    daprd = build_program("daprd", version)
    with Stack(dapr, app=KIT_APP, daprd=daprd, token="owner's token") as stack:
        assert stack.sidecar.metadata()["runtimeVersion"] == version
        sidecar = stack.sidecar
        if route == "binding":
            binding = workflow_binding("owner", sidecar.http_port, sidecar.token)
            sidecar = dapr.sidecar(unique(), [binding], daprd=daprd, token="our token")
        yield SimpleNamespace(route=route, stack=stack, sidecar=sidecar)
        sidecar.process.kill()


@pytest.fixture
async def engine(place):
    if place.route == "fake":
        place.fake = FakeEngine()
        yield place.fake
        return
    if place.route == "grpc":
        calls = GrpcCalls(DaprSettings.from_environment(place.sidecar.env))
        yield await calls.engine()
        await calls.close()
        return
    connection = connection_to(place.sidecar)
    yield connection.engine(Route(binding="owner" if place.route == "binding" else None))
    await connection.close()


async def reaches(engine, instance, state):
    async with asyncio.timeout(60):
        while (status := await engine.status(instance)).state != state:
            await asyncio.sleep(0.02)
    return status


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def runs_of(place, instance):
    if place.route == "fake":
        return [run.seen for run in place.fake.runs]
    return place.stack.runs(instance).get(instance)


async def test_payloads_arrive_intact_and_in_order(engine, place, name):
    values = [
        {"big": 9007199254740993, "whole": 2.0},
        "text",
        '{"a": 1}',
        0,
        None,
        ["é\u2028<"],
        2**70,
        {"last": True},
    ]
    instance = f"{name}-müller"
    await engine.start("Follow", instance, json.dumps(values[0], separators=(",", ":")).encode())
    for value in values[1:]:
        await engine.raise_event(instance, "Changed", json.dumps(value).encode())
    assert (await reaches(engine, instance, "COMPLETED")).finished
    assert repr(runs_of(place, instance)) == repr([values])


async def test_a_missing_instance_is_told_from_an_outage(engine, name):
    assert await engine.status(name) is None
    for payload in (b"1", b"9007199254740993"):
        with pytest.raises(InstanceMissing):
            await engine.raise_event(name, "a b/c?", payload)
    for output in (None, b"1"):
        with pytest.raises(InstanceMissing):
            await engine.terminate(name, output)


async def test_a_running_id_is_refused(engine, name):
    await engine.start("Follow", name, b"1")
    await reaches(engine, name, "RUNNING")
    with pytest.raises(InstanceExists):
        await engine.start("Follow", name, b"2")


async def test_a_finished_id_drops_calls_but_runs_again_under_a_new_creation_time(engine, place, name):
    await engine.start("Once", name, b"1")
    first = await reaches(engine, name, "COMPLETED")
    await engine.raise_event(name, "Changed", b"2")
    await engine.terminate(name, None)
    assert await engine.status(name) == first
    await engine.start("Once", name, b"3")
    assert (await engine.status(name)).created_at != first.created_at
    assert (await reaches(engine, name, "COMPLETED")).created_at != first.created_at
    assert runs_of(place, name) == [[1], [3]]


async def test_an_unknown_name_is_accepted_and_fails_unlike_a_workflow_that_throws(engine, name):
    await engine.start("No such/name", name, b"1")
    await engine.start("Follow", f"{name}-throws", b'{"fail": true}')
    assert (await reaches(engine, name, "FAILED")).unregistered
    assert not (await reaches(engine, f"{name}-throws", "FAILED")).unregistered


@pytest.mark.parametrize("output", [None, {"why": "gone"}, 0, {}, False])
async def test_a_terminate_ends_it_and_the_sidecars_own_routes_carry_the_output(engine, place, name, output):
    await engine.start("Follow", name, b"1")
    await engine.terminate(name, None if output is None else json.dumps(output).encode())
    await reaches(engine, name, "TERMINATED")
    if place.route in ("sidecar", "grpc"):
        assert repr(place.stack.output(name)) == repr(output)


@pytest.mark.parametrize("start", [b'["', b'[9007199254740993,"'])
async def test_a_payload_over_the_limit_is_refused_for_good(engine, name, start):
    with pytest.raises(Unusable, match="refused by Dapr"):
        await engine.start("Follow", name, start + b"x" * 5_000_000 + b'"]')
    assert await engine.status(name) is None


@pytest.mark.parametrize("place", ROUTES, indirect=True, ids="-".join)
async def test_the_time_of_the_last_update_moves_when_an_event_has_been_processed(engine, place, name):
    await engine.start("Follow", name, b"1")
    before = await reaches(engine, name, "RUNNING")
    await engine.raise_event(name, "Changed", b'{"last": true}')
    after = await reaches(engine, name, "COMPLETED")
    assert datetime.fromisoformat(after.updated_at) > datetime.fromisoformat(before.updated_at)


async def test_a_kit_workflow_says_so_in_its_status_and_takes_both_kinds_of_event(engine, place, name):
    await engine.start("Read", name, b"0")
    assert reads_inbox(await reaches(engine, name, "RUNNING"))
    await raise_envelopes(engine, name, [envelope("a", "message", "Changed", 1)] * 2)
    await engine.raise_event(name, "Changed", b"2")
    await until(lambda: runs_of(place, name) == [[0, 1, 2]])


async def test_a_plain_workflow_does_not_and_ignores_the_inbox(engine, place, name):
    await engine.start("Follow", name, b"0")
    assert not reads_inbox(await reaches(engine, name, "RUNNING"))
    await raise_envelopes(engine, name, [envelope("a", "message", "Changed", 1)])
    await engine.raise_event(name, "Changed", b'{"last": true}')
    await reaches(engine, name, "COMPLETED")
    assert runs_of(place, name) == [[0, {"last": True}]]


@OF_THE_REACTION
async def test_a_paused_run_keeps_its_events_until_it_is_resumed(engine, place, name):
    await engine.start("Read", name, b"0")
    await reaches(engine, name, "RUNNING")
    await engine.pause(name)
    assert reads_inbox(await reaches(engine, name, "SUSPENDED"))
    await engine.raise_event(name, "Changed", b"1")
    assert runs_of(place, name) == [[0]]
    await engine.resume(name)
    await until(lambda: runs_of(place, name) == [[0, 1]])
    with pytest.raises(InstanceMissing):
        await engine.pause(f"{name}-none")


@OF_THE_REACTION
async def test_a_paused_runs_history_shows_its_activity_end_and_a_terminated_runs_never(
    engine, place, name, tmp_path
):
    paused, terminated, gate = f"{name}-paused", f"{name}-terminated", tmp_path / "gate"
    for instance in (paused, terminated):
        await engine.start("Work", instance, json.dumps({"v": 0, "busy": 0.5, "gate": str(gate)}).encode())
        await reaches(engine, instance, "RUNNING")
    await engine.pause(paused)
    await engine.terminate(terminated, None)
    await reaches(engine, paused, "SUSPENDED")
    await reaches(engine, terminated, "TERMINATED")
    under_way = await engine.open_work(paused)
    gate.touch()
    assert under_way == ("unknown" if place.route == "binding" else "activities")
    if place.route == "binding":
        return
    async with asyncio.timeout(60):
        while await engine.open_work(paused) != "none":
            await asyncio.sleep(0.05)
    await engine.terminate(paused, None)
    await reaches(engine, paused, "TERMINATED")
    found = [await engine.open_work(each) for each in (paused, terminated, f"{name}-none")]
    assert found == ["none", "activities", "none"]
