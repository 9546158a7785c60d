"""A checkout that the shop starts itself, and that waits for its payment. It is plain Dapr."""

import threading
from collections.abc import Generator
from datetime import timedelta
from typing import Any

from dapr.ext.workflow import DaprWorkflowContext, WorkflowRuntime, when_any


def checkout(context: DaprWorkflowContext, basket: dict[str, Any]) -> Generator[Any, Any, str]:
    paid = context.wait_for_external_event("Paid")
    expired = context.create_timer(timedelta(seconds=basket["secondsToPay"]))
    if (yield when_any([paid, expired])) is expired:
        return "expired"
    amount = paid.get_result()["amount"]
    return f"paid {amount} of {basket['total']}"


if __name__ == "__main__":
    runtime = WorkflowRuntime()
    runtime.register_workflow(checkout, name="Checkout")
    runtime.start()
    threading.Event().wait()
