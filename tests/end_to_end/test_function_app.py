"""The function app as a whole in the real worker: start-up, what it registers, and what is published."""

import json
import subprocess
from pathlib import Path

import pytest

from drasi_workflows.errors import SetupError
from drasi_workflows.local import free_port, wait_until
from tests.end_to_end.running import no_dapr, status_of
from tests.host import Host
from tests.host.publishing import publish
from tests.support import installs
from tests.support.installs import ROOT
from tests.support.messages import document, packed
from tests.support.stack import Stack, unique

SERVICE_BUS = {"DRASI_SERVICE_BUS_QUEUE": "changes", "DRASI_SERVICE_BUS_CONNECTION": "unused"}
TOPIC = {"DRASI_TOPIC_NAME": "changes", "DRASI_PUBSUB_NAME": "pubsub"}
HTTP = {"DRASI_HTTP_ROUTE": "drasi"}


def start_up_error(configuration, env):
    with pytest.raises(SetupError) as failure, Host(configuration, env):
        pass
    return str(failure.value)


def test_a_bad_configuration_stops_start_up_and_says_what_to_do(stack, queue):
    error = start_up_error(document(UpdatedAction="RaiseEvent"), stack.env | queue.env)
    assert "reaction.yaml: queries.orders.UpdatedAction: RaiseEvent needs an EventName" in error


def test_a_state_store_that_the_sidecar_lacks_stops_start_up(stack, queue):
    error = start_up_error(document(properties={"StateStoreName": "ledger"}), stack.env | queue.env)
    assert 'no such component as "ledger"' in error


def test_a_topic_without_its_pubsub_stops_start_up(stack):
    assert "set DRASI_PUBSUB_NAME" in start_up_error(document(), stack.env | {"DRASI_TOPIC_NAME": "changes"})


def test_with_no_trigger_configured_the_error_names_the_queue_setting(stack):
    assert "Set one of DRASI_QUEUE_NAME" in start_up_error(document(), stack.env)


@pytest.mark.parametrize(
    ("settings", "functions"),
    [
        (SERVICE_BUS, ["on_service_bus_message"]),
        (TOPIC, ["on_topic_message", "on_topic_retry"]),
        (HTTP, ["on_http_request"]),
    ],
)
def test_a_trigger_registers_only_with_its_settings_even_while_dapr_is_down(settings, functions):
    with Host(document(), settings | no_dapr()) as host:
        assert list(host.functions()) == functions


def test_all_triggers_register_side_by_side(stack, queue):
    with Host(document(), stack.env | queue.env | SERVICE_BUS | TOPIC | HTTP) as host:
        triggers = sorted(each["trigger"]["type"] for each in host.functions().values())
    assert triggers == [
        "daprTopicTrigger",
        "daprTopicTrigger",
        "httpTrigger",
        "queueTrigger",
        "queueTrigger",
        "serviceBusTrigger",
    ]


def test_without_a_ledger_the_poison_queue_is_left_alone(stack, queue):
    starts_only = document(properties={"StateStoreName": None}, UpdatedAction=None, DeletedAction=None)
    with Host(starts_only, stack.env | queue.env) as host:
        assert list(host.functions()) == ["on_queue_message"]


def test_the_probes_need_no_key_and_pass_only_once_dapr_can_serve_the_configuration(dapr):
    ports = {"http_port": free_port(), "grpc_port": free_port()}
    env = {f"DAPR_{kind.upper()}": str(number) for kind, number in ports.items()}
    with Host(document(), env | HTTP | {"DRASI_HEALTH_ROUTE": "health"}) as host:

        def probes():
            return [status_of(host.port, f"/api/health/{probe}") for probe in ("healthz", "readyz", "other")]

        assert probes() == [200, 503, 404]
        without_store = dapr.sidecar(unique(), [], **ports)
        assert probes() == [200, 503, 404]
        without_store.process.kill()
        assert "Not ready: " in host.log and 'no such component as "statestore"' in host.log
        with Stack(dapr, **ports):
            wait_until(lambda: probes() == [200, 200, 404], "the app to be ready")


def test_host_json_outlasts_an_outage_of_24_hours():
    queues = json.loads((ROOT / "host.json").read_text())["extensions"]["queues"]
    hours, minutes, seconds = map(int, queues["visibilityTimeout"].split(":"))
    between_deliveries = hours * 3600 + minutes * 60 + seconds
    assert (queues["maxDequeueCount"] - 1) * between_deliveries > 24 * 3600


def test_the_published_files_and_the_sample_settings_are_enough_to_run(stack, queue, name, tmp_path):
    files = publish(ROOT, tmp_path)
    sample = json.loads((ROOT / "local.settings.sample.json").read_text())["Values"]
    config = tmp_path / sample["REACTION_CONFIG"]
    config.write_text(config.read_text().replace("FollowOrder", "Follow").replace("order-", f"{name}-"))
    order = {"orderId": name}
    queue.send([packed(1, None, order, query="open-orders")])

    with Host(None, sample | stack.env | queue.env, app=tmp_path):
        stack.expect(f"{name}-", {name: [[order]]})

    assert queue.env.keys() <= sample.keys()
    assert Path("requirements.txt") in files
    assert not {"tests", "infra", ".venv", ".git", "local.settings.json"} & {file.parts[0] for file in files}
    probe = [installs.worker_python(), "-I", "-c", "import drasi_workflows"]
    assert b"ModuleNotFoundError" in subprocess.run(probe, capture_output=True, timeout=60).stderr
