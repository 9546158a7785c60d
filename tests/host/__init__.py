"""A stand-in for the Functions host, around Microsoft's real Python worker.

The worker indexes and invokes `function_app.py`. The host's side is imitated: queue polling as `host.json` sets
it, the poison queue, `%SETTING%` names, HTTP routes and keys, and the Dapr extension's subscriptions. Both sides
share one process, so there is no gRPC between them.

    queue = Queue(connection_string)
    with Host(document, stack.env | queue.env):
        queue.send(messages)
        queue.wait_until_empty()
"""

from tests.host.launcher import Host
from tests.host.queue import Queue

__all__ = ["Host", "Queue"]
