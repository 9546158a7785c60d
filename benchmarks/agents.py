"""Runs `dapr-agents-ext-drasi`, which takes its changes from Dapr pub/sub and can only start workflows."""

import json
import sys
import time
import urllib.request
from collections import Counter

from benchmarks import glue
from benchmarks.track import track
from drasi_workflows.local import component, wait_until
from tests.support import installs, servers


def publish(sidecar, topic, messages, at_once=2000):
    """Within one bulk request Dapr keeps no order."""
    for start in range(0, len(messages), at_once):
        entries = [
            {"entryId": str(number), "event": message, "contentType": "application/json"}
            for number, message in enumerate(messages[start : start + at_once])
        ]
        url = f"http://127.0.0.1:{sidecar.http_port}/v1.0-alpha1/publish/bulk/pubsub/{topic}"
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(entries).encode()), timeout=120).close()


def redis_pubsub(redis, **metadata):
    address = f"127.0.0.1:{redis.port}"
    return component("pubsub", "pubsub.redis", redisHost=address, queueDepth="100000", **metadata)


def run(store, load):
    """Starts per second, and the share of keys that had exactly one workflow."""
    python = installs.environment(
        "dapr-agents", sys.executable, "dapr-agents-ext-drasi==0.1.0", "opentelemetry-sdk==1.39.*"
    )
    source = {"queryId": "orders", "ts_ms": 1}
    rows = [glue.row_of(json.loads(body)) for body in load.bodies]
    messages = [
        {"op": "i", "seq": 0, "ts_ms": 1, "payload": {"after": row, "source": source}} for row in rows
    ]
    # A backlog older than the default processingTimeout would be delivered twice.
    with (
        servers.redis() as redis,
        track(
            store, [redis_pubsub(redis, processingTimeout="30m")], [python, "-m", "benchmarks.agents_app"]
        ) as running,
    ):
        wait_until(lambda: running.sidecar.metadata().get("subscriptions"), "the agent to subscribe")
        began = time.perf_counter()
        publish(running.sidecar, "changes", messages)
        seconds = running.wait_for_lines(len(messages), quiet_seconds=20) - began
        running.check_undisturbed()
        started = Counter(json.loads(runs[0][0]["task"])["id"] for runs in running.runs().values())
    assert len(started) == len(load.histories), "it did not start a workflow for every row"
    return len(messages) / seconds, list(started.values()).count(1) / len(started)
