from datetime import timedelta

import pytest

from drasi_workflows.authoring import Cancelled, Machine, Rejected, Topic, goto, state


def start_trip(kit, throws=False):
    """Returns its id, and the id of each request's Var."""

    def reserve(flow, what):
        reply = flow.var()
        yield from flow.call(kit.note, [what, reply.id])
        try:
            booking = yield from reply.get()
        except Cancelled:
            yield from flow.call(kit.note, f"withdraw {what}")
            raise
        flow.add_compensation(kit.note, f"release {booking}")
        if throws and what == "flight":
            raise ValueError("something is wrong")
        return booking

    def expire(flow):
        yield from flow.sleep(timedelta(milliseconds=(yield from flow.var("expire").get())))
        raise Rejected("timeout")

    @kit.workflow
    def trip(flow, booked):
        if not flow.continued:
            everything = flow.all_of(*(reserve(flow, what) for what in ("car", "hotel", "flight")))
            booked = yield from flow.any_of(expire(flow), everything)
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
    def cart(flow, cart):
        while True:
            if flow.history_is_long:
                flow.continue_as_new(cart)
            idle = flow.sleep(timedelta(seconds=cart["patience"]))
            match (yield from flow.any_of(command=flow.var("main").get(), idle=idle)):
                case {"command": ["add", item, count]}:
                    cart["items"][item] = cart["items"].get(item, 0) + count
                case {"command": ["checkout"]}:
                    return cart["items"]
                case _ if cart["email"]:
                    yield from flow.call(kit.note, f"remind {cart['email']}")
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
    def race(flow):
        flow.post("a", 1)
        flow.post("b", 2)
        won = yield from flow.any_of(flow.all_of(flow.receive("a")), flow.receive("b"))
        return [won[0].data, flow.unread("b")]

    assert usual_kit.run(race) == [1, 1]


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda flow: (yield flow.sleep(timedelta(1))), "Write `yield from`"),
        (lambda flow: flow.call("any", {1, 2}), "holds a set. Use JSON values"),
        (lambda flow: flow.call("any", "x" * 2**20), "pass its key"),
        (lambda flow: [flow.receive("a")], "Is a `yield from` missing?"),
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
