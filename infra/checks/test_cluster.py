"""The chart, and the deployment page's commands, against a real Kubernetes API server."""

import copy
import os
import re

import pytest

from infra.checks.chart import RELEASE, VARIANTS
from infra.checks.cluster import CUSTOM_KINDS
from infra.checks.documents import INFRA, by_name, code_blocks, commands, read
from infra.checks.programs import attempt, output

GIVEN = {"REGISTRY": "registry.example", "QUEUE_CONNECTION": "queue", "LEDGER_CONNECTION": "ledger"}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_api_server_accepts_the_release_under_the_restricted_profile(cluster, rendered, variant):
    accepted = output(cluster.dry_run(rendered[variant]))
    assert len(accepted.splitlines()) == len(rendered[variant])


def test_the_restricted_profile_is_really_applied(cluster, rendered):
    deployment = copy.deepcopy(rendered["functions"].one("Deployment"))
    del deployment["spec"]["template"]["spec"]["securityContext"]
    result = cluster.dry_run([deployment])
    assert result.returncode != 0
    assert "would violate PodSecurity" in result.stderr


@pytest.mark.parametrize("kind", CUSTOM_KINDS)
def test_a_custom_kind_is_held_to_its_published_schema(cluster, rendered, kind):
    if not os.environ.get("CRD_FOLDER"):
        pytest.skip(f"{kind} is unchecked: set CRD_FOLDER to a folder with Dapr's and KEDA's CRDs.")
    item = copy.deepcopy((rendered["functions"].all(kind) or rendered["native"].all(kind))[0])
    item["spec"]["misspelt"] = True
    assert "misspelt" in cluster.dry_run([item]).stderr


def _owner():
    container = {"name": "orders", "image": "registry.example/orders"}
    metadata = {"labels": {"app": "orders"}, "annotations": {"dapr.io/app-id": "orders"}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "orders", "namespace": "shop"},
        "spec": {
            "selector": {"matchLabels": metadata["labels"]},
            "template": {"metadata": metadata, "spec": {"containers": [container]}},
        },
    }


@pytest.fixture(scope="module")
def walk_through(cluster, project):
    """The output of the page's blocks that need only kubectl and helm, run in one shell in a user's project."""
    cluster.create([_owner()])
    blocks = [
        block
        for block in code_blocks("sh")
        if all(re.match(r"(kubectl|helm) |[A-Z_]+=", command) for command in commands(block))
        and "workers.yaml" not in block
    ]
    return output(attempt("bash", "-euc", "\n".join(blocks), env=cluster.env | GIVEN, cwd=project))


def _secret_references(value):
    if isinstance(value, dict):
        yield from [value["secretKeyRef"]] if "secretKeyRef" in value else value.get("secretTargetRef", [])
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from _secret_references(item)


@pytest.mark.usefixtures("walk_through")
@pytest.mark.parametrize(("namespace", "count"), [("shop", 5), ("drasi-system", 2)])
def test_the_page_creates_every_secret_that_its_releases_use(cluster, namespace, count):
    objects = cluster.get("deployments,components,triggerauthentications", "-n", namespace)
    secrets = {
        item["metadata"]["name"]: item["data"] for item in cluster.get("secrets", "-n", namespace)["items"]
    }
    references = list(_secret_references(objects))
    assert len(references) == count
    for reference in references:
        assert secrets[reference["name"]][reference["key"]]


@pytest.mark.usefixtures("walk_through")
def test_the_page_gives_drasi_the_queues_secret(cluster):
    reference = read("drasi/queue-by-secret.yaml")["spec"]["identity"]["connectionString"]
    assert cluster.get("secret", reference["name"], "-n", "drasi-system")["data"][reference["key"]]


@pytest.mark.usefixtures("walk_through")
def test_the_pods_get_the_reaction_document_byte_for_byte(cluster):
    stored = cluster.get("configmap", RELEASE, "-n", "shop")["data"]
    assert stored == {"reaction.yaml": (INFRA / "example" / "reaction.yaml").read_text()}


@pytest.mark.usefixtures("walk_through")
def test_the_owner_its_sidecar_and_both_bindings_hold_one_token(cluster):
    pod = cluster.get("deployment", "orders", "-n", "shop")["spec"]["template"]
    secret = pod["metadata"]["annotations"]["dapr.io/api-token-secret"]
    reference = {"name": secret, "key": "token"}
    assert by_name(pod["spec"]["containers"][0]["env"])["DAPR_API_TOKEN"]["valueFrom"] == {
        "secretKeyRef": reference
    }
    tokens = set()
    for namespace in ("shop", "drasi-system"):
        binding = cluster.get("component", "order-workflows", "-n", namespace)
        assert by_name(binding["spec"]["metadata"])["securityToken"]["secretKeyRef"] == reference
        tokens.add(cluster.get("secret", secret, "-n", namespace)["data"]["token"])
    assert len(tokens) == 1


def test_the_charts_notes_open_the_owner_just_as_the_page_does(cluster, walk_through):
    before = cluster.get("deployment", "orders", "-n", "shop")["spec"]["template"]
    notes = re.findall(r"^  (kubectl .*)$", walk_through, re.MULTILINE)[:2]
    output(cluster.kubectl("delete", "deployment", "orders", "-n", "shop"))
    cluster.create([_owner()])
    output(attempt("bash", "-euc", "\n".join(notes), env=cluster.env))
    assert cluster.get("deployment", "orders", "-n", "shop")["spec"]["template"] == before


@pytest.mark.usefixtures("walk_through")
def test_the_pages_command_for_workers_runs_the_owner_with_its_token(cluster, project):
    (block,) = [block for block in code_blocks("sh") if "workers.yaml" in block]
    (helm,) = [command for command in commands(block) if command.startswith("helm ")]
    output(cluster.kubectl("delete", "deployment", "orders", "-n", "shop"))
    notes = output(attempt("bash", "-euc", helm, env=cluster.env | GIVEN, cwd=project))
    pod = cluster.get("deployment", "orders", "-n", "shop")["spec"]["template"]
    assert pod["metadata"]["annotations"]["dapr.io/api-token-secret"] == "orders-dapr-token"
    assert "kubectl" not in notes
