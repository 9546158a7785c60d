"""The glue that a good engineer writes on Dapr's SDK: one client, ids made from keys, and no store to read.

Run as a script, it takes messages from standard input.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from dapr.ext.workflow import DaprWorkflowClient
from dapr.ext.workflow.logger import LoggerOptions
from grpc import RpcError

THREADS = 32
_DELIVERIES = 5


def client_for(host=None, port=None):
    return DaprWorkflowClient(host, port, LoggerOptions(log_level="ERROR"))


def apply(client, event):
    for row in event["addedResults"]:
        try:
            client.schedule_new_workflow("Follow", input=row, instance_id=f"b-{row['id']}")
        except RpcError as error:
            if "already exists" not in error.details():
                raise
    for update in event["updatedResults"]:
        client.raise_workflow_event(f"b-{update['after']['id']}", "Changed", data=update["after"])


def one_at_a_time(client, events):
    """A message that fails goes to the back, as on a queue."""
    for _ in range(_DELIVERIES):
        events, todo = [], events
        for event in todo:
            try:
                apply(client, event)
            except RpcError:
                events.append(event)


def row_of(event):
    return event["addedResults"][0] if event["addedResults"] else event["updatedResults"][0]["after"]


def by_key(events, workers=THREADS):
    """One list per worker. A key always goes to the same one, which keeps an ordered stream in order."""
    shares = [[] for _ in range(workers)]
    for event in events:
        shares[row_of(event)["id"] % workers].append(event)
    return shares


def on_threads(client, events):
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(lambda share: one_at_a_time(client, share), by_key(events)))


if __name__ == "__main__":
    one_at_a_time(client_for(), map(json.loads, sys.stdin))
