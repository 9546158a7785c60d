import pytest

from drasi_workflows.authoring import Rejected
from drasi_workflows.errors import Unavailable, Unclear
from tests.authoring.harness import connect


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
    with connect(usual_kit.app.sidecar, 0.1) as client, pytest.raises(Unavailable, match="not paused"):
        client.send(idle, "end", "refused")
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


def test_a_step_that_nobody_ran_is_reported(usual_kit, caplog):
    @usual_kit.workflow
    def forgetful(flow):
        flow.call(usual_kit.note, "never")

    usual_kit.run(forgetful)
    assert "Is a `yield from` missing?" in caplog.text
