from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import BaseModel

from drasi_workflows.authoring import (
    AllOf,
    AnyOf,
    Channel,
    Closed,
    Decision,
    Machine,
    Rejected,
    Timer,
    complete,
    complete_if_empty,
    goto,
    rpc,
    state,
)
from tests.authoring.harness import attempts, only_on_dapr


def waiting_for(kit, condition):
    @kit.machine
    class Waiter(Machine):
        @state(start=True, wait_until=condition)
        def wait(self, flow, _, results):
            return complete(
                [[each.data for each in results.messages], [fired for _, fired in results.timers]]
            )

    return kit.client.start(Waiter)


def test_any_of_proceeds_on_one_signal(kit):
    id = waiting_for(kit, AnyOf(Channel("a"), Channel("b"), Timer(days=1)))
    kit.client.send(id, "b", 2)
    assert kit.client.result(id) == [[2], [False]]


def test_all_of_waits_for_four_signals(kit):
    id = waiting_for(kit, AllOf(*map(Channel, "abcd")))
    for name in "dcba":
        kit.client.send(id, name, name)
    assert kit.client.result(id) == [[*"abcd"], []]
    assert (kit.runs(id) > 0) == (kit.history_steps == 1)


def test_long_timers_are_skipped_by_id_and_by_position(kit):
    id = waiting_for(kit, AllOf(Timer(milliseconds=20), Timer(days=1, id="day"), Timer(days=365)))
    with pytest.raises(Rejected, match="no timer 'week'"):
        kit.client.skip_timer(id, "wait", "week")
    kit.client.skip_timer(id, "wait", "day")
    kit.client.skip_timer(id, "wait-1", 2)
    assert kit.client.result(id) == [[], [True] * 3]


def test_a_timer_or_signal_state_loops_and_counts_its_executions(kit):
    @kit.machine
    class Loop(Machine):
        @state(start=True, wait_until=lambda self, flow, days: AnyOf(Timer(days=days), Channel("go")))
        def wait(self, flow, _, results):
            return goto(self.wait, 1) if results.fired() else complete(flow.execution_id)

    id = kit.client.start(Loop, 1e-7)
    kit.await_states(id, "wait-2")
    kit.client.send(id, "go")
    assert kit.client.result(id) == "wait-2"


def test_a_combination_needs_a_signal_twice_and_an_invalid_wait_is_tried_again(kit):
    @kit.machine
    class Combination(Machine):
        waits: int = 0

        def plan(self, flow):
            self.waits += 1
            twice = AllOf(Timer(milliseconds=10), Channel("a"), Channel("a"))
            return "invalid" if self.waits == 1 else AnyOf(twice, AllOf(Channel("b"), Channel("c")))

        @state(start=True, wait_until=plan, retry=attempts(2))
        def wait(self, flow, _, results):
            return complete([self.waits, flow.execution_id, len(results.received("a")), flow.unread("b")])

    id = kit.client.start(Combination)
    for name in "aba":
        kit.client.send(id, name)
    assert kit.client.result(id) == [2, "wait-1", 2, 1]


def test_a_graceful_completion_waits_for_every_state_of_a_fan_out(kit):
    @kit.machine
    class Tree(Machine):
        @state(start=True)
        def root(self):
            return [goto(self.fork, "x"), goto(self.fork, "y"), goto(self.leaf, "z")]

        @state
        async def fork(self, flow, name):
            return goto([self.leaf, self.leaf], await flow.call(kit.note, name))

        @state(wait_until=Timer(milliseconds=5))
        def leaf(self, flow, name):
            return complete(name)

    id = kit.client.start(Tree)
    kit.client.result(id)
    outputs = kit.client.describe(id).outputs
    assert sorted(outputs) == [f"leaf-{n}" for n in range(1, 6)]
    assert (sorted(outputs.values()), sorted(kit.log)) == ([*"xxyyz"], [*"xy"])


def test_what_one_state_posts_just_before_a_continue_as_new_reaches_another(kit):
    @kit.machine
    class Pair(Machine):
        @state(start=True)
        def begin(self):
            return goto([self.consume, self.produce])

        @state
        async def produce(self, flow):
            flow.post("a", await flow.call(kit.note, 1))
            flow.post("b", 2)
            return Decision.dead_end()

        @state(wait_until=AllOf(Channel("a"), Channel("b")))
        def consume(self, flow, _, results):
            return complete([each.data for each in results.messages])

    id = kit.client.start(Pair)
    assert (kit.client.result(id), kit.runs(id) > 0) == ([1, 2], kit.history_steps == 1)


@pytest.mark.parametrize("how", ["signal", "internal"])
def test_a_conditional_close_drains_what_came_during_the_state(kit, how):
    gate = kit.gate()

    @kit.machine
    class Drain(Machine):
        count: int = 0

        @state(start=True, wait_until=Channel("work"))
        async def work(self, flow):
            await flow.call(gate)
            self.count += 1
            return complete_if_empty("work", self.count)

        @rpc
        def add(self, flow):
            flow.post("work")

    id = kit.client.start(Drain)
    for _ in range(3):
        kit.client.send(id, "work") if how == "signal" else kit.client.call(id, Drain.add)
        gate.await_entry()
    gate.open()
    assert kit.client.result(id) == 3
    with pytest.raises(Closed):
        kit.client.call(id, Drain.add)


@only_on_dapr
def test_parallel_states_and_rpcs_lose_no_increment(kit):
    @kit.machine
    class Counter(Machine):
        count: int = 0

        @state(start=True)
        def begin(self):
            return goto([self.add] * 10 + [self.end])

        @state
        async def add(self, flow):
            await flow.call(kit.note)
            self.count += 1
            return complete()

        @state(wait_until=Channel("end"))
        def end(self):
            return complete()

        @rpc
        def increment(self):
            self.count += 1
            return self.count

    id = kit.client.start(Counter)
    with ThreadPoolExecutor(5) as pool:
        answers = list(
            pool.map(lambda n: kit.client.call(id, Counter.increment, request_id=f"r{n}"), range(25))
        )
    assert kit.client.call(id, Counter.increment, request_id="r3") == answers[3]
    kit.client.send(id, "end")
    kit.client.result(id)
    assert (len(set(answers)), kit.client.data(id, Counter).count) == (25, 35)


class Amount(BaseModel):
    value: int


def store(kit):
    @kit.machine
    class Store(Machine):
        values: list[int] = []  # noqa: RUF012

        @state
        def double(self, flow, amount: Amount):
            self.values.append(amount.value * 2)
            return Decision.dead_end()

        @state(wait_until=Channel("end"))
        def end(self):
            return complete(self.values)

        @rpc
        def write(self, flow, amount: Amount):
            self.values.append(amount.value)
            flow.post("idle")
            flow.start_state(self.double, amount)
            if amount.value < 0:
                raise ValueError("negative")
            return [self.values, flow.unread("idle")]

        @rpc
        def corrupt(self):
            self.values.append("text")

        @rpc
        def finish(self, flow):
            flow.start_state(self.end)
            flow.post("end")

        @rpc
        def total(self):
            return sum(self.values)

    return Store, kit.client.start(Store)


def test_rpcs_write_read_start_states_and_publish_on_a_machine_at_a_dead_end(kit):
    machine, id = store(kit)
    assert kit.client.call(id, machine.write, Amount(value=100)) == [[100], 1]
    assert kit.client.call(id, machine.write, Amount(value=1)) == [[100, 200, 1], 2]
    kit.client.call(id, machine.finish)
    assert kit.client.result(id) == [100, 200, 1, 2]
    assert kit.client.call(id, machine.total) == 303


def test_an_rpc_that_fails_leaves_no_trace(kit):
    machine, id = store(kit)
    for method, input, reason in [
        (machine.write, {"value": -1}, "negative"),
        (machine.write, {"value": "many"}, "value: Input should be a valid integer"),
        (machine.corrupt, None, "declared type"),
        ("absent", None, "no rpc 'absent'. Mark the method with @rpc, or use one of: write"),
    ]:
        with pytest.raises(Rejected, match=reason):
            kit.client.call(id, method, input)
    assert kit.client.call(id, machine.write, {"value": 5}) == [[5], 1]
    assert kit.client.data(id, machine).values == [5, 10]


def test_exhausted_retries_proceed_then_recover_and_a_forced_failure_cancels_the_rest(kit):
    @kit.machine
    class Unlucky(Machine):
        @state(
            start=True,
            wait_until=lambda: 1 / 0,
            proceed_if_wait_fails=True,
            retry=attempts(2),
            recover_to="recover",
        )
        async def attempt(self, flow, input, results):
            await flow.call(kit.note, results.wait_failed)
            raise OSError

        @state
        def recover(self, flow, input):
            flow.add_compensation(kit.note, "undone")
            return goto([self.idle, self.give_up], input)

        @state(wait_until=Timer(days=1))
        def idle(self):
            return complete()

        @state(retry=attempts(3), recover_to=idle)
        def give_up(self, flow, input):
            return Decision.fail(f"gave up on {input}")

    assert (kit.failure(Unlucky, "it"), kit.log) == ("Rejected: gave up on it", [True, True, "undone"])


def test_a_forced_completion_does_not_wait_for_other_states(kit):
    @kit.machine
    class Hasty(Machine):
        @state(start=True)
        def begin(self):
            return [goto(self.wait, 1000), goto(self.wait, 0.001)]

        @state(wait_until=lambda self, flow, seconds: Timer(seconds=seconds))
        def wait(self, flow):
            return Decision.force_complete(flow.execution_id)

    assert kit.run(Hasty) == "wait-2"


def test_each_way_to_end_without_a_result_is_told_apart(kit):
    @kit.machine(timeout=timedelta(milliseconds=50))
    class Brief(Machine):
        pass

    ids = [kit.client.start(Brief), *(waiting_for(kit, Channel("never")) for _ in range(2)), "nobody"]
    kit.client.cancel(ids[1])
    kit.client.terminate(ids[2])
    assert [kit.ending(id).outcome for id in ids] == ["timed_out", "cancelled", "terminated", "missing"]


def test_the_reuse_policies_and_request_ids_decide_whether_an_id_starts_again(kit):
    @kit.machine
    class Job(Machine):
        @state(start=True, wait_until=Channel("end"))
        def work(self, flow, input, results):
            return complete(input) if results.messages[0].data else Decision.fail("asked to")

    id = Job.__name__

    def starts(input, **options):
        try:
            return bool(kit.client.start(Job, input, instance_id=id, **options))
        except Rejected:
            return False

    assert starts(1, request_id="mine")
    assert [starts(2), starts(2, request_id="other"), starts(2, reuse="when_finished")] == [False] * 3
    assert starts(2, exist_ok=True) and starts(2, request_id="mine", reuse="terminate_running")
    kit.client.send(id, "end", True)
    assert kit.client.result(id) == 1
    assert [starts(3), starts(3, reuse="after_failure"), starts(3, reuse="when_finished")] == [
        False,
        False,
        True,
    ]
    kit.client.send(id, "end", False)
    assert kit.ending(id).outcome == "failed"
    assert starts(4, reuse="after_failure") and starts(5, reuse="terminate_running")
    kit.client.send(id, "end", True)
    assert kit.client.result(id) == 5


def test_a_signup_is_reminded_then_verified_once(kit):
    @kit.machine
    class Signup(Machine):
        verified: bool = False

        @state(start=True, wait_until=AnyOf(Timer(hours=24), Channel("verify")))
        async def await_verify(self, flow, _, results):
            if results.fired():
                return goto(self.await_verify, await flow.call(kit.note, "reminder"))
            return complete(results.received("verify")[0].data)

        @rpc
        def verify(self, flow, source):
            was, self.verified = self.verified, True
            if not was:
                flow.post("verify", source)
            return "already verified" if was else "done"

    id = kit.client.start(Signup)
    kit.client.skip_timer(id, Signup.await_verify)
    kit.await_states(id, "await_verify-2")
    assert [kit.client.call(id, Signup.verify, "email") for _ in range(2)] == ["done", "already verified"]
    assert (kit.client.result(id), kit.log) == ("email", ["reminder"])


def test_states_that_are_never_all_waiting_still_continue_as_new(usual_kit):
    @usual_kit.machine(history_steps=2)
    class Spinner(Machine):
        @state(start=True)
        def begin(self):
            return goto([self.spin] * 3, 0)

        @state
        async def spin(self, flow, turns):
            await flow.call(usual_kit.note, flow.execution_id)
            return complete() if turns == 7 else goto(self.spin, turns + 1)

    id = usual_kit.client.start(Spinner)
    usual_kit.client.result(id)
    assert sorted(usual_kit.log) == sorted(f"spin-{n}" for n in range(1, 25))
    assert usual_kit.runs(id) > 0


def test_a_cancelled_machine_compensates_and_keeps_large_data_readable(kit):
    @kit.machine
    class Holder(Machine):
        text: str = ""

        @rpc
        def hold(self, flow, text):
            self.text = text
            flow.add_compensation(kit.note, "released")

    id = kit.client.start(Holder)
    kit.client.call(id, Holder.hold, "x" * 200_000)
    with pytest.raises(Rejected, match="pass its key"):
        kit.client.call(id, Holder.hold, "x" * 300_000)
    assert len(kit.client.data(id, Holder).text) == 200_000
    kit.client.cancel(id)
    assert (kit.ending(id).outcome, kit.log) == ("cancelled", ["released"])
    assert len(kit.client.data(id, Holder).text) == 200_000


def test_states_that_read_then_wait_then_write_under_a_lock_lose_no_increment(kit):
    gate = kit.gate()

    @kit.machine
    class Counter(Machine):
        count: int = 0

        @state(start=True)
        def begin(self):
            return goto([self.add] * 10)

        @state
        async def add(self, flow):
            async with flow.lock():
                self.count += await flow.call(gate, 1)
            return complete(self.count)

        @rpc
        def reset(self, flow):
            with flow.lock():
                self.count = 0

    id = kit.client.start(Counter)
    gate.await_entry()
    with pytest.raises(Rejected, match="is held"):
        kit.client.call(id, Counter.reset)
    gate.open()
    assert kit.client.result(id) == 10


@pytest.mark.parametrize("last", [complete, Decision.force_complete])
def test_an_empty_completion_keeps_an_earlier_result(kit, last):
    @kit.machine
    class Pair(Machine):
        @state(start=True)
        def begin(self):
            return goto([self.answer, self.tidy])

        @state
        def answer(self):
            return complete(0)

        @state(wait_until=Timer(milliseconds=1))
        def tidy(self):
            return last()

    assert kit.run(Pair) == 0
