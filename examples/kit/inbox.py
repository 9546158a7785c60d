from dataclasses import dataclass

from dapr.ext.workflow import WorkflowActivityContext, WorkflowRuntime

from drasi_workflows.authoring import Client, Flow, Workflows

workflows = Workflows(WorkflowRuntime())


@dataclass
class Order:
    status: str


@workflows.activity
def update_shipment(context: WorkflowActivityContext, order: Order) -> None:
    print("shipment:", order.status)


@workflows.workflow
async def follow_order(flow: Flow, order: Order) -> str:
    async for changed in flow.follow("OrderChanged", order, until=lambda order: order.status == "shipped"):
        await flow.call(update_shipment, changed)
    return "closed"


if __name__ == "__main__":
    with workflows, Client() as client:
        id = client.start(follow_order, Order("new"))
        client.send_all(id, "OrderChanged", [Order("packed"), Order("shipped")])
        print(client.result(id))
