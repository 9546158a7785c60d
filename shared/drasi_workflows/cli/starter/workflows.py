"""A workflow for each open order. Run it with `drasi-workflows dev`."""

import threading
from collections.abc import Generator
from typing import Any

from dapr.ext.workflow import DaprWorkflowContext, WorkflowActivityContext, WorkflowRuntime

Order = dict[str, Any]


def announce(context: WorkflowActivityContext, order: Order) -> None:
    print(f"{context.workflow_id} is now {order}", flush=True)


def follow_order(context: DaprWorkflowContext, order: Order) -> Generator[Any, Any, Order]:
    while True:
        yield context.call_activity(announce, input=order)
        if order.get("status") == "shipped":
            return order
        order = yield context.wait_for_external_event("OrderChanged")


if __name__ == "__main__":
    runtime = WorkflowRuntime()
    runtime.register_workflow(follow_order, name="FollowOrder")
    runtime.register_activity(announce)
    runtime.start()
    threading.Event().wait()
