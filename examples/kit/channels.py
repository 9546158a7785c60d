from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Client, Topic, Workflows

workflows = Workflows(WorkflowRuntime())
requests, quotes = Topic("pubsub", "quote-requests"), Topic("pubsub", "quotes")


@workflows.workflow
async def quote(flow, item):
    for price in (120, 80):
        await flow.put(quotes, {"item": item, "price": price})


@workflows.workflow
async def buy(flow, item):
    cheap = await flow.channel(quotes, where=lambda action: action.payload["price"] < 100)
    await flow.put(requests, item)
    return (await cheap.take()).payload["price"]


workflows.subscribe(requests, start=quote)
workflows.subscribe(quotes)

if __name__ == "__main__":
    with workflows, Client() as client:
        print(client.result(client.start(buy, "teapot")))
