import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

import pytest

from drasi_workflows.authoring import Closed
from drasi_workflows.config import Route
from drasi_workflows.dapr.inbox import must_wait, never_read, send
from drasi_workflows.envelope import MAX_QUEUED_BYTES, envelope, read_status
from drasi_workflows.errors import RetryLater, Unavailable
from tests.authoring.harness import connect, only_on_dapr
from tests.support.stack import connection_to


@dataclass
class Order:
    version: int
    shipped: bool = False


def message(id, data=None, name="item", meta=None):
    return envelope(id, "message", name, data, meta)


def collector(kit):
    """Returns all that it got before "end"."""

    @kit.workflow
    async def collect(flow, got):
        got = got or []
        while True:
            if flow.history_is_long:
                flow.continue_as_new(got)
            data = (await flow.receive("item")).data
            if data == "end":
                return got
            got.append(data)

    return collect


def test_messages_arrive_in_order_and_falsy_ones_intact(kit):
    id = kit.client.start(collector(kit))
    values = [0, False, {}, "", None, [], 9007199254740993, "é\u0000", *range(25)]
    for value in [*values, "end"]:
        kit.client.send(id, "item", value)
    assert json.dumps(kit.client.result(id)) == json.dumps(values)
    assert (kit.runs(id) > 0) == (kit.history_steps == 1)


def test_an_id_raised_again_is_seen_once(kit):
    id = kit.client.start(collector(kit))
    for body in ([message("a", 1), message("b", 2), message("a", 1)], [message("b", 2), message("c", 3)]):
        kit.raise_raw(id, body)
        kit.raise_raw(id, body)
    kit.client.send(id, "item", "end")
    assert kit.client.result(id) == [1, 2, 3]


def test_a_malformed_envelope_is_counted_and_skipped(kit):
    id = kit.client.start(collector(kit))
    bad = [
        None,
        7,
        {},
        message(5),
        message("v") | {"v": 2},
        message("k") | {"kind": []},
        message("m", meta=[1]),
    ]
    kit.raise_raw(id, [*bad, message("good", "kept")])
    kit.raise_raw(id, "not a list")
    kit.client.send(id, "item", "end")
    assert kit.client.result(id) == ["kept"]
    assert kit.client.describe(id).malformed == len(bad) + 1


def test_a_message_carries_its_id_and_meta_and_waits_in_the_queue_of_its_name(usual_kit):
    @usual_kit.workflow
    async def read(flow):
        second = await flow.receive("second")
        return [second, flow.unread("first"), await flow.receive_all("first", limit=2)]

    id = usual_kit.client.start(read)
    firsts = [message(f"f{n}", n, "first") for n in range(3)]
    usual_kit.raise_raw(id, [*firsts, message("s", "x", "second", {"op": "u"})])
    second, unread, batch = usual_kit.client.result(id)
    assert second == {"id": "s", "name": "second", "data": "x", "meta": {"op": "u"}}
    assert (unread, [each["data"] for each in batch]) == (3, [0, 1])


def test_a_receive_that_loses_a_race_swallows_nothing(kit):
    @kit.workflow
    async def race(flow, losses):
        for done in range(losses, 3):
            if flow.history_is_long:
                flow.continue_as_new(done)
            await flow.any_of(flow.receive("item"), flow.sleep(timedelta(milliseconds=5)))
        with pytest.raises(TimeoutError, match="'item'"):
            await flow.receive("item", timeout=timedelta(milliseconds=5))
        flow.status = "raced"
        return (await flow.receive("item")).data

    id = kit.client.start(race, 0)
    kit.await_status(id, "raced")
    kit.client.send(id, "item", "first")
    assert kit.client.result(id) == "first"


@only_on_dapr
def test_several_senders_lose_nothing_while_the_workflow_continues_after_each_activity(usual_kit):
    @usual_kit.workflow(history_steps=1)
    async def follow(flow):
        batch = await flow.receive_all("item")
        await flow.call(usual_kit.note, [each.data for each in batch])
        flow.continue_as_new()

    id = usual_kit.client.start(follow)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda who: [usual_kit.client.send(id, "item", [who, n]) for n in range(30)], "abc"))
    usual_kit.wait_until(lambda: sum(map(len, usual_kit.log)) >= 90, "every message")
    got = [item for batch in usual_kit.log for item in batch]
    for who in "abc":
        assert [n for sender, n in got if sender == who] == list(range(30))


def test_a_continue_as_new_in_the_middle_of_a_list_keeps_the_rest_of_it(usual_kit):
    @usual_kit.workflow
    async def hop(flow):
        if not flow.continued:
            await flow.receive("item")
            flow.continue_as_new()
        return [await flow.var("answer").get(), (await flow.receive("item")).data]

    id = usual_kit.client.start(hop)
    usual_kit.raise_raw(id, [message("1"), envelope("2", "reply", "answer", "yes"), message("3", "last")])
    assert usual_kit.client.result(id) == ["yes", "last"]


def test_one_instance_takes_ten_thousand_changes_with_none_lost_or_repeated(usual_kit):
    @usual_kit.workflow
    async def follow(flow, count):
        while count < 10_000:
            if flow.history_is_long:
                flow.continue_as_new(count)
            batch = await flow.receive_all("item")
            await flow.call(usual_kit.note, [each.data["n"] for each in batch])
            count += len(batch)
        return count

    id = usual_kit.client.start(follow, 0)
    for start in range(0, 10_000, 200):
        rows = [{"n": n, "text": "x" * 480} for n in range(start, start + 200)]
        for _ in range(2 if start % 1000 == 0 else 1):
            usual_kit.client.send_all(id, "item", rows, id=f"from-{start}")
    assert usual_kit.client.result(id) == 10_000
    assert [n for batch in usual_kit.log for n in batch] == list(range(10_000))
    assert usual_kit.runs(id) >= 3


@only_on_dapr
def test_a_slow_workflow_holds_its_sender_back_and_then_takes_everything(kit):
    gate = kit.gate()

    @kit.workflow
    async def slow(flow, count):
        if not flow.continued:
            await flow.call(gate)
        while count < 60:
            if flow.history_is_long:
                flow.continue_as_new(count)
            count += len(await flow.receive_all("item"))
        return count

    id, rows = kit.client.start(slow, 0), ["x" * 100_000] * 60
    with ThreadPoolExecutor(1) as pool, connect(kit.app.sidecar, 0.2) as impatient:
        sending = pool.submit(kit.client.send_all, id, "item", rows)
        kit.wait_until(lambda: kit.client.describe(id).inbox.is_full, "the inbox to fill")
        with pytest.raises(Unavailable, match="had no room"):
            impatient.send(id, "item", "one too many")
        assert not sending.done()
        assert kit.client.describe(id).inbox.queued_bytes < 3 * MAX_QUEUED_BYTES
        gate.open()
        sending.result()
    assert kit.client.result(id) == 60


def test_a_workflow_that_never_continues_holds_senders_back_and_can_still_be_cancelled(usual_kit):
    @usual_kit.workflow
    async def careless(flow):
        while True:
            await flow.receive("item")

    id = usual_kit.client.start(careless)
    with pytest.raises(Unavailable):
        usual_kit.giving_up_after(1).send_all(id, "item", ["x" * 200_000] * 30)
    usual_kit.wait_until(lambda: usual_kit.client.describe(id).inbox.history_is_full, "a full history")
    usual_kit.client.cancel(id)
    assert usual_kit.ending(id).outcome == "cancelled"


@only_on_dapr
def test_every_send_that_races_a_close_is_either_read_or_refused(kit):
    @kit.workflow
    async def drain(flow, got):
        while not (got and await flow.close("item")):
            if flow.history_is_long:
                flow.continue_as_new(got)
            got += [each.data for each in await flow.receive_all("item")]
        return got

    def race(pause_ms):
        id, accepted = kit.client.start(drain, []), []
        with pytest.raises(Closed) as refusal:
            for n in range(10_000):
                kit.client.send(id, "item", n)
                accepted.append(n)
                threading.Event().wait(pause_ms * n / 1000)
        assert refusal.value.unsent == [len(accepted)]
        assert kit.client.result(id) == accepted

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(1, 21)))


def test_closing_one_name_does_not_hold_up_other_senders(usual_kit):
    @usual_kit.workflow
    async def close_then_wait(flow):
        flow.status = await flow.close("item")
        await flow.receive("other")
        return await flow.var("go").get()

    id = usual_kit.client.start(close_then_wait)
    usual_kit.await_status(id, True)
    usual_kit.raise_raw(id, [message("late")])
    assert usual_kit.client.describe(id).inbox.has_closed("item")
    usual_kit.client.send(id, "other")
    usual_kit.client.resolve(f"{id}|go", "done")
    assert usual_kit.client.result(id) == "done"
    assert usual_kit.client.describe(id).inbox.not_received(["late"]) == ["late"]


@only_on_dapr
async def test_the_reactions_route_delivers_one_name_while_another_is_closed(usual_kit):
    @usual_kit.workflow
    async def approve_then_follow(flow):
        flow.status = await flow.close("Approval")
        return (await flow.receive("Changed")).data

    id = usual_kit.client.start(approve_then_follow)
    usual_kit.await_status(id, True)
    approval, changed = [message("1", name="Approval")], [message("2", "new", "Changed")]
    connection = connection_to(usual_kit.app.sidecar)
    engine = connection.engine(Route())
    try:
        status = await engine.status(id)
        assert (must_wait(status, approval), must_wait(status, changed)) == (True, False)
        with pytest.raises(RetryLater, match="closing"):
            await send(engine, id, approval, seconds=0.05)
        assert (await send(engine, id, changed, seconds=60)).unread == []
        assert usual_kit.client.result(id) == "new"
        assert never_read(await engine.status(id), ["1", "2"]) == ["1"]
    finally:
        await connection.close()


@pytest.mark.parametrize("end", ["completed", "failed", "cancelled"])
def test_only_the_final_status_lists_what_was_read(kit, end):
    @kit.workflow
    async def read_one(flow):
        if not flow.continued:
            await flow.receive("item")
            flow.status = "read"
            flow.continue_as_new()
        if (await flow.receive("end")).data == "failed":
            raise ValueError

    id = kit.client.start(read_one)
    kit.raise_raw(id, [message("read"), message("unread")])
    kit.await_status(id, "read")
    running = kit.sdk.get_workflow_state(id).serialized_custom_status
    assert read_status(running).received is None
    assert len(running) < 100
    kit.raise_raw(
        id, [envelope("last", "cancel", "", "gone") if end == "cancelled" else message("last", end, "end")]
    )
    kit.wait_until(lambda: not kit.client.describe(id).is_running, "the end")
    final = kit.sdk.get_workflow_state(id).serialized_custom_status
    assert read_status(final).not_received(["read", "unread", "last", "never"]) == ["unread", "never"]
    assert kit.client.describe(id).outcome == end


def test_a_send_to_a_missing_instance_says_so(usual_kit):
    with pytest.raises(Closed) as refusal:
        usual_kit.client.send_all("nobody", "item", range(250))
    assert (refusal.value.outcome, refusal.value.unsent) == ("missing", list(range(250)))


def test_what_a_workflow_returns_without_reading_is_named(kit, caplog):
    gate = kit.gate()

    @kit.workflow
    async def hasty(flow):
        await flow.receive("item")
        await flow.call(gate)

    id = kit.client.start(hasty)
    kit.client.send_all(id, "item", range(3), id="sent")
    kit.raise_event(id, "Other", None)
    gate.open()
    kit.client.result(id)
    ending = kit.client.describe(id)
    assert (ending.unread, ending.unread_ids[:2]) == ({"item": 2, "other": 1}, ["sent-1", "sent-2"])
    assert "ended with unread messages: 2 of 'item', 1 of 'other'" in caplog.text


@only_on_dapr
def test_every_send_that_races_a_plain_return_is_read_or_refused_or_named(usual_kit):
    @usual_kit.workflow
    async def hasty(flow):
        return [await flow.call(usual_kit.note, (await flow.receive("item")).id) for _ in range(2)]

    def race(_):
        id, delivered = usual_kit.client.start(hasty), []
        with pytest.raises(Closed):
            for n in range(10_000):
                usual_kit.client.send(id, "item", id=f"m{n}")
                delivered.append(f"m{n}")
        read = usual_kit.client.result(id)
        assert set(delivered) <= {*read, *usual_kit.client.describe(id).unread_ids}

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(20)))


def follower(kit):
    @kit.workflow
    async def follow_order(flow, order: Order) -> Order:
        if flow.continued or await flow.call(kit.note, "held"):
            await flow.sleep(timedelta(0))
        async for latest in flow.follow("item", order, until=lambda order: order.shipped):
            order = latest
            await flow.call(kit.note, order.version)
        return order

    return follow_order


def test_follow_gives_each_change_in_the_inputs_type_and_ends_only_on_the_last(kit):
    id = kit.client.start(follower(kit), Order(0))
    changes = [Order(1), Order(2, shipped=True), Order(3), Order(4, shipped=True)]
    kit.client.send_all(id, "item", changes)
    assert (kit.client.result(id), kit.log) == (changes[-1], ["held", 1, 2, 3, 4])
    assert (kit.runs(id) > 0) == (kit.history_steps == 1)
    with pytest.raises(Closed):
        kit.client.send(id, "item", Order(5))


def test_follow_ends_at_once_on_a_row_that_starts_as_finished(kit):
    assert kit.run(follower(kit), Order(0, shipped=True)) == Order(0, shipped=True)
