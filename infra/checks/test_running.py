"""The deployments at work: the slim image's files, the chart's components, and two real sidecars."""

import base64
import json
import secrets
import sys
from dataclasses import dataclass

import pytest
from azure.storage.queue import QueueClient

from drasi_workflows.local import LocalSidecar, component, free_port, wait_until
from infra.checks import loopback
from infra.checks.documents import INFRA, by_name, read
from infra.checks.programs import output
from tests.support import servers


@dataclass
class Owner:
    sidecar: LocalSidecar

    def status_and_rows(self, instance):
        found = loopback.workflow(self.sidecar, instance)
        rows = found.get("properties", {}).get("dapr.workflow.custom_status")
        return found.get("runtimeStatus"), json.loads(rows or "[]")

    def sees_an_order_through(self, order_id, send):
        """Sends an order's life, each message twice, and waits for each effect on its workflow."""
        first, second = {"orderId": order_id, "total": 1}, {"orderId": order_id, "total": 2}
        life = [
            ({"addedResults": [first]}, ("RUNNING", [first])),
            ({"updatedResults": [{"before": first, "after": second}]}, ("RUNNING", [first, second])),
            ({"deletedResults": [second]}, ("TERMINATED", [first, second])),
        ]
        for sequence, (results, expected) in enumerate(life, 1):
            event = {"kind": "change", "queryId": "open-orders", "sequence": sequence}
            event |= {
                "sourceTimeMs": sequence,
                "addedResults": [],
                "updatedResults": [],
                "deletedResults": [],
            }
            send(event | results)
            send(event | results)
            wait_until(lambda e=expected: self.status_and_rows(f"order-{order_id}") == e, f"{expected}", 30)


@pytest.fixture(scope="module")
def owner(dapr):
    sidecar = dapr.sidecar("orders", token=secrets.token_hex(16))
    dapr.workflow_app(sidecar, [sys.executable, INFRA / "checks" / "orders_app.py"])
    return Owner(sidecar)


@pytest.fixture(scope="module")
def cluster_secrets(owner, azurite):
    with servers.state_store("postgresql") as store:
        yield {
            "orders-dapr-token": {"token": owner.sidecar.token},
            "drasi-queue": {"connectionString": azurite},
            "order-ledger": {
                "connectionString": by_name(store["spec"]["metadata"])["connectionString"]["value"]
            },
        }


@pytest.fixture
def start_sidecar(dapr, owner, cluster_secrets, tmp_path):
    """Starts the reaction's sidecar, under the app id to which the release scopes its components."""

    def start(objects, *more, token=owner.sidecar.token, flags=()):
        given = cluster_secrets | {"orders-dapr-token": {"token": token}}
        components = loopback.components(objects, given, owner.sidecar.http_port, tmp_path)
        (app_id,) = objects.one("Component", "order-workflows")["scopes"]
        return dapr.sidecar(app_id, [*components, *more], flags=flags)

    return start


def test_the_owners_sidecar_serves_the_binding_only_with_the_token(rendered, owner, start_sidecar):
    def start_through(sidecar, instance):
        metadata = {"path": f"FollowOrder/start?instanceID={instance}"}
        body = {"operation": "post", "metadata": metadata, "data": {"total": 1}}
        return loopback.call(sidecar.http_port, "/v1.0/bindings/order-workflows", body)

    status, text = start_through(start_sidecar(rendered["slim"], token="mistyped"), "refused")
    assert (status, "401" in text) == (500, True)
    assert start_through(start_sidecar(rendered["slim"]), "admitted")[0] == 200
    wait_until(lambda: owner.status_and_rows("admitted") == ("RUNNING", [{"total": 1}]), "the workflow")
    assert owner.status_and_rows("refused") == (None, [])


def test_the_slim_pod_drives_the_owners_workflows_from_the_queue(
    rendered, images, dapr, owner, cluster_secrets, start_sidecar, tmp_path
):
    objects, image, port = rendered["slim"], images("slim"), free_port()
    env = loopback.container_env(objects, cluster_secrets, tmp_path) | start_sidecar(objects).env
    queue = QueueClient.from_connection_string(env["DRASI_QUEUE_CONNECTION"], env["DRASI_QUEUE_NAME"])
    queue.create_queue()
    local = {str(objects.container["ports"][0]["containerPort"]): str(port), "0.0.0.0": "127.0.0.1"}
    pod = dapr.run(image.command([local.get(arg, arg) for arg in objects.container["args"]]), image.env | env)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        path = objects.container[probe]["httpGet"]["path"]
        pod.wait_until(lambda path=path: loopback.call(port, path)[0] == 200, probe)

    owner.sees_an_order_through(
        "a", lambda e: queue.send_message(base64.b64encode(json.dumps(e).encode()).decode())
    )

    wait_until(lambda: queue.get_queue_properties().approximate_message_count == 0, "KEDA's count to be 0")
    explained = output(image.run(*image.command(["explain", "open-orders", "a"]), env=env))
    assert "order-a" in explained
    pod.stop(objects.pod["spec"]["terminationGracePeriodSeconds"])
    assert pod.exit_code == 0


def test_the_native_reaction_drives_the_owners_workflows_from_drasis_topic(
    rendered, images, dapr, redis, owner, start_sidecar, tmp_path
):
    reaction, image, port = read("example/reaction.yaml"), images("slim"), free_port()
    app_port = read("drasi/reaction-provider.yaml")["spec"]["services"]["reaction"]["dapr"]["app-port"]
    (queries := tmp_path / "queries").mkdir()
    for query, settings in reaction["spec"]["queries"].items():
        (queries / query).write_text(settings)
    name = f"drasi-pubsub-{reaction['name']}"
    pubsub = component(name, "pubsub.redis", redisHost=f"127.0.0.1:{redis.port}", concurrency="1")
    sidecar = start_sidecar(rendered["native"], pubsub, flags=[f"--app-port={port}"])
    env = reaction["spec"]["properties"] | {"PubsubName": name, "QueryConfigPath": str(queries)}
    command = image.command()
    command[command.index(app_port)] = port
    pod = dapr.run(command, image.env | sidecar.env | env)
    pod.wait_until(lambda: sidecar.metadata().get("subscriptions"), "the subscription")

    def publish(event):
        assert loopback.call(sidecar.http_port, f"/v1.0/publish/{name}/open-orders-results", event)[0] == 204

    owner.sees_an_order_through("b", publish)


def test_the_worker_pod_runs_a_projects_workflow_on_the_charts_store(
    rendered, project_images, dapr, cluster_secrets, tmp_path
):
    objects, image, token = rendered["workers"], project_images("slim"), secrets.token_hex(16)
    given, port = cluster_secrets | {"orders-dapr-token": {"token": token}}, free_port()
    components = loopback.components(objects, given, port, tmp_path)
    # The other tests' owner has the app id `orders`. The store is scoped to both workers.
    sidecar = dapr.sidecar("billing", components, token=token, http_port=port)
    program, script = objects.one("Deployment", "orders")["spec"]["template"]["spec"]["containers"][0][
        "command"
    ]
    pod = dapr.workflow_app(sidecar, [image.path("/usr/local/bin") / program, image.path(script)], image.env)
    order = {"orderId": "c", "status": "shipped"}
    path = "/v1.0/workflows/dapr/FollowOrder/start?instanceID=order-c"
    assert loopback.call(port, path, order, token)[0] == 202
    wait_until(lambda: loopback.workflow(sidecar, "order-c")["runtimeStatus"] == "COMPLETED", "the workflow")
    assert "order-c is now" in pod.log.read_text()
