"""`run --queue` on Azurite."""

import asyncio
import base64
import json
import re
import signal
import time
from contextlib import asynccontextmanager, suppress
from itertools import pairwise

import pytest

from drasi_workflows.local import free_port, wait_until
from drasi_workflows.transports import storage_queue
from tests.end_to_end.running import no_dapr, running, status_of
from tests.host import Queue
from tests.support.messages import document, history, packed, row
from tests.support.stack import Stack, cli

SECRET = base64.b64encode(b"a key that must never be printed").decode()


def consumer(config, queue, env, *options):
    return running("run", config, "--queue", queue.name, *options, env=queue.env | env)


@asynccontextmanager
async def consuming(reaction, queue):
    """In this process. Yields the time of each delivery."""
    deliveries, handle = [], reaction.handle

    async def noted(body, **options):
        deliveries.append(time.monotonic())
        await handle(body, **options)

    reaction.handle = noted
    async with reaction, storage_queue.open_queue(queue.name, queue.env) as client:
        task = asyncio.create_task(storage_queue.QueueConsumer(reaction, client, 32).run())
        try:
            yield deliveries
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


def test_messages_drive_workflows_and_a_bad_one_is_parked_without_showing_its_content(
    stack, queue, name, config
):
    rows = [row(1), row(1, 1), row(1, 2, last=True)]
    queue.send(history(*rows)[::-1])
    queue.send([packed(4, None, row(2)), b'{"card": "4111-1111"}'], plain=True)
    with consumer(config, queue, stack.env) as run:
        stack.expect(f"{name}-", {1: [rows], 2: [[row(2)]]})
        queue.wait_until_empty()
        assert "outcome=park" in run.output
        assert "4111" not in run.output
        assert run.listens_on() == set()


async def test_a_message_that_takes_longer_than_its_lease_is_delivered_once(stack, queue, name, monkeypatch):
    monkeypatch.setattr(storage_queue, "HIDDEN_SECONDS", 2)
    queue.send([packed(7, None, row(1))])
    async with consuming(stack.reaction(document(name, {"Settle": "5s"})), queue) as deliveries:
        await asyncio.to_thread(queue.wait_until_empty, 60)
        assert time.monotonic() - deliveries[0] > 4
    assert len(deliveries) == 1
    stack.expect(f"{name}-", {1: [[row(1)]]})


async def test_a_message_that_is_handed_back_returns_ever_later(stack, queue, name):
    queue.send([packed(7, row(1), row(1, 1))])
    async with consuming(stack.reaction(document(name, {"Settle": "0s"})), queue) as deliveries:
        await asyncio.to_thread(wait_until, lambda: len(deliveries) == 4, "four deliveries")
    pauses = [later - earlier for earlier, later in pairwise(deliveries)]
    # Azurite counts in whole seconds.
    assert all(pause > least - 1 for pause, least in zip(pauses, (1, 2, 4), strict=True)), pauses
    assert len(queue) == 1


def test_in_an_outage_of_dapr_it_hands_back_what_it_has_takes_no_more_and_is_not_ready(
    dapr, queue, name, config
):
    port = free_port()
    add, update, last = history(*(rows := [row(1), row(1, 1), row(1, 2)]))
    with Stack(dapr) as stack, consumer(config, queue, stack.env, "--health-port", port) as run:
        queue.send([add])
        queue.wait_until_empty()
        stack.expect(f"{name}-", {1: [rows[:1]]})
        assert (status_of(port, "/healthz"), status_of(port, "/readyz")) == (200, 200)
        assert run.listens_on() == {"127.0.0.1"}

        stack.sidecar.process.kill()
        queue.send([update])
        run.wait_for("Dapr is not reachable")
        assert (status_of(port, "/healthz"), status_of(port, "/readyz")) == (200, 503)
        run.wait_for("Not taking messages")
        queue.send([last])
        wait_until(lambda: len(queue.visible()) == 2, "both messages to lie on the queue")
        assert min(message.dequeue_count for message in queue.visible()) == 0

        stack.sidecar.process.start()
        queue.wait_until_empty()
        stack.expect(f"{name}-", {1: [rows]})
        assert status_of(port, "/readyz") == 200


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_messages_in_flight_finish(stack, queue, name, config, number):
    config.write_text(json.dumps(document(name, {"Settle": "2s"})))
    queue.send([packed(10 * key, None, row(key)) for key in range(1, 11)])
    with consumer(config, queue, stack.env) as run:
        run.wait_until(lambda: not queue.visible(), "the messages to be taken")
        run.signal(number)
        assert run.wait() == 0
    assert len(queue) == 0
    stack.expect(f"{name}-", {key: [[row(key)]] for key in range(1, 11)})


def test_a_missing_queue_is_named_and_waited_for(stack, azurite, name, config):
    queue = Queue(azurite, create=False)
    with consumer(config, queue, stack.env) as run:
        run.wait_for(f'Cannot read the queue "{queue.name}" (QueueNotFound)')
        queue.client.create_queue()
        queue.send([packed(1, None, row(1))])
        stack.expect(f"{name}-", {1: [[row(1)]]})


@pytest.mark.parametrize(
    "connection", ["", SECRET, f"AccountKey={SECRET}", f"AccountName=test;AccountKey={SECRET};QueueEndpoint"]
)
def test_a_bad_connection_string_is_refused_without_being_shown(config, connection):
    result = cli("run", config, "--queue", "changes", env=no_dapr() | {"DRASI_QUEUE_CONNECTION": connection})
    assert result.returncode == 2
    assert "Set DRASI_QUEUE_CONNECTION to" in result.stderr
    assert SECRET.rstrip("=") not in result.stdout + result.stderr


@pytest.mark.parametrize(
    "template",
    [
        "AccountName=test;AccountKey={secret};QueueEndpoint={endpoint}",
        "AccountName=test;AccountKey={secret}-no-base64;QueueEndpoint={endpoint}",
        "SharedAccessSignature=sv=2024-11-04&sp=p&se=2099-01-01&sig={secret};QueueEndpoint={endpoint}",
        "SharedAccessSignature=sv=2024-11-04&sig={secret};QueueEndpoint=http://127.0.0.1:{closed_port}/test",
    ],
    ids=["wrong key", "broken key", "wrong signature", "no server"],
)
def test_a_connection_that_fails_is_reported_without_its_secret(stack, azurite, queue, config, template):
    endpoint = re.search(r"QueueEndpoint=([^;]+)", azurite)[1]
    connection = template.format(secret=SECRET, endpoint=endpoint, closed_port=free_port())
    env = stack.env | {"DRASI_QUEUE_CONNECTION": connection, "DRASI_LOG_LEVEL": "debug"}
    with consumer(config, queue, env) as run:
        run.wait_for("Cannot read the queue")
        run.signal(signal.SIGTERM)
        assert run.wait() == 0
        assert SECRET.rstrip("=") not in run.output


def test_a_configuration_that_the_sidecar_cannot_serve_ends_the_command(stack, queue, config):
    config.write_text(json.dumps(document(properties={"StateStoreName": "ledger"})))
    result = cli("run", config, "--queue", queue.name, env=stack.env | queue.env)
    assert (result.returncode, 'no such component as "ledger"' in result.stderr) == (2, True)
