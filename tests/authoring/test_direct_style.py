from datetime import timedelta
from uuid import UUID

import pytest

from drasi_workflows.authoring import Cancelled, Machine, Rejected, Topic, goto, state


def start_trip(kit, throws=False):
    """Returns its id, and the id of each request's Var."""

    async def reserve(flow, what):
        reply = flow.var()
        await flow.call(kit.note, [what, reply.id])
        try:
            booking = await reply.get()
        except Cancelled:
            await flow.call(kit.note, f"withdraw {what}")
            raise
        flow.add_compensation(kit.note, f"release {booking}")
        if throws and what == "flight":
            raise ValueError("something is wrong")
        return booking

    async def expire(flow):
        await flow.sleep(timedelta(milliseconds=await flow.var("expire").get()))
        raise Rejected("timeout")

    @kit.workflow
    async def trip(flow, booked):
        if not flow.continued:
            everything = flow.all_of(*(reserve(flow, what) for what in ("car", "hotel", "flight")))
            booked = await flow.any_of(expire(flow), everything)
        if flow.history_is_long:
            flow.continue_as_new(booked)
        return booked

    id = kit.client.start(trip)
    kit.await_log(3)
    return id, dict(kit.log)


def test_a_trip_gives_its_bookings_in_argument_order(kit):
    id, replies = start_trip(kit)
    for what in ("flight", "hotel", "car"):
        kit.client.resolve(replies[what], what)
    assert (kit.client.result(id), kit.log[3:]) == (["car", "hotel", "flight"], [])


def test_a_rejected_hotel_withdraws_the_car_and_releases_the_flight(kit):
    id, replies = start_trip(kit)
    kit.client.resolve(replies["flight"], "F1")
    kit.client.reject(replies["hotel"], "no rooms")
    assert (kit.ending(id).error, kit.log[3:]) == ("Rejected: no rooms", ["withdraw car", "release F1"])


def test_an_error_after_the_flight_undoes_all_three_once(kit):
    id, replies = start_trip(kit, throws=True)
    kit.client.resolve(replies["hotel"], "H1")
    kit.client.resolve(replies["flight"], "F1")
    assert kit.ending(id).error == "ValueError: something is wrong"
    assert sorted(kit.log[3:]) == ["release F1", "release H1", "withdraw car"]


def test_a_timeout_withdraws_the_pending_hotel_and_releases_the_rest(kit):
    id, replies = start_trip(kit)
    for var, value in ((replies["car"], "C1"), (replies["flight"], "F1"), (f"{id}|expire", 5)):
        kit.client.resolve(var, value)
    assert kit.ending(id).error == "Rejected: timeout"
    assert sorted(kit.log[3:]) == ["release C1", "release F1", "withdraw hotel"]


def test_three_carts_check_out_remind_once_or_just_end(kit):
    @kit.workflow
    async def cart(flow, cart):
        while True:
            if flow.history_is_long:
                flow.continue_as_new(cart)
            idle = flow.sleep(timedelta(seconds=cart["patience"]))
            match await flow.any_of(command=flow.var("main").get(), idle=idle):
                case {"command": ["add", item, count]}:
                    cart["items"][item] = cart["items"].get(item, 0) + count
                case {"command": ["checkout"]}:
                    return cart["items"]
                case _ if cart["email"]:
                    await flow.call(kit.note, f"remind {cart['email']}")
                    cart["email"] = None
                case _:
                    return "abandoned"

    carts = [(3600, None), (0.05, "user@example.com"), (0.05, None)]
    ids = [kit.client.start(cart, {"items": {}, "patience": wait, "email": email}) for wait, email in carts]
    for command in (["add", "teapot", 40], ["add", "sugar", 2], ["add", "teapot", -10], ["checkout"]):
        kit.client.resolve(f"{ids[0]}|main", command)
    assert [kit.client.result(id) for id in ids] == [{"teapot": 30, "sugar": 2}, "abandoned", "abandoned"]
    assert kit.log == ["remind user@example.com"]


def test_a_nested_winner_decides_before_a_rival_takes_a_message(usual_kit):
    @usual_kit.workflow
    async def race(flow):
        flow.post("a", 1)
        flow.post("b", 2)
        won = await flow.any_of(flow.all_of(flow.receive("a")), flow.receive("b"))
        return [won[0].data, flow.unread("b")]

    assert usual_kit.run(race) == [1, 1]


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda flow: (yield flow.sleep(timedelta(1))), "use no bare `yield`"),
        (lambda flow: flow.call("any", {"to": print}), "to is a builtin_function_or_method. Use JSON values"),
        (lambda flow: flow.call("any", "x" * 2**20), "pass its key"),
        (lambda flow: [flow.receive("a")], "Write `await flow.receive(...)`"),
        (lambda flow: flow.call("any", flow.receive("a")), "Is an `await` missing?"),
        (lambda flow: flow.all_of([flow.receive("a")]), "as its own argument"),
        (lambda flow: flow.sleep(5), "Give a timedelta"),
        (lambda flow: flow.child("any", instance_id="a/b"), "Use printable text"),
        (lambda flow: flow.channel(Topic("pubsub", "unread")), "workflows.subscribe(topic)"),
    ],
)
def test_misuse_fails_with_advice(usual_kit, misuse, advice):
    assert advice in usual_kit.failure(usual_kit.workflow(misuse))


@pytest.mark.parametrize(
    ("decision", "advice"), [(goto("absent"), "use one of: begin"), (None, "Return goto(")]
)
def test_a_wrong_decision_fails_with_advice(usual_kit, decision, advice):
    @usual_kit.machine
    class Wrong(Machine):
        @state(start=True)
        def begin(self):
            return decision

    assert advice in usual_kit.failure(Wrong)


def test_ids_and_random_numbers_survive_a_replay_and_differ_between_runs_and_instances(usual_kit):
    @usual_kit.workflow
    async def charge(flow):
        drawn = [str(flow.uuid4()), str(flow.uuid4()), flow.random.random()]
        await flow.call(usual_kit.note, drawn)
        await flow.call(usual_kit.note, drawn)
        if not flow.continued:
            flow.continue_as_new()

    for _ in range(2):
        usual_kit.client.result(
            usual_kit.client.start(charge, instance_id=charge.__name__, reuse="when_finished")
        )
    assert usual_kit.log[::2] == usual_kit.log[1::2]
    assert len({value for drawn in usual_kit.log for value in drawn}) == 12
    assert UUID(usual_kit.log[0][0]).version == 4


def test_a_lock_goes_round_in_order_and_a_cancelled_branch_gives_up_its_place(usual_kit):
    async def use(flow, name):
        async with flow.lock():
            await flow.call(usual_kit.note, f"{name} in")
            await flow.call(usual_kit.note, f"{name} out")

    @usual_kit.workflow
    async def crowd(flow):
        impatient = flow.any_of(use(flow, "b"), flow.until(lambda: True))
        await flow.all_of(use(flow, "a"), impatient, use(flow, "c"))
        async with flow.lock("one"), flow.lock("another"), flow.lock("one"):
            pass

    assert "already holds the lock 'one'" in usual_kit.failure(crowd)
    assert usual_kit.log == ["a in", "a out", "c in", "c out"]
