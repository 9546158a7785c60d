"""`run --listen` as Drasi runs it: a sidecar with its own app id, pub/sub on Redis Streams, and a binding."""

import json
import signal
import time
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from drasi_workflows.local import (
    LocalSidecar,
    component,
    free_port,
    sqlite_store,
    wait_until,
    workflow_binding,
)
from tests.end_to_end.pubsub import publish, redis_pubsub
from tests.end_to_end.running import Running, no_dapr, running, status_of
from tests.host.launcher import request
from tests.support.messages import document, history, packed, row
from tests.support.stack import Stack, cli, unique

TOKEN = "only-the-sidecar-knows"


class Native(NamedTuple):
    run: Running
    port: int
    sidecar: LocalSidecar
    name: str
    env: dict[str, str]

    def publish(self, messages):
        publish(self.sidecar, f"drasi-pubsub-{self.name}", f"{self.name}-results", messages)

    def failed_deliveries(self):
        return self.sidecar.process.log.read_text().count("Error processing Redis message")

    def post(self, body, token=TOKEN):
        return request(
            self.port,
            "POST",
            "/changes",
            body,
            {"dapr-api-token": token, "pubsubname": self.env["PubsubName"]},
        )


def impatient(name, redis, timeout="500ms"):
    return redis_pubsub(f"drasi-pubsub-{name}", redis, processingTimeout=timeout, redeliverInterval="500")


def never_give_up(name):
    return {
        "apiVersion": "dapr.io/v1alpha1",
        "kind": "Resiliency",
        "metadata": {"name": "never-give-up"},
        "spec": {
            "policies": {
                "retries": {"always": {"policy": "constant", "duration": "200ms", "maxRetries": -1}}
            },
            "targets": {"components": {f"drasi-pubsub-{name}": {"inbound": {"retry": "always"}}}},
        },
    }


@pytest.fixture
def native(dapr, redis, stack, name, tmp_path):
    """Its one query has the test's name as its id."""

    @contextmanager
    def start(*, owner=stack, pubsub=None, resources=(), **properties):
        queries = tmp_path / "queries"
        (queries / "..data").mkdir(parents=True)
        (queries / name).write_text(json.dumps(document(name)["spec"]["queries"]["orders"]))
        port, http_port, grpc_port = free_port(), free_port(), free_port()
        env = {
            "PubsubName": f"drasi-pubsub-{name}",
            "QueryConfigPath": str(queries),
            "StateStoreName": "ledger",
            "WorkflowBinding": "workflows",
            "APP_API_TOKEN": TOKEN,
            "DAPR_HTTP_PORT": str(http_port),
            "DAPR_GRPC_PORT": str(grpc_port),
            **properties,
        }
        components = [
            pubsub or redis_pubsub(env["PubsubName"], redis),
            sqlite_store("ledger", tmp_path / "ledger.db", actors=False),
            workflow_binding("workflows", owner.sidecar.http_port),
            *resources,
        ]
        with running("run", "--listen", port, env=env) as run:
            run.wait_until(lambda: status_of(port, "/healthz") == 200, "the reaction to listen")
            assert status_of(port, "/readyz") == 503
            sidecar = dapr.sidecar(
                unique("reaction"),
                components,
                http_port=http_port,
                grpc_port=grpc_port,
                flags=[f"--app-port={port}"],
                env={"APP_API_TOKEN": TOKEN},
            )
            try:
                run.wait_until(lambda: status_of(port, "/readyz") == 200, "the reaction to be ready")
                yield Native(run, port, sidecar, name, env)
            finally:
                sidecar.process.kill()

    return start


def test_a_querys_topic_drives_the_workflows_of_another_app(native, stack, name):
    rows = [row(1), row(1, 1), row(1, 2)]
    with native() as reaction:
        reaction.publish(history(*rows, None, query=name))
        stack.expect(f"{name}-", {1: [rows]})
        stack.wait_for_status(f"{name}-1", "TERMINATED")
        assert reaction.run.listens_on() == {"127.0.0.1"}
        reaction.run.signal(signal.SIGTERM)
        assert reaction.run.wait() == 0


def test_a_change_that_comes_early_is_answered_retry_where_dapr_honours_that(native, stack, name):
    add, update = history(row(1), row(1, 1), query=name)
    with native(pubsub=component(f"drasi-pubsub-{name}", "pubsub.in-memory")) as reaction:
        assert reaction.post(update).json() == {"status": "RETRY"}
        assert [reaction.post(body).json() for body in (add, update)] == [{"status": "SUCCESS"}] * 2
        stack.expect(f"{name}-", {1: [[row(1), row(1, 1)]]})


@pytest.mark.parametrize("has_policy", [False, True], ids=["no policy", "under retries in place"])
def test_on_redis_a_change_behind_a_gap_comes_again_and_holds_up_no_other(native, stack, name, has_policy):
    resources = [never_give_up(name)] if has_policy else []
    with native(ReorderWindow="4s", resources=resources) as reaction:
        reaction.publish([packed(5, row(1), row(1, 1), query=name), packed(6, None, row(2), query=name)])
        stack.expect(f"{name}-", {1: [[row(1), row(1, 1)]], 2: [[row(2)]]})
        assert list(stack.runs(name)) == [f"{name}-2", f"{name}-1"]
        assert ("Resiliency policy" in reaction.run.output) != has_policy
        assert reaction.failed_deliveries() == 0


@pytest.mark.parametrize("timeout", ["60s", "500ms"], ids=["shorter", "longer than the processing timeout"])
def test_on_redis_an_outage_of_the_workflows_loses_nothing(dapr, redis, native, name, timeout):
    rows = [row(1), row(1, 1), row(1, 2)]
    pubsub = impatient(name, redis, timeout)
    with Stack(dapr) as owner, native(owner=owner, pubsub=pubsub) as reaction:
        owner.sidecar.process.kill()
        reaction.publish(history(*rows, query=name))
        reaction.run.wait_for("reached no workflow API")
        if timeout == "500ms":
            wait_until(lambda: reaction.failed_deliveries() >= 3, "three time-outs")
        owner.sidecar.process.start()
        owner.expect(f"{name}-", {1: [rows]})


def test_on_redis_a_reaction_that_cannot_reach_its_own_sidecar_loses_nothing(redis, native, name):
    with native(pubsub=impatient(name, redis)) as reaction:
        reaction.run.signal(signal.SIGTERM)
        reaction.run.wait()
        with running("run", "--listen", reaction.port, env=reaction.env | no_dapr()) as lost:
            lost.wait_for("Dapr is not reachable")
            reaction.publish([packed(1, None, row(1), query=name)])
            wait_until(lambda: reaction.failed_deliveries() >= 2, "the one message to be delivered again")


def test_on_redis_a_resiliency_policy_covers_the_time_that_the_reaction_is_down(native, stack, name):
    with native(resources=[never_give_up(name)]) as reaction:
        reaction.run.signal(signal.SIGKILL)
        reaction.run.wait()
        reaction.publish([packed(1, None, row(1), query=name)])
        with running("run", "--listen", reaction.port, env=reaction.env) as again:
            stack.expect(f"{name}-", {1: [[row(1)]]})
            assert "Resiliency policy" not in again.output


def test_the_retry_topic_is_subscribed_to_though_the_sidecar_cannot_yet_say_what_the_broker_is(config, name):
    port = free_port()
    with running("run", config, "--listen", port, env=no_dapr()) as run:
        run.wait_until(lambda: status_of(port, "/healthz") == 200, "the reaction to listen")
        topics = [each["topic"] for each in request(port, "GET", "/dapr/subscribe").json()]
    assert topics == ["orders-results", f"{name}-retries"]


def test_only_the_holder_of_the_app_token_is_served(native, stack, name):
    with native() as reaction:
        for token in ("", "wrong", TOKEN + "x", "\xff"):
            assert reaction.post(packed(1, None, row("intruder"), query=name), token).status == 401
        assert status_of(reaction.port, "/dapr/subscribe") == 401
        reaction.publish([packed(1, None, row(1), query=name)])
        stack.expect(f"{name}-", {1: [[row(1)]]})
        assert TOKEN not in reaction.run.output


def test_a_stream_that_is_in_sequence_does_not_wait_out_settle_for_each_message(native, stack, name):
    keys, settle_seconds = 20, 2
    # The stream begins in mid-sequence, so nothing proves that a new key has had no earlier change.
    adds = [packed(100 + key, None, row(key), query=name) for key in range(keys)]
    updates = [packed(100 + keys + key, row(key), row(key, 1), query=name) for key in range(keys)]
    with native(Settle=f"{settle_seconds}s") as reaction:
        began = time.monotonic()
        reaction.publish(adds + updates)
        stack.expect(f"{name}-", {key: [[row(key), row(key, 1)]] for key in range(keys)})
        assert time.monotonic() - began < keys * settle_seconds / 2


def test_a_port_that_is_taken_is_named(stack, config):
    result = cli("run", config, "--listen", stack.sidecar.http_port, env=no_dapr())
    assert result.returncode == 2
    assert f"Cannot listen on 127.0.0.1:{stack.sidecar.http_port}" in result.stderr
