"""Rows flip between two values while something delays their messages. Every setting is at its default.

A later change of such a row fits its stored values by coincidence, so only the sequence shows that two are missing.
The stories mostly wait, so they run side by side.
"""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from drasi_workflows.local import sqlite_store
from tests.end_to_end.running import running
from tests.end_to_end.streams import Stream, save_document
from tests.host import Host, Queue
from tests.support import servers
from tests.support.messages import document, row
from tests.support.stack import KIT_APP, Stack, cli_json, unique

PATIENCE_SECONDS = 120


class Story:
    """A reaction, a queue and a stream of its own, on the stack that all stories share."""

    def __init__(self, stack, queue, folder, spare_redis):
        self.name, self.stream = unique(), Stream()
        self.stack, self.queue, self.spare_redis = stack, queue, spare_redis
        self._config = folder / f"{self.name}.yaml"

    @contextmanager
    def told(self, rows, *, function_app=False, **options):
        """Begins once the rows have their workflows. In the end these must have seen the whole stream."""
        save_document(self._config, document(self.name, **options))
        env = self.stack.env | self.queue.env
        command = ("run", self._config, "--queue", self.queue.name)
        with Host(self._config, env) if function_app else running(*command, env=env):
            self.queue.send([*self.stream.warm_up(), *map(self.stream.write, rows)], in_order=True)
            self._expect_all()
            yield
            self._expect_all()
        assert cli_json("parked", "list", "--config", self._config, env=env) == []

    def _expect_all(self):
        self.queue.wait_until_empty(PATIENCE_SECONDS)
        self.stack.expect(f"{self.name}-", self.stream.runs, 30)


def limit_memory(redis, size):
    """0 lifts the limit. Over it, Redis serves reads and refuses writes."""
    with socket.create_connection(("127.0.0.1", redis.port), timeout=30) as connection:
        connection.sendall(f"CONFIG SET maxmemory {size}\r\n".encode())
        assert connection.recv(100) == b"+OK\r\n"


def the_ledgers_redis_is_full_for_7_seconds(story):
    keys = range(20)

    def flip(times):
        for _ in range(times):
            story.queue.send(story.stream.flips(keys, 1), in_order=True)
            time.sleep(1)

    with story.told(map(row, keys), properties={"StateStoreName": "spare"}):
        flip(1)
        limit_memory(story.spare_redis, 1)
        flip(7)
        assert len(story.queue) >= 7 * len(keys), "messages were acknowledged while nothing could be stored"
        limit_memory(story.spare_redis, 0)
        flip(2)


def a_large_row_flips_40_times_while_its_kit_workflow_is_paused(story):
    with story.told([row(1, note="x" * 20_000)], WorkflowName="Read", Inbox=True):
        story.stack.pause(f"{story.name}-1")
        for message in story.stream.flips([1], 40):
            story.queue.send([message])
            time.sleep(0.25)
        story.stack.resume(f"{story.name}-1")


def hide_two_updates_and_send_a_third(story, seconds):
    story.queue.send(story.stream.flips([1], 2), hidden_seconds=seconds)
    story.queue.send([story.stream.write(row(1, 2))])


def a_dead_replica_hides_two_updates_for_15_seconds(story):
    with story.told([row(1)]):
        hide_two_updates_and_send_a_third(story, 15)


def a_dead_functions_host_hides_two_updates_for_longer_than_run_would_wait(story):
    with story.told([row(1)], function_app=True):
        hide_two_updates_and_send_a_third(story, 40)


STORIES = [
    the_ledgers_redis_is_full_for_7_seconds,
    a_large_row_flips_40_times_while_its_kit_workflow_is_paused,
    a_dead_replica_hides_two_updates_for_15_seconds,
    a_dead_functions_host_hides_two_updates_for_longer_than_run_would_wait,
]


@pytest.fixture(scope="module")
def under_way(request, dapr, azurite, tmp_path_factory):
    """Starts every story that was selected, and gives their futures."""
    selected = [item.callspec.params["tell"] for item in request.session.items if item.path == request.path]
    folder = tmp_path_factory.mktemp("stories")
    with servers.redis() as spare:
        stores = [
            sqlite_store("statestore", folder / "state.db", actors=True),
            servers.redis_store("spare", spare, actors=False),
        ]
        with Stack(dapr, stores, KIT_APP) as stack, ThreadPoolExecutor(len(selected)) as threads:
            yield {
                tell: threads.submit(tell, Story(stack, Queue(azurite), folder, spare)) for tell in selected
            }


@pytest.mark.parametrize("tell", STORIES)
def test_every_update_is_seen_once_and_in_order(under_way, tell):
    under_way[tell].result()
