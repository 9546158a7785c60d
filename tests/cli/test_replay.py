"""`replay` against real Dapr, with an app whose import would start a worker."""

import re
from pathlib import Path

import pytest

from drasi_workflows.local import free_port
from tests.authoring.test_bad_deploys import APP, Deployment
from tests.support.stack import cli, json_lines

MANUAL = (Path(__file__).parents[2] / "docs/kit/changing.md").read_text()
CAUSE = "At event 3 the history calls 'hold_stock', but the code calls 'check_fraud'."


@pytest.fixture(scope="module")
def deployed(dapr):
    with Deployment(dapr) as deployment:
        client = deployment.client
        client.start("Order", "teapot", instance_id="order-1")
        deployment.await_status("order-1", "teapot")
        client.send("order-1", "Changed", "cup")
        deployment.await_status("order-1", "cup")
        for id in ("waiting", "paused"):
            client.start("Approval", instance_id=id)
        deployment.wait_for_status("paused", "RUNNING")
        deployment.pause("paused")
        client.start("Order", "vase", instance_id="ended")
        deployment.await_status("ended", "vase")
        client.cancel("ended")
        deployment.await_outcome("ended", "cancelled")
        # With no worker, any that `replay` started would get all the work.
        deployment.app.kill()
        yield deployment


@pytest.fixture
def replay(deployed):
    def replay(*arguments, release="first", **options):
        env = deployed.env | {"RELEASE": release, "RECORDING": str(deployed.recording)}
        return cli("replay", *arguments, env=env, **options)

    before = deployed.seen(), list(deployed.client.list())
    yield replay
    assert (deployed.seen(), list(deployed.client.list())) == before


@pytest.mark.parametrize("release", ["first", "patched"])
def test_code_that_fits_passes(replay, release):
    result = replay(APP, release=release)
    assert (result.returncode, result.stdout) == (0, "Instances: 3 fit.\n")


def test_code_that_would_break_an_instance_names_it_as_the_manual_shows(replay):
    result = replay(APP, release="step added")
    assert (result.returncode, result.stdout) == (1, re.search(r"```text\n(.*?)```", MANUAL, re.DOTALL)[1])


def test_a_module_is_replayed_as_json(replay):
    result = replay(APP.stem, "--json", release="step added", cwd=APP.parent)
    assert result.returncode == 1
    assert json_lines(result.stdout) == [{"instanceId": "order-1", "workflow": "Order", "cause": CAUSE}]


@pytest.mark.parametrize(("release", "code"), [("first", 0), ("step added", 1)])
def test_an_instance_that_has_ended_is_replayed_by_name_with_its_events(replay, release, code):
    result = replay(APP, "ended", release=release)
    assert result.returncode == code
    assert re.search(r"^3 +taskScheduled +calls 'hold_stock'$", result.stdout, re.MULTILINE)
    assert "vase" not in result.stdout


def test_until_stops_in_the_workflows_own_code_with_its_variables(replay):
    events = replay(APP, "order-1").stdout
    last_result = re.findall(r"^(\d+) +taskCompleted", events, re.MULTILINE)[-1]
    result = replay(APP, "order-1", "--until", last_result, input="p item, stock\ncontinue\n")
    assert f"Stopped at event {last_result}," in result.stdout
    assert re.search(r"deployed_app.py\(\d+\)order\(\)", result.stdout)
    assert "('teapot', 'cup')" in result.stdout
    assert (result.returncode, result.stdout.endswith("Instances: 1 fit.\n")) == (0, True)


def test_until_the_event_that_breaks_stops_before_the_step_and_can_be_quit(replay):
    result = replay(APP, "order-1", "--until", 3, release="step added", input="next\nquit\n")
    assert "Stopped at event 2," in result.stdout
    assert "-> await flow.call(check_fraud, item)" in result.stdout
    assert "Instances:" not in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.py"], "no such file or module"),
        (["json"], "made no WorkflowRuntime"),
        ([APP, "--until", 3], "--until takes an instance"),
        ([APP, "order-2"], "does not exist"),
        ([APP, "a/b"], "cannot be an instance id"),
        ([APP, "order-1", "--until", 1], "None of the app's code runs"),
        ([APP, "order-1", "--until", 99], "the history has only"),
    ],
)
def test_a_mistake_is_named(replay, arguments, message):
    result = replay(*arguments)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_an_app_that_cannot_be_imported_is_named_with_its_error(replay, tmp_path):
    (tmp_path / "workflows.py").write_text("import json\njson.nothing\n")
    result = replay(cwd=tmp_path)
    assert result.returncode == 2
    assert "AttributeError" in result.stderr and "workflows.py:2" in result.stderr


def test_a_worker_in_a_thread_does_not_start_and_what_the_app_prints_is_no_part_of_the_report(
    replay, tmp_path
):
    (tmp_path / "workflows.py").write_text(
        "import threading\n"
        "from dapr.ext.workflow import WorkflowRuntime\n"
        "thread = threading.Thread(target=lambda: [WorkflowRuntime().start(), print('serving')])\n"
        "thread.start(), thread.join(), print('imported')\n"
    )
    result = replay("--json", cwd=tmp_path)
    assert ("imported" in result.stderr, "serving" in result.stderr) == (True, False)
    causes = [line["cause"] for line in json_lines(result.stdout)]
    assert causes == ["At event 2 it starts a workflow that the code does not register."] * 3


def test_without_dapr_it_does_not_pass():
    result = cli("replay", APP, env={"DAPR_GRPC_ENDPOINT": f"127.0.0.1:{free_port()}"})
    assert (result.returncode, "Check that the sidecar is running" in result.stderr) == (3, True)
