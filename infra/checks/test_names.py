"""The chart, Bicep, Drasi's manifests, host.json, the handlers and the page all use the same names."""

import json
import re
import socket
from pathlib import Path

import pytest

from drasi_workflows.config import settings
from drasi_workflows.config.document import Properties
from infra.checks import loopback
from infra.checks.documents import INFRA, PAGE, code_blocks, parse, read
from infra.checks.programs import CLI, attempt, output
from tests.support.installs import ROOT

HOST = json.loads((ROOT / "host.json").read_text())
LOCAL_SETTINGS = json.loads((ROOT / "local.settings.sample.json").read_text())["Values"]
# The worker's path: the app's packages, then the app.
LIST_TRIGGERS = """
import json, sys
sys.path[:0] = [".python_packages/lib/site-packages", "."]
from function_app import app
triggers = {f.get_function_name(): f.get_trigger().get_dict_repr() for f in app.get_functions()}
print(json.dumps(triggers, default=str))
"""


@pytest.fixture
def absent_sidecar():
    """The app looks for Dapr as it loads. This port is ours, and refuses it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        yield {"DAPR_HTTP_ENDPOINT": f"http://{address}", "DAPR_GRPC_ENDPOINT": address}


@pytest.mark.parametrize("deployment", ["functions", "identity", "azure", "local"])
def test_the_function_app_finds_its_queue_in_the_settings(
    deployment, rendered, images, app_settings, absent_sidecar, tmp_path
):
    if deployment in rendered:
        env = loopback.container_env(
            rendered[deployment], {"drasi-queue": {"connectionString": "x"}}, tmp_path
        )
    else:
        env = {"azure": app_settings, "local": LOCAL_SETTINGS}[deployment]
        env = env | {settings.REACTION_CONFIG: str(ROOT / settings.DEFAULT_CONFIG_FILE)}
    listing = images("functions").run("python", "-I", "-c", LIST_TRIGGERS, env=env | absent_sidecar)
    triggers = json.loads(output(listing))

    assert bool(triggers.pop("on_health_request", None)) == (deployment in rendered)
    assert triggers.keys() == {"on_queue_message", "on_poison_message"}
    queues = {re.sub(r"%(\w+)%", lambda m: env[m[1]], trigger["queueName"]) for trigger in triggers.values()}
    assert queues == {env[settings.QUEUE_NAME], f"{env[settings.QUEUE_NAME]}-poison"}
    for trigger in triggers.values():
        assert {trigger["connection"], f"{trigger['connection']}__queueServiceUri"} & env.keys()


def test_every_setting_in_infra_and_on_the_page_is_one_that_the_package_reads():
    files = [
        PAGE,
        *(file for file in INFRA.rglob("*") if file.is_file() and INFRA / "checks" not in file.parents),
    ]
    text = "\n".join(file.read_text() for file in files)
    used = set(re.findall(r"\b((?:DRASI|REACTION|DAPR)(?:_[A-Z]+)+)(?:\b|__)", text))
    assert len(used) >= 6
    assert used <= set(re.findall(r"\w+", Path(settings.__file__).read_text()))


def test_every_deployment_uses_one_queue_name(arm):
    names = {
        read("chart/values.yaml")["queue"]["name"],
        read("drasi/queue-by-secret.yaml")["spec"]["properties"]["queueName"],
        read("drasi/queue-by-identity.yaml")["spec"]["properties"]["queueName"],
        arm["parameters"]["queueName"]["defaultValue"],
        LOCAL_SETTINGS[settings.QUEUE_NAME],
        *re.findall(r"(?:queue create --name|--queue) ([\w-]+)", PAGE.read_text()),
    }
    assert len(names) == 1


def test_keda_adds_a_pod_for_as_many_messages_as_the_host_keeps_in_flight():
    queues = HOST["extensions"]["queues"]
    in_flight = queues["batchSize"] + queues["newBatchThreshold"]
    assert read("chart/values.yaml")["scaling"]["messagesPerReplica"] == in_flight


def test_the_chart_and_the_page_name_the_packages_version():
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    assert read("chart/Chart.yaml")["appVersion"] == version
    assert set(re.findall(r"/drasi-workflows(?:-slim)?:([\d.]+)", PAGE.read_text())) == {version}


@pytest.mark.parametrize("file", ["queue-by-secret.yaml", "queue-by-identity.yaml"])
def test_drasi_queues_the_examples_queries_in_the_format_with_a_sequence(file):
    feeder = read(f"drasi/{file}")["spec"]
    assert feeder["queries"].keys() == read("example/reaction.yaml")["spec"]["queries"].keys()
    assert feeder["properties"]["format"] == "packed"


def test_the_provider_offers_every_property_that_can_work_under_drasi():
    provider, reaction = read("drasi/reaction-provider.yaml"), read("example/reaction.yaml")["spec"]
    schema = provider["spec"]["config_schema"]
    # Cross-app calls cannot leave Drasi's namespace, and Drasi's own events always name their query.
    assert schema["properties"].keys() == set(Properties.names()) - {"WorkflowAppId", "DefaultQuery"}
    assert provider["name"] == reaction["kind"]
    assert set(schema["required"]) <= reaction["properties"].keys() <= schema["properties"].keys()
    assert all(isinstance(query, str) for query in reaction["queries"].values())


def test_every_reaction_in_infra_and_on_the_page_passes_check(tmp_path):
    files = [file for file in INFRA.rglob("*.yaml") if file.parent.name != "templates"]
    texts = [file.read_text() for file in files] + code_blocks("yaml")
    ours = [text for text in texts if parse(text)[0].get("spec", {}).get("kind") == "DaprWorkflows"]
    assert ours
    for text in ours:
        (tmp_path / "reaction.yaml").write_text(text)
        output(attempt(CLI, "check", tmp_path / "reaction.yaml"))


def test_every_path_and_anchor_on_the_page_exists():
    text = PAGE.read_text()
    links = re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]+))?\)", text)
    paths = [PAGE.parent / path for path, _ in links] + [
        ROOT / p for p in re.findall(r" (infra/[\w./-]*\w)", text)
    ]
    assert [str(path) for path in paths if not path.exists()] == []
    headings = {re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in re.findall(r"(?m)^#+ (.*)", text)}
    assert {anchor for path, anchor in links if not path} <= headings
