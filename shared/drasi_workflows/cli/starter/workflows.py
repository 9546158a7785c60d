"""A workflow for each open order. Run it with `drasi-workflows dev`."""

from typing import Any

from dapr.ext.workflow import WorkflowActivityContext, WorkflowRuntime

from drasi_workflows.authoring import Flow, Workflows

Order = dict[str, Any]

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def announce(context: WorkflowActivityContext, order: Order) -> None:
    print(f"{context.workflow_id} is now {order}", flush=True)


@workflows.workflow(name="FollowOrder")
async def follow_order(flow: Flow, order: Order) -> None:
    # After many changes, `follow` starts this function again with the newest. `continued` is then true.
    if not flow.continued:
        await flow.call(announce, order)
    async for changed in flow.follow(
        "OrderChanged", order, until=lambda order: order.get("status") == "shipped"
    ):
        await flow.call(announce, changed)


if __name__ == "__main__":
    workflows.serve()
