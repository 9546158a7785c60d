"""The owner in infra/example: an order's workflow shows every row that it has been given."""

import json
import threading

from dapr.ext.workflow import WorkflowRuntime

runtime = WorkflowRuntime()


@runtime.workflow(name="FollowOrder")
def order(context, row):
    rows = [row]
    while True:
        context.set_custom_status(json.dumps(rows))
        rows.append((yield context.wait_for_external_event("OrderChanged")))


if __name__ == "__main__":
    runtime.start()
    threading.Event().wait()
