from dataclasses import dataclass

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Channel, Client, Flow, Workflows

workflows = Workflows(WorkflowRuntime())


@dataclass
class Parcel:
    grams: int


PARCELS = Channel("parcel", type=Parcel)


@workflows.workflow
async def van(flow: Flow, places: int) -> int:
    return sum([(await flow.receive(PARCELS)).data.grams for _ in range(places)])


@workflows.workflow
async def shop(flow: Flow, van_id: str) -> None:
    await flow.send(van_id, PARCELS, Parcel(300))


@workflows.workflow
async def depot(flow: Flow) -> int:
    first_van = await flow.start_child(van, 2)
    await first_van.send(PARCELS, Parcel(500))
    await flow.child(shop, first_van.id)
    return await first_van.result()


if __name__ == "__main__":
    with workflows, Client() as client:
        print(client.result(client.start(depot)))
