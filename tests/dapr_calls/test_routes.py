import asyncio
import json
from contextlib import suppress

import grpc
import pytest
from aiohttp import web

from drasi_workflows import ConfigError, Reaction, RetryLater
from drasi_workflows.config import Route, load_text
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.api import InstanceMissing
from drasi_workflows.dapr.connection import DaprConnection
from drasi_workflows.errors import Unavailable
from drasi_workflows.local import component, free_port, sqlite_store, workflow_binding
from drasi_workflows.transports.server import serving
from tests.support.messages import document, history, packed, row
from tests.support.stack import Stack, cli, connection_to, json_lines, unique


@pytest.fixture(scope="module")
def outsider(dapr, stack):
    """Another app id, with a ledger but no actor store."""
    port = stack.sidecar.http_port
    components = [
        sqlite_store("statestore", dapr.folder / f"{unique()}.db", actors=False),
        workflow_binding("owner", port),
        workflow_binding("nobody", free_port()),
        component("wrong-path", "bindings.http", url=f"http://127.0.0.1:{port}/v1.0/workflowz"),
    ]
    sidecar = dapr.sidecar(unique(), components)
    yield sidecar
    sidecar.process.kill()


def test_a_binding_drives_another_app_and_keeps_the_output_for_explain(stack, outsider, name, tmp_path):
    config = tmp_path / "reaction.yaml"
    config.write_text(json.dumps(document(name, {"WorkflowBinding": "owner"})))
    lines = b"\n".join(history(row(1, 1), row(1, 2), None)).decode()
    assert cli("run", config, env=outsider.env, input=lines).returncode == 0
    stack.expect(f"{name}-", {1: [[row(1, 1), row(1, 2)]]})
    (explained,) = json_lines(cli("explain", "orders", "1", "-c", config, "--json", env=outsider.env).stdout)
    assert [(each["status"], each["terminateOutput"]) for each in explained["instances"]] == [
        ("TERMINATED", row(1, 2))
    ]


@pytest.mark.parametrize(
    ("binding", "advice"),
    [("nobody", "reached no workflow API"), ("wrong-path", "Check the route"), (None, "set WorkflowBinding")],
)
async def test_a_route_that_leads_nowhere_hands_back_and_parks_nothing(outsider, name, binding, advice):
    config = load_text(json.dumps(document(name, {"WorkflowBinding": binding})))
    async with Reaction(config, connection_to(outsider)) as reaction:
        with pytest.raises(RetryLater, match=advice):
            await reaction.handle(packed(1, None, row(1)))
        assert [entry async for entry in reaction.parked.entries()] == []


async def test_a_wrong_token_hands_back_and_names_the_setting(dapr, name):
    with Stack(dapr, token="right") as stack:
        settings = DaprSettings.from_environment(stack.env | {"DAPR_API_TOKEN": "wrong"})
        async with Reaction(load_text(json.dumps(document(name))), DaprConnection(settings)) as reaction:
            with pytest.raises(RetryLater, match="Set DAPR_API_TOKEN"):
                await reaction.handle(packed(1, None, row(1)))


@pytest.mark.parametrize(
    ("properties", "advice"),
    [
        (
            {"WorkflowAppId": "other"},
            r"needs Dapr 1\.19 .* Use WorkflowBinding instead, or give this sidecar",
        ),
        ({"StateStoreName": "typo"}, 'no such component as "typo".*: statestore'),
        ({"WorkflowBinding": "typo"}, "WorkflowBinding: the sidecar has no such component"),
    ],
)
async def test_start_up_fails_if_the_real_sidecar_cannot_serve_the_configuration(stack, properties, advice):
    with pytest.raises(ConfigError, match=advice):
        async with stack.reaction(document(properties=properties)):
            pass


async def test_the_requests_that_a_1_19_sidecar_would_get_name_the_other_app(monkeypatch):
    requests, terminates = [], []

    async def sidecar(request):
        if request.path == "/v1.0/metadata":
            return web.json_response({"id": "me", "runtimeVersion": "1.19.0"})
        requests.append((request.method, request.raw_path.removeprefix("/v1.0/workflows/dapr")))
        return web.json_response({"runtimeStatus": "RUNNING"}, status=200 if request.method == "GET" else 202)

    class Stub:
        def __init__(self, channel):
            pass

        async def TerminateInstance(self, request, **_):
            terminates.append((request.instanceId, request.router.targetAppID, request.output.value))

    monkeypatch.setattr("drasi_workflows.dapr.sdk.WorkflowStub", Stub)
    port = free_port()
    properties = {"StateStoreName": None, "WorkflowAppId": "owner"}
    config = load_text(json.dumps(document(properties=properties, UpdatedAction=None, DeletedAction=None)))
    connection = DaprConnection(DaprSettings(f"http://127.0.0.1:{port}", f"127.0.0.1:{port}"))
    async with (
        serving([web.route("*", "/{all:.*}", sidecar)], "127.0.0.1", port),
        Reaction(config, connection),
    ):
        engine = connection.engine(config.queries["orders"].route)
        await engine.start("Follow", "a", b"1")
        await engine.status("a")
        await engine.raise_event("a", "E", b"1")
        await engine.terminate("a", None)
        await engine.terminate("a", b"0")
    assert requests == [
        ("POST", "/Follow/start?instanceID=a&appID=owner"),
        ("GET", "/a?appID=owner"),
        ("POST", "/a/raiseEvent/E?appID=owner"),
        ("POST", "/a/terminate?appID=owner"),
    ]
    assert terminates == [("a", "owner", "0")]


async def test_one_grpc_channel_outlasts_an_outage_and_is_closed_at_the_end(dapr, name, monkeypatch):
    channels, open_channel = [], grpc.aio.insecure_channel

    def noted(*arguments, **options):
        channels.append(open_channel(*arguments, **options))
        return channels[-1]

    monkeypatch.setattr(grpc.aio, "insecure_channel", noted)
    port = free_port()
    connection = DaprConnection(DaprSettings(f"http://127.0.0.1:{free_port()}", f"127.0.0.1:{port}"))
    engine = connection.engine(Route())
    for _ in range(5):
        with pytest.raises(Unavailable, match="DAPR_GRPC_PORT"):
            await engine.terminate(name, b"1")
    with Stack(dapr, grpc_port=port), pytest.raises(InstanceMissing):
        async with asyncio.timeout(30):
            while True:
                with suppress(Unavailable):
                    await engine.terminate(name, b"1")
                await asyncio.sleep(0.05)
    await connection.close()
    assert [channel.get_state() for channel in channels] == [grpc.ChannelConnectivity.SHUTDOWN]
