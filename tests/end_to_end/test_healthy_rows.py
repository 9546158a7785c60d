"""One trouble must not hold up the rows that have no part in it. Every setting is at its default."""

import time
from contextlib import contextmanager

import pytest

from drasi_workflows.local import free_port, sqlite_store, wait_until, workflow_binding
from tests.end_to_end.pubsub import publish, redis_pubsub
from tests.end_to_end.running import running, status_of
from tests.end_to_end.streams import Stream, save_document
from tests.host import Host
from tests.support.messages import document, row
from tests.support.stack import KIT_APP, Stack, cli_json

# The promise is 2 s, and the rest is for a busy machine. Behind the trouble, a row would wait 19 s or more.
LONGEST_WAIT_SECONDS = 8
UPDATES_TIMED = 5


def expect_prompt_updates(stack, instance, send_update):
    """Sends one a second, and times each from its sending until the workflow sees it."""
    waits = []
    for count in range(1, UPDATES_TIMED + 1):
        sent = time.time()
        send_update()
        *_, seen = wait_until(lambda count=count: stack.seen(instance)[count:], "the healthy update", 90)[0]
        waits.append(round(seen - sent, 2))
        assert waits[-1] < LONGEST_WAIT_SECONDS, f"The healthy row's updates waited {waits} s."
        time.sleep(max(1 - waits[-1], 0))
    print(f"The healthy row's updates waited {waits} s.")


def test_a_dead_app_with_600_changes_waiting_holds_up_no_other_query(dapr, queue, name, config, tmp_path):
    healthy, troubled = Stream(), Stream("troubled")
    both = document(name)
    queries = both["spec"]["queries"]
    queries["troubled"] = queries["orders"] | {"WorkflowBinding": "other", "InstanceIdPrefix": "other-"}
    save_document(config, both)
    store = sqlite_store("statestore", tmp_path / "state.db", actors=True)
    with (
        Stack(dapr) as other,
        Stack(dapr, [store, workflow_binding("other", other.sidecar.http_port)]) as stack,
        running("run", config, "--queue", queue.name, env=stack.env | queue.env),
    ):
        queue.send([*troubled.warm_up(), *healthy.warm_up(), healthy.write(row(1))], in_order=True)
        queue.wait_until_empty()
        stack.expect(f"{name}-", healthy.runs)
        other.app.kill()
        queue.send([troubled.write(row(key)) for key in range(600)])

        expect_prompt_updates(stack, f"{name}-1", lambda: queue.send(healthy.flips([1], 1)))

        stack.expect(f"{name}-", healthy.runs)
        assert cli_json("parked", "list", "--config", config, env=stack.env) == []


@contextmanager
def native_reaction(config, name, env):
    """Yields its port, and a check of whether it is ready."""
    port = free_port()
    with running("run", config, "--listen", port, env=env | {"PubsubName": name}):
        yield port, lambda: status_of(port, "/readyz") == 200


@contextmanager
def function_app(config, name, env):
    with Host(config, env | {"DRASI_PUBSUB_NAME": name, "DRASI_TOPIC_NAME": f"{name}-results"}) as host:
        yield host.port, lambda: True


@pytest.mark.parametrize("subscriber", [native_reaction, function_app])
def test_a_paused_workflow_with_20_changes_waiting_holds_up_no_other_row_of_a_topic(
    subscriber, dapr, redis, name, config, tmp_path
):
    stream = Stream(name)
    reading = document(name, WorkflowName="Read", Inbox=True)
    reading["spec"]["queries"] = {name: reading["spec"]["queries"]["orders"]}
    save_document(config, reading)
    components = [sqlite_store("statestore", tmp_path / "state.db", actors=True), redis_pubsub(name, redis)]
    ports = {"http_port": free_port(), "grpc_port": free_port()}
    env = {f"DAPR_{kind.upper()}": str(number) for kind, number in ports.items()}
    with (
        subscriber(config, name, env) as (port, is_ready),
        Stack(dapr, components, KIT_APP, flags=[f"--app-port={port}"], **ports) as stack,
    ):

        def send(messages):
            publish(stack.sidecar, name, f"{name}-results", messages)

        wait_until(is_ready, "the reaction to be ready", 60)
        send([*stream.warm_up(), stream.write(row("paused")), stream.write(row("healthy"))])
        stack.expect(f"{name}-", stream.runs)
        stack.pause(f"{name}-paused")
        send(stream.flips(["paused"], 20))

        expect_prompt_updates(stack, f"{name}-healthy", lambda: send(stream.flips(["healthy"], 1)))

        stack.resume(f"{name}-paused")
        stack.expect(f"{name}-", stream.runs, 120)
