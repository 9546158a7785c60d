"""Each trigger, in the real worker, drives a real workflow."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from drasi_workflows.local import free_port, sqlite_store, wait_until
from tests.end_to_end.pubsub import publish, redis_pubsub
from tests.host import Host, Queue
from tests.host.launcher import request
from tests.support.messages import EPOCH_MS, document, history, packed, row, unpacked
from tests.support.stack import Stack, cli, json_lines, unique

ROWS = [row(1), row(1, 1), row(1, 2, last=True)]
SERVICE_BUS = {"DRASI_SERVICE_BUS_QUEUE": "changes", "DRASI_SERVICE_BUS_CONNECTION": "unused"}


@pytest.mark.parametrize("plain", [False, True], ids=["base64", "plain"])
def test_a_queue_message_drives_a_workflow(stack, queue, name, plain):
    queue.send(history(*ROWS), plain=plain)
    with Host(document(name), stack.env | queue.env, queues={"visibilityTimeout": "00:00:01"}):
        stack.expect(f"{name}-", {1: [ROWS]})
        queue.wait_until_empty()


def test_a_poisoned_message_is_parked_and_drives_its_workflow_when_retried(
    stack, azurite, queue, name, config
):
    queue.send([packed(1, None, row(1))])
    # The host gives up, without invoking anything, on a message that has been delivered too often.
    queue.count_deliveries(2)

    with Host(config, stack.env | queue.env, queues={"maxDequeueCount": 2}) as host:
        wait_until(lambda: host.functions()["on_poison_message"]["invoked"], "the poison handler")
        Queue(azurite, f"{queue.name}-poison", create=False).wait_until_empty()

    (entry,) = json_lines(cli("parked", "list", "--json", "-c", config, env=stack.env).stdout)
    assert entry["reason"].startswith("poisoned")
    assert stack.runs(name) == {}
    assert cli("parked", "retry", "--all", "-c", config, env=stack.env).returncode == 0
    stack.expect(f"{name}-", {1: [[row(1)]]})


def test_a_queue_message_outlasts_more_failures_than_the_hosts_default_allows(stack, queue, name):
    queue.send([packed(9, row(1), row(1, 1))])
    with Host(document(name), queue.env | stack.env, queues={"visibilityTimeout": "00:00:00"}) as host:
        wait_until(lambda: host.functions()["on_queue_message"]["failed"] > 5, "six failures")
        assert "has not arrived yet" in host.log
        assert len(queue) == 1


def test_a_service_bus_message_drives_a_workflow_and_a_hand_back_is_slowed(stack, name):
    add, update, last = history(*ROWS)
    with Host(document(name), stack.env | SERVICE_BUS) as host:
        assert host.service_bus(add)
        began = time.monotonic()
        assert not host.service_bus(last, delivery_count=2)
        assert time.monotonic() - began > 2
        assert host.service_bus(update)
        assert host.service_bus(last, delivery_count=3)
    stack.expect(f"{name}-", {1: [ROWS]})


def test_in_an_outage_a_service_bus_message_is_kept_until_dapr_is_back(dapr, name):
    with Stack(dapr) as stack, ThreadPoolExecutor() as thread:
        stack.sidecar.process.kill()
        with Host(document(name), stack.env | SERVICE_BUS) as host:
            is_completed = thread.submit(host.service_bus, packed(1, None, row(1)))
            wait_until(lambda: "Dapr is not reachable" in host.log, "the outage to be noticed")
            stack.sidecar.process.start()
            wait_until(is_completed.done, "the message to be answered")
            # The workflow app may need a moment more than its sidecar, and that is another hand-back.
            assert is_completed.result() or "AppUnavailable" in host.log


def test_a_dapr_topic_drives_a_workflow_and_a_gap_is_crossed_although_redis_retries_nothing(
    dapr, redis, name
):
    components = [
        sqlite_store("statestore", dapr.folder / f"{name}.db", actors=True),
        redis_pubsub("pubsub", redis),
    ]
    env = {"DRASI_TOPIC_NAME": name, "DRASI_PUBSUB_NAME": "pubsub"}
    with (
        Stack(dapr, components) as stack,
        Host(document(name, {"ReorderWindow": "1s"}), stack.env | env) as host,
    ):
        subscriber = dapr.sidecar(unique(), components[1:], flags=[f"--app-port={host.port}"])
        publish(subscriber, "pubsub", name, [*history(*ROWS), packed(9, row(2), row(2, 1))])
        stack.expect(f"{name}-", {1: [ROWS], 2: [[row(2), row(2, 1)]]})
        subscriber.process.kill()


def test_on_redis_a_message_keeps_coming_while_the_sidecar_cannot_serve_the_configuration(dapr, redis, name):
    ports = {"http_port": free_port(), "grpc_port": free_port()}
    env = {f"DAPR_{kind.upper()}": str(number) for kind, number in ports.items()}
    with Host(document(name), env | {"DRASI_TOPIC_NAME": name, "DRASI_PUBSUB_NAME": "pubsub"}) as host:
        without_store = [redis_pubsub("pubsub", redis)]
        sidecar = dapr.sidecar(unique(), without_store, flags=[f"--app-port={host.port}"], **ports)
        try:
            publish(sidecar, "pubsub", name, [packed(1, None, row(1))])
            wait_until(
                lambda: sum(each["invoked"] for each in host.functions().values()) > 3, "four deliveries", 30
            )
        finally:
            sidecar.process.kill()
        assert 'no such component as "statestore"' in host.log


@pytest.fixture(scope="module")
def prefix():
    return unique()


@pytest.fixture(scope="module")
def web(stack, prefix):
    with Host(document(prefix), stack.env | {"DRASI_HTTP_ROUTE": "drasi"}) as host:
        yield host


def from_server(key, first_sequence):
    """drasi-server's notifications of a row's add, update and delete."""
    rows = [{"after": row(key)}, {"before": row(key), "after": row(key, 1)}, {"before": row(key, 1)}]
    return [
        {
            "operation": operation,
            "queryId": "orders",
            "sequenceId": first_sequence + index,
            "timestamp": f"2027-01-01T00:00:{first_sequence + index:02}.5Z",
            **rows[index],
        }
        for index, operation in enumerate(("ADD", "UPDATE", "DELETE"))
    ]


def test_the_http_trigger_demands_a_function_key(web):
    assert web.functions()["on_http_request"]["trigger"]["authLevel"] == "FUNCTION"
    assert request(web.port, "POST", "/api/drasi", packed(1, None, row("keyless"))).status == 401


def test_drasi_servers_bodies_drive_a_workflow(stack, web, prefix):
    for notification in from_server("single", 1):
        assert web.request("POST", "/api/drasi/changes/orders", json.dumps(notification)).status == 200
    stack.expect(f"{prefix}-single", {"": [[row("single"), row("single", 1)]]})
    stack.wait_for_status(f"{prefix}-single", "TERMINATED")


def test_drasi_servers_batch_drives_a_workflow(stack, web, prefix):
    assert web.request("POST", "/api/drasi", json.dumps({"batch": from_server("batch", 4)})).status == 200
    stack.expect(f"{prefix}-batch", {"": [[row("batch"), row("batch", 1)]]})
    stack.wait_for_status(f"{prefix}-batch", "TERMINATED")


@pytest.mark.parametrize(
    ("key", "schema"),
    [
        ("grid", {"eventType": "Drasi.ChangeEvent"}),
        ("cloud", {"specversion": "1.0", "type": "Drasi.ChangeEvent"}),
    ],
)
def test_an_event_grid_array_drives_a_workflow(stack, web, prefix, key, schema):
    rows = [unpacked(EPOCH_MS, None, row(key)), unpacked(EPOCH_MS + 1, row(key), row(key, 1))]
    events = [{"id": "1", **schema, "data": list(map(json.loads, rows))}]
    answer = web.request("POST", "/api/drasi", json.dumps(events), {"aeg-event-type": "Notification"})
    assert answer.status == 200
    stack.expect(f"{prefix}-{key}", {"": [[row(key), row(key, 1)]]})


def test_event_grids_own_handshake_is_answered_with_its_code(web):
    headers = {"aeg-event-type": "SubscriptionValidation"}
    answer = web.request("POST", "/api/drasi", json.dumps([{"data": {"validationCode": "c0de"}}]), headers)
    assert (answer.status, answer.json()) == (200, {"validationResponse": "c0de"})
    assert web.request("POST", "/api/drasi", "[]", headers).status == 400


def test_the_cloudevents_handshake_allows_its_origin(web):
    answer = web.request("OPTIONS", "/api/drasi", headers={"WebHook-Request-Origin": "sender.example"})
    assert (answer.status, answer.headers["WebHook-Allowed-Origin"]) == (200, "sender.example")


def test_a_request_that_is_handed_back_gets_503_and_succeeds_later(stack, web, prefix):
    add, update = history(row("early"), row("early", 1), first=20)
    answer = web.request("POST", "/api/drasi", update)
    assert (answer.status, answer.headers["Retry-After"]) == (503, "5")
    assert [web.request("POST", "/api/drasi", body).status for body in (add, update)] == [200, 200]
    stack.expect(f"{prefix}-early", {"": [[row("early"), row("early", 1)]]})
