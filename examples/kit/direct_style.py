from datetime import timedelta

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Client, Workflows

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def request(context, booking):
    # Another service would do this, perhaps days later.
    workflows.client.resolve(booking["reply_to"], f"{booking['what']}-17")


async def reserve(flow, what):
    reply = flow.var()
    await flow.call(request, {"what": what, "reply_to": reply.id})
    return await reply.get()


@workflows.workflow(timeout=timedelta(days=1))
async def trip(flow):
    return await flow.all_of(*(reserve(flow, what) for what in ("car", "hotel", "flight")))


if __name__ == "__main__":
    with workflows, Client() as client:
        print(client.result(client.start(trip)))
