"""The demo's workflow app. Its status lists what it has received."""

from typing import Any

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Flow, Workflows

workflows = Workflows(WorkflowRuntime())


@workflows.workflow(name="FulfilOrder")
async def fulfil_order(flow: Flow, order: dict[str, Any]) -> str:
    while order["status"] != "shipped":
        changes = (await flow.receive("OrderChanged")).data
        order |= changes
        flow.status = [*(flow.status or []), changes]
    return f"sent to {order['city']}"


if __name__ == "__main__":
    workflows.serve()
