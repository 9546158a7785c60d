"""Handles to children, and sending to and cancelling other workflows."""

from dataclasses import dataclass
from datetime import date, timedelta

import pytest
from dapr.ext.workflow import TaskFailedError

from drasi_workflows.authoring import Channel, Closed, InvalidValue, Machine, complete, goto, state
from tests.authoring.harness import raising


@dataclass
class Day:
    on: date


DAYS = Channel("day", type=Day)
MONDAY = Day(date(2027, 1, 4))


def reader(kit):
    @kit.workflow
    async def reader(flow) -> Day:
        flow.add_compensation(kit.note, "child undone")
        flow.status = "reading"
        return (await flow.receive(DAYS)).data

    return reader


def test_a_parent_sends_to_its_child_at_once_and_gets_its_typed_result(usual_kit):
    kit, child = usual_kit, reader(usual_kit)

    @kit.workflow
    async def parent(flow):
        handle = await flow.start_child(child)
        await handle.send(DAYS, MONDAY)
        results = await flow.all_of(handle.result(), handle.result())
        await handle.cancel("too late to matter")
        with raising(Closed, match="completed"):
            await handle.send(DAYS, MONDAY)
        return handle.id, results == [MONDAY, MONDAY]

    id, is_typed = kit.run(parent)
    assert is_typed
    assert kit.client.result(id, type=Day) == MONDAY


def test_a_child_outlasts_a_timeout_and_compensates_when_its_handle_cancels_it(usual_kit):
    kit, child = usual_kit, reader(usual_kit)

    @kit.workflow
    async def parent(flow):
        handle = await flow.start_child(child, instance_id=f"{flow.instance_id}-child")
        with raising(TimeoutError, match="still running"):
            await handle.result(timeout=timedelta(milliseconds=5))
        await handle.cancel("enough")
        with raising(Closed) as closed:
            await handle.result()
        return handle.id, closed.value.outcome

    id, outcome = kit.run(parent)
    assert (outcome, kit.log) == ("cancelled", ["child undone"])
    assert kit.client.describe(id).result == {"cancelled": "enough"}


def test_a_childs_failure_is_raised_by_its_result_alone(usual_kit):
    child = usual_kit.workflow(lambda flow: 1 / 0)

    @usual_kit.workflow
    async def parent(flow):
        handle = await flow.start_child(child)
        await flow.sleep(timedelta(milliseconds=50))
        with raising(TaskFailedError, match="division"):
            await handle.result()
        return "caught"

    assert usual_kit.run(parent) == "caught"


@pytest.mark.parametrize("end", ["failed", "cancelled"])
def test_a_parent_that_ends_badly_stops_its_children_before_it_compensates(usual_kit, end):
    kit, child = usual_kit, reader(usual_kit)

    @kit.workflow
    async def parent(flow):
        flow.add_compensation(kit.note, "parent undone")
        await flow.start_child(child)
        flow.status = "started"
        await flow.receive("fail")
        raise ValueError

    id = kit.client.start(parent)
    kit.await_status(id, "started")
    kit.client.send(id, "fail") if end == "failed" else kit.client.cancel(id)
    assert kit.ending(id).outcome == end
    assert kit.log == ["child undone", "parent undone"]


def test_a_child_goes_on_when_its_parent_returns(usual_kit):
    kit, child = usual_kit, reader(usual_kit)

    @kit.workflow
    async def parent(flow):
        return (await flow.start_child(child)).id

    id = kit.run(parent)
    kit.client.send(id, DAYS, MONDAY)
    assert kit.client.result(id, type=Day) == MONDAY


def test_children_outlive_a_continue_as_new_and_a_late_result_is_mistaken_for_no_other(usual_kit):
    kit, child = usual_kit, reader(usual_kit)
    gate = kit.gate()

    @kit.workflow
    async def parent(flow, count):
        if count == 0:
            flow.status = [(await flow.start_child(child)).id for _ in range(2)]
        elif count == 1:
            await flow.call(kit.note, await flow.all_of(*(flow.call(gate, n) for n in range(4))))
        else:
            await flow.receive("never")
        flow.continue_as_new(count + 1)

    id = kit.client.start(parent, 0)
    gate.await_entry(4)
    first, second = kit.client.describe(id).status
    kit.client.send(first, DAYS, MONDAY)
    kit.client.result(first)
    gate.open()
    kit.wait_until(lambda: kit.runs(id) == 2, "the third run")
    assert first not in kit.sdk.get_workflow_state(id).serialized_input.partition('"children"')[2]
    kit.client.cancel(id)
    assert [kit.ending(each).outcome for each in (id, second)] == ["cancelled", "cancelled"]
    assert kit.log == [[0, 1, 2, 3], "child undone"]


def test_messages_between_workflows_arrive_in_order_and_a_cancel_compensates(kit):
    @kit.workflow
    async def follower(flow, day: Day):
        if not flow.continued:
            flow.add_compensation(kit.note, "undone")
        async for each in flow.follow(DAYS, day):
            await flow.call(kit.note, each.on.day)

    @kit.workflow
    async def sender(flow, to):
        for n in (5, 6, 7):
            await flow.send(to, DAYS, Day(date(2027, 1, n)))

    id = kit.client.start(follower, MONDAY)
    kit.run(sender, id)
    kit.await_log(3)
    kit.run(kit.workflow(lambda flow: flow.cancel(id, MONDAY)))
    assert kit.ending(id).result == {"cancelled": {"on": "2027-01-04"}}
    assert kit.log == [5, 6, 7, "undone"]


def test_sending_to_a_workflow_that_is_not_running_raises_closed(usual_kit):
    kit = usual_kit
    ended = kit.client.start(kit.workflow(lambda flow: None))
    kit.client.result(ended)

    @kit.workflow
    async def sender(flow):
        errors = []
        for call in (flow.send(ended, "note", 1), flow.cancel("nobody")):
            with raising(Closed) as closed:
                await call
            errors.append([closed.value.outcome, closed.value.unsent])
        return errors

    assert kit.run(sender) == [["completed", [1]], ["missing", [None]]]


def test_a_typed_channel_serves_a_machine_and_all_who_send_to_it(kit):
    @kit.machine
    class Calendar(Machine):
        @state(start=True, wait_until=DAYS)
        def first(self, flow, _, results):
            flow.post(DAYS, Day(results.received(DAYS)[0].data.on + timedelta(days=1)))
            return goto(self.second)

        @state
        async def second(self, flow):
            unread = flow.unread(DAYS)
            days = [each.data.on.day for each in await flow.receive_all(DAYS)]
            return complete([unread, days, await flow.close(DAYS)])

    id = kit.client.start(Calendar)
    kit.client.send_all(id, DAYS, [MONDAY])
    assert kit.client.result(id) == [1, [5], True]


def test_a_bad_value_names_the_call_and_the_field_and_nothing_is_sent(usual_kit):
    kit, child, bad = usual_kit, reader(usual_kit), {"on": "soon"}
    id = kit.client.start(child)

    @kit.workflow
    async def typed(flow, day: Day):
        return day

    @kit.workflow
    async def sender(flow):
        with raising(InvalidValue, match=r"'day' in flow.send .* on: "):
            await flow.send(id, DAYS, bad)
        with raising(InvalidValue, match=r"'day' in flow.post .* on: "):
            flow.post(DAYS, bad)
        with raising(InvalidValue, match=r"flow.cancel .* why is an object"):
            await flow.cancel(id, {"why": object()})
        with raising(InvalidValue, match=r"The input of the workflow .* on: "):
            await flow.start_child(typed, bad)
        with raising(ValueError, match="cannot be an instance id"):
            await flow.send("a/b", DAYS, MONDAY)

    sent_by = kit.client.start(sender)
    kit.client.result(sent_by)
    with pytest.raises(InvalidValue, match=r"'day' in client.send .* on: "):
        kit.client.send(id, DAYS, bad)
    with pytest.raises(InvalidValue, match=r"'day' in client.send_all .* on: "):
        kit.client.send_all(id, DAYS, [MONDAY, bad])
    assert [each.kind for each in kit.client.history(id)] == ["start"]
    assert {each.kind for each in kit.client.history(sent_by)} <= {"start", "timer"}
    kit.client.terminate(id)


@pytest.mark.parametrize("app", ["sandbox"], indirect=True)
def test_a_send_waits_for_a_paused_receiver_and_gives_up_in_the_end(usual_kit):
    kit, box = usual_kit, usual_kit.app.box
    id = kit.client.start(reader(kit))
    sender = kit.workflow(lambda flow: flow.send(id, DAYS, MONDAY))
    kit.sdk.pause_workflow(id)
    began, in_vain = box.now, kit.client.start(sender)
    box.advance(timedelta(minutes=2))
    assert "had no room" in kit.client.describe(in_vain).error
    assert 80 < (kit.client.history(in_vain)[-1].time - began).total_seconds() < 100
    patient = kit.client.start(sender)
    kit.sdk.resume_workflow(id)
    assert (kit.client.result(patient), kit.client.result(id)) == (None, MONDAY)
