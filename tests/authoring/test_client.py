import json
import sys
import threading
from pathlib import Path

import pytest
from dapr.conf import settings
from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Closed, Rejected, Workflows
from drasi_workflows.errors import Unavailable, Unclear
from tests.authoring.harness import connect, only_on_dapr


@pytest.fixture
def idle(usual_kit):
    return usual_kit.client.start(usual_kit.workflow(lambda flow: flow.receive("end")))


def test_a_start_with_no_worker_gives_up_and_says_what_to_check(dapr):
    sidecar = dapr.sidecar("kit-no-worker")
    with connect(sidecar, 0.3) as client, pytest.raises(Unclear, match="workflow app"):
        client.start("any")
    sidecar.process.kill()


def test_a_paused_instance_holds_senders_back(usual_kit, idle):
    usual_kit.sdk.pause_workflow(idle)
    with pytest.raises(Unavailable, match="not paused"):
        usual_kit.giving_up_after(0.1).send(idle, "end", "refused")
    usual_kit.sdk.resume_workflow(idle)
    usual_kit.client.send(idle, "end", "taken")
    assert usual_kit.client.result(idle)["data"] == "taken"


def test_a_function_has_no_rpcs_and_a_running_instance_no_result(usual_kit, idle):
    with pytest.raises(Rejected, match="only a Machine"):
        usual_kit.client.call(idle, "anything")
    with pytest.raises(TimeoutError, match="still running"):
        usual_kit.client.result(idle, timeout_seconds=0.05)


def test_more_messages_than_can_be_recognised_again_are_refused_under_one_id(usual_kit, idle):
    with pytest.raises(ValueError, match="at most that many"):
        usual_kit.client.send_all(idle, "end", range(1001), id="batch")


def test_an_input_that_looks_like_a_snapshot_stays_an_input(usual_kit):
    input = {"drasi.snapshot": 1, "value": "inner"}
    assert usual_kit.run(usual_kit.workflow(lambda flow, input: input), input) == input


@only_on_dapr
def test_waiting_starts_no_threads(usual_kit, idle, monkeypatch):
    usual_kit.sdk.pause_workflow(idle)
    usual_kit.wait_until(lambda: usual_kit.client.describe(idle).is_paused, "the pause")
    starters, start = [], threading.Thread.start

    def noted(thread):
        starters.append(threading.current_thread())
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", noted)
    with connect(usual_kit.app.sidecar, 0.2) as client:
        with pytest.raises(Unavailable, match="no room"):
            client.send(idle, "end")
        with pytest.raises(TimeoutError):
            client.result(idle)
    assert threading.current_thread() not in starters


async def test_the_client_works_inside_a_running_event_loop(usual_kit, idle):
    usual_kit.client.send(idle, "end", "from a coroutine")
    assert usual_kit.client.result(idle)["data"] == "from a coroutine"
    with pytest.raises(Closed):
        usual_kit.client.send(idle, "end")


def test_the_id_that_start_returns_can_be_the_id_of_a_message(usual_kit, idle):
    usual_kit.client.send(idle, "end", 1, id=idle)
    assert usual_kit.client.result(idle)["id"] == idle


def test_what_only_pythons_json_can_carry_arrives_intact(usual_kit, idle):
    data = [float("nan"), float("inf"), "\ud800", 2**70, 2.0]
    usual_kit.client.send(idle, "end", data)
    assert json.dumps(usual_kit.client.result(idle)["data"]) == json.dumps(data)


def test_the_token_of_the_given_sdk_client_is_used_and_a_wrong_one_is_named(dapr, monkeypatch):
    sidecar = dapr.sidecar("kit-token", token="right")
    worker = dapr.workflow_app(sidecar, [sys.executable, Path(__file__).with_name("activity_app.py")])
    monkeypatch.setattr(settings, "DAPR_API_TOKEN", "right")
    with connect(sidecar) as right:
        monkeypatch.setattr(settings, "DAPR_API_TOKEN", "wrong")
        assert right.describe("nobody").outcome == "missing"
    with connect(sidecar) as wrong, pytest.raises(Unavailable, match="DAPR_API_TOKEN") as refusal:
        wrong.describe("nobody")
    assert not isinstance(refusal.value, Unclear)
    worker.kill()
    sidecar.process.kill()


def test_a_stalled_instance_is_named_as_the_cause_at_once(usual_kit, idle):
    usual_kit.raise_raw(idle, "x" * 4_000_000)
    usual_kit.wait_until(
        lambda: usual_kit.sdk.get_workflow_state(idle).runtime_status.name == "STALLED", "the stall"
    )
    found = usual_kit.ending(idle)
    assert (found.outcome, found.is_running) == ("stalled", False)
    with pytest.raises(Rejected, match="stalled"):
        usual_kit.client.start("any", instance_id=idle, reuse="when_finished")
    with pytest.raises(Unavailable, match="stalled") as refusal:
        usual_kit.client.cancel(idle)
    assert not isinstance(refusal.value, Unclear)


@only_on_dapr
def test_a_closed_client_refuses_calls(usual_kit):
    with connect(usual_kit.app.sidecar) as client:
        pass
    with pytest.raises(ValueError, match="is closed"):
        client.describe("nobody")


@only_on_dapr
def test_an_app_closes_the_connections_that_it_opened_and_no_others(usual_kit, monkeypatch):
    monkeypatch.setattr(settings, "DAPR_GRPC_ENDPOINT", f"127.0.0.1:{usual_kit.app.sidecar.grpc_port}")
    own, lent = Workflows(WorkflowRuntime()), Workflows(WorkflowRuntime(), client=usual_kit.client)
    opened = own.client
    assert opened.describe("nobody").outcome == "missing"
    own.shutdown()
    lent.shutdown()
    with pytest.raises(ValueError, match="is closed"):
        opened.describe("nobody")
    assert usual_kit.client.describe("nobody").outcome == "missing"
