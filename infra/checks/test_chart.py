"""What the chart renders, and what it refuses."""

from itertools import permutations

import pytest

from infra.checks.chart import BY_IDENTITY, RELEASE, VARIANTS, WORKERS, Release
from infra.checks.documents import INFRA, by_name, read
from infra.checks.programs import output

LEDGER = {"StateStoreName": "order-ledger"}


@pytest.mark.parametrize("variant", VARIANTS)
def test_helm_lint_finds_nothing(variant):
    assert "0 chart(s) failed" in output(VARIANTS[variant].helm("lint", "--strict"))


@pytest.mark.parametrize(
    ("release", "advice"),
    [
        (Release({"reaction": ""}), "--set-file reaction=reaction.yaml"),
        (Release({"reaction": "reaction.yaml"}), "Pass the file with --set-file"),
        (Release({"image.repository": ""}), "build infra/docker/functions.Dockerfile"),
        (Release({"owner.appId": ""}), "owner.appId"),
        (Release(name="orders"), "would take the owner's app id"),
        (Release({"owner.tokenSecret": ""}), "owner.tokenSecret"),
        (Release({"owner.isolated": None}), "owner.isolated"),
        (Release(properties=LEDGER), "owner.shareAppId=true"),
        (Release({"owner.shareAppId": True}, LEDGER, namespace="other"), "only a binding crosses"),
        (Release({"host": "drasi"}, LEDGER), "Add the property WorkflowBinding"),
        (Release(properties={"WorkflowBinding": "workflows"}), "no StateStoreName"),
        (Release(properties={"WorkflowBinding": {"kind": "Secret"}}), "Write it as plain text"),
        (Release({"stateStore.type": "state.sqlite"}), "would lose the ledger"),
        (Release({"stateStore.metadata": [{"name": "redisPassword", "value": "x"}]}), "as a secretKeyRef"),
        (Release({"queue.connectionSecret.name": ""}), "set either"),
        (Release(BY_IDENTITY | {"queue.connectionSecret.name": "both"}), "set either"),
        (Release(BY_IDENTITY | {"queue.workloadIdentity.clientId": ""}), "set both"),
        (Release({"scaling.minReplicas": 5}), "above maxReplicas"),
        (Release({"scaling.maxReplica": 5}), "maxReplica"),
        (Release({"workers.orders.replicas": 1}), "workers.orders.image"),
        (Release({"workers.orders": {"image": "x", "replicas": 0}}), "/workers/orders/replicas"),
        (Release({"workers.Orders.image": "x"}), "Orders"),
        (Release({f"workers.{RELEASE}.image": "x"}), "has the name of the release"),
        (Release({"workflowStore.type": "state.redis"}), "no workers"),
        (Release(WORKERS | {"workflowStore.type": "state.sqlite"}), "would lose the workflows"),
        (Release(WORKERS | {"workflowStore.name": "order-ledger"}), "uses the name order-ledger"),
        (Release({"queue.name": "Drasi_Changes"}), "/queue/name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_that_would_not_work_are_refused_with_advice(release, advice):
    result = release.helm("template", release.name)
    assert result.returncode != 0
    assert advice in result.stderr


@pytest.mark.parametrize(
    ("variant", "app_id", "components"),
    [
        ("functions", RELEASE, {"order-ledger", "order-workflows"}),
        ("native", "order-changes-reaction", {"order-ledger", "order-workflows"}),
        ("shared-app-id", "orders", {"order-ledger"}),
        ("cross-app", RELEASE, set()),
    ],
)
def test_only_the_reactions_sidecar_loads_the_components_that_it_names(rendered, variant, app_id, components):
    objects = rendered[variant]
    scopes = {item["metadata"]["name"]: item["scopes"] for item in objects.all("Component")}
    assert scopes == {name: [app_id] for name in components}
    if variant != "native":
        assert objects.pod["metadata"]["annotations"]["dapr.io/app-id"] == app_id


def test_property_names_match_in_any_letter_case():
    objects = Release(properties={"statestorename": "a", "WORKFLOWBINDING": "b"}).render()
    assert objects.one("Component", "a")["spec"]["type"] == "state.postgresql"
    assert objects.one("Component", "b")["spec"]["type"] == "bindings.http"


def test_the_reaction_is_found_among_other_drasi_resources(rendered):
    files = ["drasi/queue-by-secret.yaml", "example/reaction.yaml", "drasi/reaction-provider.yaml"]
    text = "---\n".join((INFRA / file).read_text() for file in files)
    assert Release({"reaction": text}).render().all("Component") == rendered["functions"].all("Component")


def test_the_ledgers_keys_do_not_depend_on_the_app_id_unless_the_user_says_so(rendered):
    def prefixes(objects):
        metadata = objects.one("Component", "order-ledger")["spec"]["metadata"]
        return [entry["value"] for entry in metadata if entry["name"] == "keyPrefix"]

    assert prefixes(rendered["functions"]) == ["name"]
    own = Release({"stateStore.metadata": [{"name": "keyPrefix", "value": "none"}]})
    assert prefixes(own.render()) == ["none"]


def test_under_drasi_the_chart_runs_nothing(rendered):
    assert {item["kind"] for item in rendered["native"]} == {
        "Component",
        "Resiliency",
        "Service",
        "NetworkPolicy",
    }


def test_under_drasi_the_reactions_topic_is_delivered_until_it_is_taken(rendered):
    spec = rendered["native"].one("Resiliency")["spec"]
    policy = spec["targets"]["components"]["drasi-pubsub-order-changes"]["inbound"]["retry"]
    assert spec["policies"]["retries"][policy]["maxRetries"] == -1


def test_the_binding_calls_the_service_that_selects_the_owner(rendered):
    objects = rendered["native"]
    service = objects.one("Service")
    name, port = service["metadata"]["name"], service["spec"]["ports"][0]["port"]
    metadata = by_name(objects.one("Component", "order-workflows")["spec"]["metadata"])
    assert service["metadata"]["namespace"] == "shop"
    assert service["spec"]["selector"] == {"dapr.io/app-id": "orders"}
    assert metadata["url"]["value"] == f"http://{name}.shop.svc:{port}/v1.0/workflows/dapr"


def _admitted(objects, port):
    """Who may reach this TCP port of the owner: (namespace, app id) pairs, or "anyone"."""
    policy = objects.one("NetworkPolicy", objects.one("Service")["metadata"]["name"])
    assert policy["spec"]["podSelector"] == {"matchLabels": {"dapr.io/app-id": "orders"}}
    callers = set()
    for rule in policy["spec"]["ingress"]:
        ranges = [entry for entry in rule["ports"] if entry["protocol"] == "TCP"]
        if any(entry["port"] <= port <= entry.get("endPort", entry["port"]) for entry in ranges):
            callers |= {
                (
                    peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"],
                    peer["podSelector"]["matchLabels"]["dapr.io/app-id"],
                )
                for peer in rule.get("from", [])
            } or {"anyone"}
    return callers


def test_an_open_owner_stays_open_but_for_its_sidecars_apis(rendered):
    objects = rendered["functions"]
    assert _admitted(objects, 3500) == {("shop", RELEASE)}
    assert _admitted(objects, 50001) == set()
    for port in (1, 80, 3499, 3501, 9090, 50000, 50002, 65535):
        assert _admitted(objects, port) == {"anyone"}


def test_an_isolated_owner_is_opened_to_the_reaction_alone(rendered):
    objects = rendered["native"]
    assert _admitted(objects, 3500) == {("drasi-system", "order-changes-reaction")}
    for port in (80, 3501, 50001, 50002):
        assert _admitted(objects, port) == set()


def test_nothing_may_call_the_reactions_pods(rendered):
    objects = rendered["functions"]
    policy = objects.one("NetworkPolicy", RELEASE)["spec"]
    assert policy["podSelector"]["matchLabels"].items() <= objects.pod["metadata"]["labels"].items()
    assert (policy["policyTypes"], policy["ingress"]) == (["Ingress"], [])


def test_keda_scales_to_zero_and_counts_messages_that_were_handed_back(rendered):
    objects = rendered["functions"]
    scaling = objects.one("ScaledObject")["spec"]
    assert scaling["scaleTargetRef"]["name"] == objects.one("Deployment")["metadata"]["name"]
    assert scaling["minReplicaCount"] == 0
    assert "replicas" not in objects.one("Deployment")["spec"]
    assert scaling["triggers"][0]["metadata"] == {
        "queueName": by_name(objects.container["env"])["DRASI_QUEUE_NAME"]["value"],
        "queueLength": "512",
        "queueLengthStrategy": "all",
    }


def test_keda_and_the_pod_read_the_same_secret(rendered):
    objects = rendered["functions"]
    secret = by_name(objects.container["env"])["DRASI_QUEUE_CONNECTION"]["valueFrom"]["secretKeyRef"]
    assert objects.one("TriggerAuthentication")["spec"] == {
        "secretTargetRef": [{"parameter": "connection", **secret}]
    }


def test_with_workload_identity_the_queue_needs_no_secret(rendered):
    objects = rendered["identity"]
    env = by_name(objects.container["env"])
    assert "DRASI_QUEUE_CONNECTION" not in env
    assert env["DRASI_QUEUE_CONNECTION__queueServiceUri"]["value"] == "https://shop.queue.core.windows.net/"
    assert objects.pod["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    account = objects.one("ServiceAccount", objects.pod["spec"]["serviceAccountName"])
    assert account["metadata"]["annotations"] == {"azure.workload.identity/client-id": "reaction-client"}
    assert objects.one("TriggerAuthentication")["spec"] == {
        "podIdentity": {"provider": "azure-workload", "identityId": "keda-client"}
    }
    trigger = objects.one("ScaledObject")["spec"]["triggers"][0]["metadata"]
    assert (trigger["accountName"], trigger.get("cloud")) == ("shop", None)


def test_keda_is_told_of_a_queue_outside_the_public_cloud():
    values = BY_IDENTITY | {"queue.workloadIdentity.endpoint": "https://shop.queue.core.usgovcloudapi.net"}
    trigger = Release(values).render().one("ScaledObject")["spec"]["triggers"][0]["metadata"]
    assert (trigger["cloud"], trigger["endpointSuffix"]) == ("Private", "queue.core.usgovcloudapi.net")


def test_without_keda_one_pod_always_runs(rendered):
    objects = rendered["tuned"]
    assert objects.one("Deployment")["spec"]["replicas"] == 1
    assert not objects.all("ScaledObject") + objects.all("TriggerAuthentication")


def test_the_users_pod_settings_are_kept_and_win(rendered):
    pod = rendered["tuned"].pod
    assert pod["metadata"]["annotations"]["dapr.io/block-shutdown-duration"] == "28s"
    assert pod["metadata"]["labels"]["team"] == "shop"
    assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
    assert pod["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert rendered["tuned"].container["image"] == "registry.example/drasi-workflows:7"


def test_the_sidecar_outlives_the_drain_and_both_end_before_the_pod_is_killed(rendered):
    pod = rendered["slim"].pod
    blocked = int(pod["metadata"]["annotations"]["dapr.io/block-shutdown-duration"].removesuffix("s"))
    assert 25 < blocked < pod["spec"]["terminationGracePeriodSeconds"]


def test_a_changed_reaction_restarts_the_pods(rendered):
    properties = read("example/reaction.yaml")["spec"]["properties"]
    assert Release(properties=properties).render().pod == rendered["functions"].pod
    assert Release(properties=properties | {"Settle": "1s"}).render().pod != rendered["functions"].pod


@pytest.mark.parametrize(("prefix", "path"), [("api", "/api/drasi-health"), ("", "/drasi-health")])
def test_a_function_app_that_has_not_loaded_is_neither_started_nor_ready(prefix, path):
    container = Release({"routePrefix": prefix}).render().container
    assert path.endswith(by_name(container["env"])["DRASI_HEALTH_ROUTE"]["value"])
    assert container["startupProbe"]["httpGet"]["path"] == f"{path}/healthz"
    assert container["readinessProbe"]["httpGet"]["path"] == f"{path}/readyz"


@pytest.mark.parametrize("variant", ["workers", "native-with-workers"])
def test_each_worker_has_a_deployment_beside_the_store_and_only_the_owner_is_opened(rendered, variant):
    objects = rendered[variant]
    store = objects.one("Component", "workflow-state")
    assert (store["scopes"], store["metadata"]["namespace"]) == (["billing", "orders"], "shop")
    assert by_name(store["spec"]["metadata"])["actorStateStore"]["value"] == "true"
    for name, replicas, variable in (("orders", 1, "DAPR_API_TOKEN"), ("billing", 3, "TZ")):
        deployment = objects.one("Deployment", name)
        pod = deployment["spec"]["template"]
        annotations = pod["metadata"]["annotations"]
        assert (deployment["metadata"]["namespace"], deployment["spec"]["replicas"]) == ("shop", replicas)
        assert annotations["dapr.io/app-id"] == name
        assert list(by_name(pod["spec"]["containers"][0]["env"])) == [variable]
        for opening in ("dapr.io/api-token-secret", "dapr.io/sidecar-listen-addresses"):
            assert (opening in annotations) == (name == "orders")


def test_no_deployment_selects_anothers_pods(rendered):
    specs = [each["spec"] for each in rendered["workers"].all("Deployment")]
    assert len(specs) == 3
    for selecting, selected in permutations(specs, 2):
        labels = selected["template"]["metadata"]["labels"]
        assert not selecting["selector"]["matchLabels"].items() <= labels.items()


def test_a_cross_app_reaction_gets_the_workers_store_too():
    objects = Release(WORKERS, LEDGER | {"WorkflowAppId": "orders"}).render()
    assert objects.one("Component", "workflow-state")["scopes"] == ["billing", RELEASE, "orders"]
