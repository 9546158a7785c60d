"""An event that is raised under its own name, as other services and the Dapr CLI do, is a message too."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from drasi_workflows.authoring import Channel, Machine, complete, state
from drasi_workflows.local import build_program
from tests.authoring.harness import App, Kit, only_on_dapr


def collector(kit, before=None):
    @kit.workflow
    async def collect(flow, got):
        if before and not flow.continued:
            await flow.call(before)
        got = got or []
        while not (got[-1:] == ["end"] and await flow.close("OrderChanged")):
            if flow.history_is_long:
                flow.continue_as_new(got)
            got.append((await flow.receive("OrderChanged")).data)
        return got

    return collect


def test_plain_events_and_messages_arrive_in_one_order_and_falsy_ones_intact(kit):
    id = kit.client.start(collector(kit))
    values = [0, False, {}, "", None, [], [{"v": 1}], *range(20), "end"]
    for position, value in enumerate(values):
        if position % 8 == 7:
            kit.client.send(id, "OrderChanged", value)
        else:
            kit.raise_event(id, "OrderChanged", value)
    assert json.dumps(kit.client.result(id)) == json.dumps(values)
    assert (kit.runs(id) > 0) == (kit.history_steps == 1)


def test_events_that_come_before_the_first_receive_wait_for_it_in_any_letter_case(kit):
    gate = kit.gate()
    id = kit.client.start(collector(kit, gate))
    gate.await_entry()
    for name, value in (("orderchanged", 1), ("Other", 2), ("ORDERCHANGED", "end"), ("OrderChanged", "end")):
        kit.raise_event(id, name, value)
    gate.open()
    assert kit.client.result(id) == [1, "end", "end"]


@only_on_dapr
def test_no_plain_event_is_lost_while_the_workflow_continues_after_each(usual_kit):
    @usual_kit.workflow
    async def follow(flow):
        batch = await flow.receive_all("item")
        await flow.call(usual_kit.note, [each.data for each in batch])
        flow.continue_as_new()

    id, send = usual_kit.client.start(follow), usual_kit.raise_event
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda who: [send(id, "item", [who, n]) for n in range(20)], "abc"))
    usual_kit.wait_until(lambda: sum(map(len, usual_kit.log)) >= 60, "every event")
    got = [item for batch in usual_kit.log for item in batch]
    for who in "abc":
        assert [n for sender, n in got if sender == who] == list(range(20))


def test_a_state_waits_for_a_plain_event(kit):
    @kit.machine
    class Approval(Machine):
        @state(start=True, wait_until=Channel("Approved"))
        def wait(self, flow, _, results):
            return complete([[each.name, each.data] for each in results.received("Approved")])

    id = kit.client.start(Approval)
    kit.raise_event(id, "Approved", {"by": "Ada"})
    assert kit.client.result(id) == [["Approved", {"by": "Ada"}]]


def test_dapr_1_17_keeps_plain_events_across_a_continue_as_new_too(dapr):
    sidecar = dapr.sidecar("kit-old-dapr", daprd=build_program("daprd", "1.17.21"))
    with App(sidecar).running() as app:
        kit = Kit(app, history_steps=3)
        id, values = kit.client.start(collector(kit)), [*range(10), "end"]
        for value in values:
            kit.raise_event(id, "OrderChanged", value)
        assert kit.client.result(id) == values
    sidecar.process.kill()


def test_an_event_that_comes_during_a_pause_is_read_and_replayed(usual_kit):
    @usual_kit.workflow
    async def approve(flow):
        flow.status = "waiting"
        return await flow.call(usual_kit.note, (await flow.receive("Approved")).data)

    id = usual_kit.client.start(approve)
    usual_kit.await_status(id, "waiting")
    usual_kit.sdk.pause_workflow(id)
    usual_kit.wait_until(lambda: usual_kit.client.describe(id).is_paused, "the pause")
    usual_kit.raise_event(id, "Approved", "yes")
    with pytest.raises(TimeoutError):
        usual_kit.client.result(id, timeout_seconds=0.2)
    usual_kit.sdk.resume_workflow(id)
    assert usual_kit.client.result(id) == "yes"
