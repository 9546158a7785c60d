"""Only mypy reads this. It must report each line that is marked as wrong, and no other."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, assert_type

from dapr.ext.workflow import WorkflowActivityContext, WorkflowRuntime

from drasi_workflows.authoring import (
    Action,
    Channel,
    Child,
    Client,
    Decision,
    Flow,
    Machine,
    Results,
    Topic,
    Workflows,
    complete,
    rpc,
    state,
)

workflows = Workflows(WorkflowRuntime())


@dataclass
class Order:
    item: str
    shipped: bool


@dataclass
class Hold:
    id: int


ORDERS = Channel("order", type=Order)
HOLDS = Topic("pubsub", "holds")


@workflows.activity
def hold_stock(context: WorkflowActivityContext, item: str) -> Hold:
    return Hold(1)


@workflows.activity
async def free_stock(context: WorkflowActivityContext, hold: Hold) -> bool:
    return True


@workflows.activity
def list_items(context: WorkflowActivityContext) -> list[str]:
    return []


@workflows.workflow(timeout=timedelta(days=1))
async def invoice(flow: Flow, order: Order) -> int:
    return 1


@workflows.machine
class Cart(Machine):
    @state(start=True)
    async def shop(self, flow: Flow, _: None, results: Results) -> Decision:
        assert_type(results.received("order", type=Order)[0].data, Order)
        assert_type(results.received(ORDERS)[0].data, Order)
        return complete()

    @rpc
    async def hold(self, flow: Flow, item: str) -> Hold:
        return await flow.call(hold_stock, item)

    @rpc
    async def count(self, flow: Flow) -> int:
        return 1

    @rpc
    def add(self, flow: Flow, item: str) -> int:
        return 1

    @rpc
    def items(self) -> list[str]:
        return []


@workflows.workflow
async def right(flow: Flow, order: Order) -> str:
    hold = assert_type(await flow.call(hold_stock, order.item, timeout=timedelta(minutes=1)), Hold)
    flow.add_compensation(free_stock, hold)
    assert_type(await flow.call(free_stock, hold), bool)
    assert_type(await flow.call(list_items), list[str])
    assert_type(await flow.call("elsewhere", app_id="other"), Any)
    assert_type(await flow.child(invoice, order), int)
    assert_type(await flow.child(Cart), Any)
    assert_type((await flow.receive("order", type=Order)).data, Order)
    assert_type((await flow.receive("orders", type=list[Order])).data, list[Order])
    assert_type((await flow.receive("order")).data, Any)
    assert_type((await flow.receive_all("order", type=Order))[0].data, Order)
    assert_type(await flow.var(type=Hold).get(), Hold)
    assert_type(await flow.all_of(flow.call(hold_stock, "a"), invoice(flow, order)), tuple[Hold, int])
    assert_type(await flow.all_of(*(flow.call(hold_stock, item) for item in "ab")), list[Hold])
    assert_type(await flow.any_of(flow.call(hold_stock, "a"), flow.sleep(timedelta(1))), Hold | None)
    async for latest in flow.follow("OrderChanged", order, until=lambda order: order.shipped):
        async with flow.lock():
            assert_type(latest, Order)
    child = assert_type(await flow.start_child(invoice, order), Child[int])
    await child.send(ORDERS, order)
    assert_type(await child.result(), int)
    await flow.send(child.id, "anything", 1)
    assert_type((await flow.receive(ORDERS)).data, Order)
    assert_type((await flow.receive(Channel("untyped"))).data, Any)
    assert_type((await flow.receive_all(ORDERS))[0].data, Order)
    holds = await flow.channel(HOLDS, lambda action: action.payload.id > 1, type=Hold, limit=1)
    assert_type((await holds.take()).payload, Hold)
    untyped: Action = await (await flow.channel(HOLDS)).take()
    assert_type(untyped.payload, Any)
    return "shipped"


@workflows.workflow
async def wrong(flow: Flow, order: Order) -> str:
    await flow.call(hold_stock, order)  # wrong
    await flow.call(hold_stock)  # wrong
    await flow.call(hold_stock, "a", timeout=60)  # wrong
    await flow.child(invoice, "order")  # wrong
    flow.add_compensation(free_stock, "hold")  # wrong
    print((await flow.call(hold_stock, "a")).number)  # wrong
    print((await flow.receive("order", type=Order)).data.total)  # wrong
    flow.follow("OrderChanged", order, until=lambda order: order.sent)  # wrong
    flow.call(hold_stock, "a")  # wrong
    flow.receive("order")  # wrong
    flow.close("order")  # wrong
    flow.var().get()  # wrong
    invoice(flow, order)  # wrong
    print(flow.call(hold_stock, "a").id)  # wrong
    await flow.start_child(invoice, "order")  # wrong
    await flow.send("1", ORDERS, Hold(1))  # wrong
    flow.post(ORDERS, "order")  # wrong
    flow.cancel("1")  # wrong
    await flow.channel(HOLDS, lambda action: action.payload.number, type=Hold)  # wrong
    return await flow.child(invoice, order)  # wrong


def from_outside(client: Client, order: Order) -> None:
    assert_type(client.result(client.start(invoice, order, instance_id="1")), int)
    assert_type(client.result("1", type=Hold), Hold)
    assert_type(client.result("1"), Any)
    assert_type(client.result(client.start(Cart)), Any)
    assert_type(client.call("1", Cart.add, "teapot"), int)
    assert_type(client.call("1", Cart.items), list[str])
    assert_type(client.data("1", Cart), Cart)
    assert_type(client.call("1", Cart.hold, "teapot"), Hold)
    assert_type(client.call("1", Cart.count), int)
    assert_type(client.start(invoice, order, delay=timedelta(1)).run_id, str | None)
    client.send("1", ORDERS, order)
    client.send("1", ORDERS, "order")  # wrong
    client.send_all("1", ORDERS, [Hold(1)])  # wrong
    client.call("1", Cart.hold, 7)  # wrong
    client.start(invoice, order, delay=60)  # wrong
    client.list(outcome="done")  # wrong
    client.start(invoice, "order")  # wrong
    client.call("1", Cart.add, 7)  # wrong
    client.result(client.start(invoice, order)).upper()  # wrong
