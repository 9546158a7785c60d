"""RPCs that await."""

from datetime import date, timedelta

import pytest

from drasi_workflows.authoring import Channel, Closed, Decision, Machine, Rejected, complete, rpc, state
from drasi_workflows.envelope import envelope
from drasi_workflows.errors import Unclear


def counter(kit, activity):
    @kit.machine
    class Counter(Machine):
        total: int = 0

        @state(start=True, wait_until=Channel("end"))
        def wait(self, flow, _, results):
            return Decision.force_complete() if results.messages[0].data else complete("done")

        @rpc
        async def add(self, flow, amount: int) -> int:
            if amount:
                async with flow.lock():
                    self.total += await flow.call(activity, amount)
            return self.total

        @rpc
        async def tomorrow(self, flow, day: date) -> date:
            await flow.sleep(timedelta(milliseconds=1))
            return day + timedelta(days=1)

        @rpc
        async def stumble(self, flow):
            self.total = await flow.call(activity, 7)
            raise ValueError("after the write")

        @rpc
        async def answer(self, flow):
            return (await flow.receive("answer")).data

        @rpc
        def refuse(self):
            self.total = -1
            raise ValueError("no")

    return Counter


def begin(kit, id, name, *inputs):
    """Makes calls without waiting for their replies. Each one's request id is its position."""
    kit.raise_raw(id, [envelope(str(n), "rpc", name, each) for n, each in enumerate(inputs)])


def test_an_rpc_awaits_with_typed_values_and_runs_once_for_a_request_id(kit):
    machine = counter(kit, kit.note)
    id = kit.client.start(machine)
    assert kit.client.call(id, machine.tomorrow, date(2027, 1, 4)) == date(2027, 1, 5)
    assert [kit.client.call(id, machine.add, 2, request_id=each) for each in "aab"] == [2, 2, 4]
    with pytest.raises(Rejected, match="The input of the RPC 'add' does not fit"):
        kit.client.call(id, machine.add, "many")
    assert kit.log == [2, 2]
    assert (kit.runs(id) > 0) == (kit.history_steps == 1)
    kit.client.terminate(id)


def test_calls_in_flight_share_a_lock_and_others_are_answered_meanwhile(kit):
    gate = kit.gate()
    machine = counter(kit, gate)
    id = kit.client.start(machine)
    begin(kit, id, "add", 1, 2, 3)
    gate.await_entry()
    begin(kit, id, "add", 1)
    with pytest.raises(Rejected, match="no"):
        kit.client.call(id, machine.refuse)
    assert kit.client.data(id, machine).total == 0
    gate.open()
    assert [kit.client.call(id, machine.add, 9, request_id=each) for each in "012"] == [1, 3, 6]
    kit.client.terminate(id)


def test_an_rpc_that_raises_after_a_wait_keeps_its_writes(kit):
    machine = counter(kit, kit.note)
    id = kit.client.start(machine)
    with pytest.raises(Rejected, match="after the write"):
        kit.client.call(id, machine.stumble)
    assert kit.client.data(id, machine).total == 7
    kit.client.terminate(id)


def test_a_machine_completes_only_once_its_rpcs_have_and_then_answers_those_that_need_not_wait(kit):
    machine = counter(kit, kit.note)
    id = kit.client.start(machine)
    begin(kit, id, "answer", None)
    kit.client.send(id, "end", False)
    kit.await_states(id)
    kit.client.send(id, "answer", 42)
    assert kit.client.call(id, machine.answer, request_id="0") == 42
    assert kit.client.result(id) == "done"
    assert kit.client.call(id, machine.add, 0) == 0
    with pytest.raises(Closed, match="change nothing"):
        kit.client.call(id, machine.add, 1)


@pytest.mark.parametrize("end", ["completed", "cancelled", "terminated"])
def test_an_rpc_that_is_cut_short_raises_closed(kit, end):
    machine = counter(kit, kit.note)
    id, client = kit.client.start(machine), kit.client
    begin(kit, id, "answer", None)
    client.data(id, machine)
    ends = {"completed": lambda id: client.send(id, "end", True), "cancelled": client.cancel}
    ends.get(end, client.terminate)(id)
    with pytest.raises(Closed, match="ended before the RPC did") as closed:
        client.call(id, machine.answer, request_id="0")
    assert closed.value.outcome == end


@pytest.mark.parametrize("app", ["sandbox"], indirect=True)
def test_a_caller_that_waits_long_asks_only_once(usual_kit):
    machine = counter(usual_kit, usual_kit.note)
    id = usual_kit.client.start(machine)
    with pytest.raises(Unclear, match="request_id="):
        usual_kit.client.call(id, machine.answer)
    assert [each.kind for each in usual_kit.client.history(id)] == ["start", "rpc"]
