"""Dapr pub/sub on Redis Streams, set up as Drasi does it."""

from drasi_workflows.local import component
from tests.host.launcher import request


def redis_pubsub(name, server, **metadata):
    address = f"127.0.0.1:{server.port}"
    return component(
        name, "pubsub.redis", redisHost=address, concurrency="1", queueDepth="100000", **metadata
    )


def publish(sidecar, pubsub, topic, messages):
    headers = {"Content-Type": "application/json"}
    for message in messages:
        answer = request(sidecar.http_port, "POST", f"/v1.0/publish/{pubsub}/{topic}", message, headers)
        assert answer.status == 204, answer.body
