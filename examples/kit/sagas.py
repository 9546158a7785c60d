from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Client, Closed, Workflows

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def hold(context, what):
    print("hold", what)


@workflows.activity
def release(context, what):
    print("release", what)


@workflows.workflow
async def order(flow):
    for what in ("stock", "courier"):
        await flow.call(hold, what)
        flow.add_compensation(release, what)
    raise ValueError("the card was refused")


if __name__ == "__main__":
    with workflows, Client() as client:
        try:
            client.result(client.start(order))
        except Closed as closed:
            print(closed.outcome)
