"""Holds an order's stock until it ships. If the order is cancelled, the stock is freed."""

from typing import Any

from dapr.ext.workflow import WorkflowActivityContext, WorkflowRuntime

from drasi_workflows.authoring import Flow, Workflows

Order = dict[str, Any]

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def hold_stock(_: WorkflowActivityContext, item: str) -> None:
    print(f"  workflow: holds a {item}", flush=True)


@workflows.activity
def free_stock(_: WorkflowActivityContext, item: str) -> None:
    print(f"  workflow: frees the {item}", flush=True)


@workflows.activity
def tell_customer(_: WorkflowActivityContext, order: Order) -> None:
    print(f"  workflow: tells the customer that the {order['item']} is {order['status']}", flush=True)


@workflows.workflow
async def follow_order(flow: Flow, order: Order) -> str:
    if not flow.continued:
        await flow.call(hold_stock, order["item"])
        flow.add_compensation(free_stock, order["item"])
    async for changed in flow.follow("OrderChanged", order, until=lambda order: order["status"] == "shipped"):
        await flow.call(tell_customer, changed)
    return "shipped"


if __name__ == "__main__":
    workflows.serve()
