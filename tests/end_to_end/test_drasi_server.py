"""The trigger for drasi-server, fed by a client that behaves as the source of its HTTP reaction says."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from drasi_workflows.local import wait_until
from tests.host import Host, Queue
from tests.support.messages import document, row
from tests.support.stack import KIT_APP, Stack, cli_json, unique

TOKEN = "a-token-that-only-drasi-has"
SETTINGS = {"DRASI_SERVER_TOKEN": TOKEN}
SOON = {"visibilityTimeout": "00:00:01", "maxPollingInterval": "00:00:00.5"}


class FeedStopped(Exception):
    pass


class HttpReaction:
    """One request at a time, with a bearer token and no query string. Three failed tries stop it."""

    def __init__(self, port, token=TOKEN):
        self.timeout_seconds = 5
        """Its `timeoutMs`, at the default."""
        self._port, self._token = port, token
        self._sequence = 0

    def tell(self, *rows):
        """The changes between each two states of a row. None stands for no row."""
        for before, after in pairwise(rows):
            # A result with no diffs takes a number too, and sends nothing.
            self._sequence += 2
            body = {
                "operation": "UPDATE" if before and after else "ADD" if after else "DELETE",
                "queryId": "orders",
                "sequenceId": self._sequence,
                "timestamp": datetime.now(UTC).isoformat(),
                **{name: value for name, value in (("before", before), ("after", after)) if value},
            }
            self._send(json.dumps(body))

    def _send(self, body):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self._token}"}
        status = None
        for pause in (0, 0.1, 0.2):
            time.sleep(pause)
            connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=self.timeout_seconds)
            with suppress(TimeoutError), closing(connection):
                connection.request("POST", "/api/drasi-server/changes/orders", body, headers)
                if (status := connection.getresponse().status) == 200:
                    return
        raise FeedStopped(status)


@pytest.fixture(scope="module")
def kit(dapr):
    with Stack(dapr, app=KIT_APP) as running:
        yield running


@pytest.fixture(scope="module")
def app(kit, azurite):
    name, queue = unique(), Queue(azurite)
    reading = document(name, {"DeleteGrace": "3s"}, WorkflowName="Read")
    with Host(reading, kit.env | queue.env | SETTINGS, queues=SOON) as host:
        yield host, queue, name, HttpReaction(host.port)


@pytest.mark.parametrize("token", ["", "wrong", TOKEN + "x", "\xff"])
def test_only_the_bearer_of_the_token_is_served(kit, app, token):
    host, _, name, _ = app
    with pytest.raises(FeedStopped, match="401"):
        HttpReaction(host.port, token).tell(None, row("stranger"))
    assert kit.runs(f"{name}-stranger") == {}
    assert TOKEN not in host.log


def test_a_paused_workflow_stops_neither_the_feed_nor_other_rows_and_loses_nothing(kit, app):
    _, queue, name, drasi = app
    flips = [row("paused", count % 2) for count in range(5)]
    drasi.tell(None, flips[0])
    kit.expect(f"{name}-paused", {"": [flips[:1]]})
    kit.pause(f"{name}-paused")

    drasi.tell(*flips)
    drasi.tell(None, row("healthy"), row("healthy", 1))

    kit.expect(f"{name}-healthy", {"": [[row("healthy"), row("healthy", 1)]]})
    assert len(queue) > 0
    kit.resume(f"{name}-paused")
    kit.expect(f"{name}-paused", {"": [flips]})
    queue.wait_until_empty()


def test_a_delete_that_waits_for_its_row_takes_effect_with_no_further_request(kit, app):
    _, queue, name, drasi = app
    drasi.tell(None, row("leaves"), None)
    kit.wait_for_status(f"{name}-leaves", "TERMINATED")
    queue.wait_until_empty()


def test_a_change_that_is_too_large_for_the_queue_waits_in_its_request(kit, app):
    _, _, name, drasi = app
    drasi.tell(None, row("large", text="x" * 60_000), None)
    kit.wait_for_status(f"{name}-large", "TERMINATED")


def test_outages_of_the_workflow_app_and_of_dapr_neither_stop_the_feed_nor_reorder_it(
    dapr, queue, name, config
):
    flips = [row(1, count % 2) for count in range(6)]
    with (
        Stack(dapr) as stack,
        Host(config, stack.env | queue.env | SETTINGS, queues=SOON) as host,
        ThreadPoolExecutor() as thread,
    ):
        drasi = HttpReaction(host.port)
        drasi.tell(None, flips[0])
        stack.expect(f"{name}-", {1: [flips[:1]]})

        stack.app.kill()
        wait_until(lambda: not stack.sidecar.has_worker(), "no worker")
        drasi.tell(*flips[:3])
        stack.app.start()
        stack.expect(f"{name}-", {1: [flips[:3]]})

        drasi.timeout_seconds = 230
        stack.sidecar.process.kill()
        feeding = thread.submit(drasi.tell, *flips[2:])
        wait_until(lambda: "Dapr is not reachable" in host.log, "the outage to be noticed")
        assert not feeding.done()
        stack.sidecar.process.start()
        feeding.result(120)
        stack.expect(f"{name}-", {1: [flips]})
        assert cli_json("parked", "list", "--config", config, env=stack.env) == []
