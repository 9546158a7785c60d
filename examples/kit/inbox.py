from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Client, Workflows

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def update_shipment(context, order):
    print("shipment:", order["status"])


@workflows.workflow
async def follow_order(flow, order):
    while not (order["status"] == "shipped" and await flow.close("OrderChanged")):
        if flow.history_is_long:
            flow.continue_as_new(order)
        order = (await flow.receive("OrderChanged")).data
        await flow.call(update_shipment, order)
    return "closed"


if __name__ == "__main__":
    with workflows, Client() as client:
        id = client.start(follow_order, {"status": "new"})
        client.send_all(id, "OrderChanged", [{"status": "packed"}, {"status": "shipped"}])
        print(client.result(id))
