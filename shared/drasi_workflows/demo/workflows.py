"""The demo's workflow app. It is plain Dapr, and knows nothing of Drasi."""

import json
import threading
from collections.abc import Generator
from typing import Any

from dapr.ext.workflow import DaprWorkflowContext, WorkflowRuntime


def fulfil_order(context: DaprWorkflowContext, order: dict[str, Any]) -> Generator[Any, Any, str]:
    received: list[dict[str, Any]] = []
    while order["status"] != "shipped":
        changes = yield context.wait_for_external_event("OrderChanged")
        order |= changes
        received.append(changes)
        context.set_custom_status(json.dumps(received))
    return f"sent to {order['city']}"


if __name__ == "__main__":
    runtime = WorkflowRuntime()
    runtime.register_workflow(fulfil_order, name="FulfilOrder")
    runtime.start()
    threading.Event().wait()
