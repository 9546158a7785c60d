"""On real Dapr: code that does not fit an instance's history holds it, until code that fits is back."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from drasi_workflows.authoring import Client, Rejected
from drasi_workflows.authoring.client.connection import blocking
from drasi_workflows.dapr.grpc_engine import GrpcEngine
from drasi_workflows.dapr.history import open_work
from drasi_workflows.dapr.sdk import BlockingStub
from drasi_workflows.errors import RetryLater, Unavailable
from drasi_workflows.local import build_program, wait_until
from tests.authoring.harness import connect
from tests.support.installs import DAPRD_VERSIONS
from tests.support.messages import document, history, row
from tests.support.stack import Stack

APP = Path(__file__).with_name("deployed_app.py")


class Deployment(Stack):
    def __init__(self, dapr, **options):
        super().__init__(dapr, app=(sys.executable, APP), **options)
        self.client = connect(self.sidecar)
        self._dapr = dapr

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()

    def deploy(self, release):
        self.app.kill()
        wait_until(lambda: not self.sidecar.has_worker(), "the old release to go")
        env = {"RECORDING": str(self.recording), "RELEASE": release}
        self.app = self._dapr.workflow_app(self.sidecar, (sys.executable, APP), env)

    def done(self, instance):
        return [(what, value) for id, what, value, _ in self.seen(instance) if id == instance]

    def await_done(self, instance, count):
        wait_until(lambda: self.recording.exists() and len(self.done(instance)) >= count, "its activities")

    def await_rest(self, instance):
        """Until no activity is in flight, which a deploy would run again."""
        engine = GrpcEngine(BlockingStub(self.client.connection.dapr), seconds=60)
        wait_until(lambda: open_work(blocking(engine.history(instance))) == "none", "the activities' results")

    def await_status(self, instance, status):
        wait_until(lambda: self.client.describe(instance).status == status, f"the status {status!r}")

    def await_outcome(self, instance, outcome):
        wait_until(lambda: self.client.describe(instance).outcome == outcome, f"{instance} to be {outcome}")


@pytest.fixture(params=DAPRD_VERSIONS)
def deployment(dapr, request):
    with Deployment(dapr, daprd=build_program("daprd", request.param)) as running:
        yield running


def test_an_instance_is_held_by_a_bad_deploy_and_loses_nothing_once_that_is_rolled_back(deployment):
    client = deployment.client
    id = client.start("Order", "teapot")
    client.send(id, "Changed", 1)
    deployment.await_status(id, 1)

    deployment.deploy("step added")
    client.connection.dapr.raise_workflow_event(id, "Changed", data=2)
    wait_until(lambda: client.describe(id).outcome != "running", "its next turn")
    found = client.describe(id)
    assert (found.outcome, found.is_running) == ("held", True), found.error
    assert "the history calls 'hold_stock', but the code calls 'check_fraud'" in found.error
    assert f"Instance {id!r} is held. {found.error}" in deployment.app.log.read_text()
    with pytest.raises(Unavailable, match="is held"):
        Client(client.connection, timeout_seconds=0.2).send(id, "Changed", 3)
    with pytest.raises(Unavailable, match="held"):
        client.terminate(id)
    with pytest.raises(Rejected, match="held"):
        client.start("Order", "teapot", instance_id=id, reuse="after_failure")

    with ThreadPoolExecutor() as thread:
        sending = thread.submit(client.send, id, "Changed", 3)
        deployment.deploy("first")
        sending.result()
    deployment.await_status(id, 3)
    client.cancel(id)
    deployment.await_outcome(id, "cancelled")
    updates = [("update", 1), ("update", 2), ("update", 3)]
    assert deployment.done(id) == [("hold", "teapot"), *updates, ("free", "teapot")]


def test_an_activity_a_timer_and_a_child_that_end_during_a_hold_count_afterwards(deployment, tmp_path):
    client, gate = deployment.client, tmp_path / "gate"
    id = client.start("Busy", str(gate))
    client.send(id, "Go")
    deployment.await_done(id, 2)
    deployment.await_outcome(f"{id}-approval", "running")

    deployment.deploy("step added")
    deployment.await_outcome(id, "held")
    client.send(f"{id}-approval", "Approved")
    gate.touch()
    wait_until(lambda: ("packed", None) in deployment.done(id), "the activity's end")
    # Dapr 1.17 replaces the cause of the hold when a child ends.
    assert client.describe(id).outcome in ("held", "stalled")

    deployment.deploy("first")
    deployment.await_outcome(id, "completed")
    assert client.result(id) == "packed"
    assert ("check", "box") not in deployment.done(id)


@pytest.mark.parametrize("workflow", ["Order", "Plain"])
async def test_the_reaction_waits_for_a_held_instance_and_parks_nothing(dapr, name, workflow):
    rows = [row(1, version) for version in range(4)]
    add, first, *later, delete = history(*rows, None)
    id = f"{name}-1"
    with Deployment(dapr) as deployment:
        async with deployment.reaction(document(name, WorkflowName=workflow)) as reaction:
            await reaction.handle(add)
            deployment.await_done(id, 1)
            deployment.await_rest(id)
            deployment.deploy("step added")
            changes = [asyncio.create_task(delivered(reaction, first))]
            await asyncio.to_thread(deployment.await_outcome, id, "held")
            changes += [asyncio.create_task(delivered(reaction, each)) for each in later]
            assert (await asyncio.wait(changes, timeout=1))[1]

            await asyncio.to_thread(deployment.deploy, "first")
            await asyncio.wait_for(asyncio.gather(*changes), 60)
            deployment.await_done(id, 4)
            assert deployment.done(id) == [("hold", rows[0]), *(("update", each) for each in rows[1:])]

            deployment.await_rest(id)
            deployment.deploy("step added")
            deployment.client.connection.dapr.raise_workflow_event(id, "Other")
            deployment.await_outcome(id, "held")
            ending = asyncio.create_task(delivered(reaction, delete))
            assert (await asyncio.wait([ending], timeout=1))[1]
            await asyncio.to_thread(deployment.deploy, "first")
            await asyncio.wait_for(ending, 60)
            assert deployment.status(id) == "TERMINATED"
            assert [entry async for entry in reaction.parked.entries()] == []


async def delivered(reaction, message):
    """As a broker would."""
    while True:
        try:
            return await reaction.handle(message)
        except RetryLater:
            await asyncio.sleep(0.1)


def test_a_terminate_ends_an_instance_that_the_code_does_not_fit(deployment):
    id = deployment.client.start("Order", "teapot")
    deployment.await_status(id, "teapot")
    deployment.deploy("step added")
    deployment.client.terminate(id)
    assert deployment.client.describe(id).outcome == "terminated"
