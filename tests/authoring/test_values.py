"""Every annotated value has its type, on every path, and a bad one is named before it has any effect."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, TypedDict
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field

from drasi_workflows.authoring import Channel, Machine, Rejected, complete, goto, rpc, state
from tests.authoring.harness import attempts

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)


class Size(Enum):
    LARGE = "large"


@dataclass
class Line:
    item: str
    price: Decimal


@dataclass
class Order:
    id: UUID
    at: datetime
    lines: list[Line] = field(default_factory=list)


class Customer(BaseModel):
    model_config = ConfigDict(strict=True)
    full_name: str = Field(alias="fullName")
    since: datetime


LINE = Line("teapot", Decimal("0.10"))
ORDER = Order(UUID(int=7), NOON, [LINE])
SAMPLES = {
    "dataclass": (Order, ORDER),
    "list": (list[Line], [LINE, LINE]),
    "alias": (Customer, Customer(fullName="Ada", since=NOON)),
    "datetime": (datetime, NOON),
    "decimal": (Decimal, Decimal("1.10")),
    "containers": (tuple[dict[UUID, Size], set[int]], ({UUID(int=1): Size.LARGE}, {3, 1})),
}
each_sample = pytest.mark.parametrize(("Type", "value"), SAMPLES.values(), ids=SAMPLES)


@each_sample
def test_a_value_keeps_its_type_through_a_workflow(usual_kit, Type, value):
    kit = usual_kit

    @kit.activity
    def echo(_, given: Type) -> Type:
        kit.log.append(given)
        return given

    @kit.activity
    async def undo(_, given: Type) -> None:
        kit.log.append(given)

    @kit.workflow
    async def child(flow, given: Type) -> Type:
        assert given == value
        return given

    @kit.workflow
    async def parent(flow, given: Type) -> Type:
        assert given == value
        if not flow.continued:
            flow.add_compensation(undo, given)
            flow.continue_as_new(given)
        assert await flow.call(echo, given) == value
        assert await flow.child(child, given) == value
        assert (await flow.receive("item", type=Type)).data == value
        assert [each.data for each in await flow.receive_all("item", type=Type)] == [value]
        assert await flow.var("answer", type=Type).get() == value
        await flow.compensate()
        return given

    id = kit.client.start(parent, value)
    kit.client.send_all(id, "item", [value, value])
    kit.client.resolve(f"{id}|answer", value)
    assert kit.client.result(id) == kit.client.result(str(id), type=Type) == value
    assert kit.log == [value, value]


@each_sample
def test_a_value_keeps_its_type_through_a_machine(usual_kit, Type, value):
    @usual_kit.machine(history_steps=1)
    class Echo(Machine):
        @state(start=True)
        def begin(self, flow, given: Type):
            assert given == value
            return goto(self.end, given)

        @state(wait_until=Channel("item"))
        def end(self, flow, given: Type, results):
            assert given == results.received("item", type=Type)[0].data == value
            return complete(given)

        @rpc
        def echo(self, flow, given: Type) -> Type:
            assert given == value
            return given

    client = usual_kit.client
    id = client.start(Echo, value)
    assert client.call(id, Echo.echo, value) == value
    client.send(id, "item", value)
    assert client.result(id, type=Type) == client.call(id, Echo.echo, value) == value


def test_a_dataclass_reaches_its_compensation(kit):
    @dataclass
    class Hold:
        item: str

    @kit.activity
    def release(_, hold: Hold):
        kit.log.append(hold)

    @kit.workflow
    async def saga(flow):
        flow.add_compensation(release, Hold("teapot"))
        raise ValueError("no")

    assert (kit.failure(saga), kit.log) == ("ValueError: no", [Hold("teapot")])


def test_without_a_type_that_pydantic_knows_a_value_arrives_as_dapr_gives_it(usual_kit):
    class Row(TypedDict):
        id: int

    @usual_kit.activity
    def untyped(_, line):
        return Line(line.item, line.price)

    @usual_kit.workflow
    async def loose(flow: "NotImported", row: Row):  # noqa: F821
        line = await flow.call(untyped, LINE)
        return [row["id"], line.item, line.price]

    assert usual_kit.run(loose, {"id": 1}) == [1, "teapot", "0.10"]


def test_a_missing_input_takes_its_default(usual_kit):
    @usual_kit.activity
    def greet(_, name: str = "world"):
        return f"hello {name}"

    @usual_kit.workflow
    async def collect(flow, got: list[str] = ["first"]):  # noqa: B006
        got.append(await flow.call(greet))
        return got

    @usual_kit.machine
    class Counter(Machine):
        @state(start=True)
        def begin(self, flow, count=3, results=None):
            return complete(count)

    assert [usual_kit.run(collect) for _ in range(2)] == [["first", "hello world"]] * 2
    assert (usual_kit.run(Counter), usual_kit.run(Counter, 0)) == (3, 0)


BAD_ORDER = {"id": str(ORDER.id), "at": NOON.isoformat(), "lines": [{"item": "teapot", "price": "free"}]}
NO_DECIMAL = "lines[0].price: Input should be a valid decimal"


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (BAD_ORDER, NO_DECIMAL),
        (Order(ORDER.id, NOON, [Line("teapot", object())]), "lines[0].price is an object"),
        (Order(ORDER.id, NOON, [Line("x" * 2**20, 1)]), "bytes, and the limit is"),
    ],
    ids=["wrong type", "not storable", "too large"],
)
def test_a_bad_value_names_the_call_and_the_field_before_any_effect(usual_kit, value, fault):
    kit = usual_kit

    @kit.activity
    def ship(_, order: Order):
        kit.log.append(order)

    @kit.workflow
    async def fulfil(flow, order: Order):
        await flow.call(kit.note)

    @kit.machine
    class Shop(Machine):
        @state(start=True)
        async def fulfil(self, flow, order: Order):
            await flow.call(kit.note)

    @kit.workflow
    async def attempt(flow, how):
        match how:
            case "call":
                await flow.call(ship, value)
            case "child":
                await flow.child(fulfil, value)
            case "compensation":
                flow.add_compensation(ship, value)

    for how, target in (("call", ship), ("child", fulfil), ("compensation", ship)):
        error = kit.failure(attempt, how)
        assert error.startswith("InvalidValue") and target.__name__ in error and fault in error
    for target in (fulfil, Shop):
        with pytest.raises(ValueError, match=target.__name__) as refusal:
            kit.client.start(target, value, instance_id="never-started")
        assert fault in str(refusal.value)
    assert (kit.log, kit.client.describe("never-started").outcome) == ([], "missing")


def test_a_bad_message_is_taken_alone_and_named(usual_kit):
    @usual_kit.workflow
    async def read(flow):
        await flow.until(lambda: flow.unread("item") == 4)
        got = []
        while flow.unread("item"):
            try:
                got.append(
                    [each.data for each in await flow.receive_all("item", type=Annotated[int, Field(gt=0)])]
                )
            except ValueError as error:
                got.append(str(error))
        return got

    id = usual_kit.client.start(read)
    usual_kit.client.send_all(id, "item", [1, 2, -3, 4])
    first, error, last = usual_kit.client.result(id)
    assert (first, last) == ([1, 2], [4])
    assert "message 'item'" in error and "greater than 0" in error


@pytest.mark.parametrize("result", ["many", object()], ids=["wrong type", "not storable"])
def test_a_bad_result_is_named_and_its_activity_is_not_run_again(usual_kit, result):
    @usual_kit.activity
    def count(_) -> int:
        usual_kit.log.append("ran")
        return result

    @usual_kit.workflow
    async def wrong(flow) -> int:
        return result

    error = usual_kit.failure(usual_kit.workflow(lambda flow: flow.call(count, retry=attempts(3))))
    assert (f"The result of the activity '{count.__name__}'" in error, usual_kit.log) == (True, ["ran"])
    assert f"The result of the workflow '{wrong.__name__}'" in usual_kit.failure(wrong)


def test_an_rpc_with_a_bad_input_or_result_or_a_bad_input_for_a_state_changes_nothing(usual_kit):
    @usual_kit.machine
    class Shop(Machine):
        calls: int = 0

        @state
        def fulfil(self, flow, order: Order):
            return complete()

        @rpc
        def place(self, flow, order: Order) -> int:
            self.calls += 1
            return "not a number"

        @rpc
        def pass_on(self, flow, order):
            flow.start_state(self.fulfil, order)

    client = usual_kit.client
    id = client.start(Shop)
    for method, input, fault in (
        (Shop.place, BAD_ORDER, NO_DECIMAL),
        (Shop.place, ORDER, "The result of the RPC 'place'"),
        (Shop.pass_on, BAD_ORDER, NO_DECIMAL),
    ):
        with pytest.raises(Rejected) as refusal:
            client.call(id, method, input)
        assert fault in str(refusal.value)
    assert client.data(id, Shop).calls == 0
