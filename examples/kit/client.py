from datetime import timedelta

from dapr.ext.workflow import WorkflowActivityContext, WorkflowRuntime

from drasi_workflows.authoring import Client, Flow, Workflows

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def greet(context: WorkflowActivityContext, name: str) -> str:
    return f"Hello, {name}"


@workflows.workflow
async def welcome(flow: Flow, name: str) -> str:
    await flow.call(greet, name)
    return flow.run_id


if __name__ == "__main__":
    with workflows, Client() as client:
        id = client.start(welcome, "Ann", delay=timedelta(seconds=1))
        print(client.result(id) == id.run_id)
        print(id in [each.instance_id for each in client.list(welcome, outcome="completed")])
        for entry in client.history(id):
            print(entry.kind, [entry.name, entry.data])
