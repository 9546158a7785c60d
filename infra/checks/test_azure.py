"""The Bicep templates, compiled."""

import json
import re

from infra.checks.chart import Release
from infra.checks.documents import INFRA, by_name, code_blocks, commands, read
from infra.checks.programs import bicep


def _defaults(template):
    return {name: parameter.get("defaultValue") for name, parameter in template["parameters"].items()}


def test_a_misspelt_property_is_reported_as_a_warning(tmp_path):
    """Bicep exits with 0 then, which is why any output fails the build."""
    text = (INFRA / "azure" / "queue.bicep").read_text().replace("kind:", "tagz: {}\n  kind:")
    (tmp_path / "queue.bicep").write_text(text)
    (tmp_path / "storage.bicep").write_text((INFRA / "azure" / "storage.bicep").read_text())
    assert "tagz" in bicep("build", tmp_path / "queue.bicep", "--stdout").stderr


def test_every_template_is_built_with_main():
    used = {
        name
        for file in INFRA.glob("azure/*.bicep")
        for name in re.findall(r"'(\S+\.bicep)'", file.read_text())
    }
    assert used | {"main.bicep"} == {file.name for file in INFRA.glob("azure/*.bicep")}


def test_the_chart_takes_the_helm_values_that_the_template_puts_out(arm):
    queue = arm["outputs"]["helmValues"]["value"]["queue"]
    identity = dict.fromkeys(queue["workloadIdentity"], "client") | {
        "endpoint": "https://a.queue.core.windows.net/"
    }
    assert identity.keys() == queue["workloadIdentity"].keys()
    values = queue | {"name": _defaults(arm)["queueName"], "workloadIdentity": identity}
    objects = Release({"queue": values, "queue.connectionSecret.name": ""}).render()
    assert "DRASI_QUEUE_CONNECTION__queueServiceUri" in by_name(objects.container["env"])


def test_the_identities_trust_the_service_accounts_of_the_example(arm, rendered):
    defaults, account = _defaults(arm), rendered["identity"].one("ServiceAccount")["metadata"]
    assert (defaults["namespace"], defaults["name"]) == (account["namespace"], account["name"])
    assert defaults["drasiReaction"] == read("drasi/queue-by-identity.yaml")["name"]


def test_the_page_and_the_drasi_manifest_use_only_parameters_and_outputs_that_exist(arm):
    lines = [line for block in code_blocks("sh") for line in commands(block) if "az deployment" in line]
    for line in [line for line in lines if " create " in line]:
        given = set(re.findall(r" (\w+)=", line))
        required = {
            name
            for name, parameter in arm["parameters"].items()
            if "defaultValue" not in parameter and not parameter.get("nullable")
        }
        assert required <= given <= arm["parameters"].keys()
    manifest = (INFRA / "drasi" / "queue-by-identity.yaml").read_text()
    outputs = re.findall(r"outputs\.(\w+)", " ".join(lines)) + re.findall(r"<(\w+)>", manifest)
    assert set(outputs) == arm["outputs"].keys()
    (remote,) = re.findall(r"dapr='(.*?)'", " ".join(lines))
    assert json.loads(remote).keys() | {"subnetId"} == arm["definitions"]["remoteDapr"]["properties"].keys()


def test_no_key_is_ever_read_and_the_token_is_only_in_the_vault(arm, app_settings):
    assert not re.search(r"list(Keys|Secrets|AccountSas)", json.dumps(arm))
    assert arm["parameters"]["daprApiToken"]["type"] == "securestring"
    assert "@Microsoft.KeyVault(" in app_settings["DAPR_API_TOKEN"]
    assert "daprApiToken" not in json.dumps([app_settings, arm["outputs"]])
