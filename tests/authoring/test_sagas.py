from datetime import timedelta

import pytest
from dapr.ext.workflow import TaskFailedError

from drasi_workflows.authoring import Cancelled
from tests.authoring.harness import attempts

HOUR = timedelta(hours=1)


def saga_of(kit, ending, undo=None, **options):
    """Does a, b and c, continuing as new between them if it may, and then runs `ending`."""

    @kit.workflow(**options)
    async def saga(flow, todo):
        todo = list("abc") if todo is None else todo
        while todo:
            step = await flow.call(kit.note, todo.pop(0))
            flow.add_compensation(undo or kit.note, f"undo {step}", retry=attempts(2))
            if flow.history_is_long:
                flow.continue_as_new(todo)
        flow.status = "done"
        return await ending(flow)

    return saga


async def fail(flow):
    raise ValueError("out of stock")


async def idle(flow):
    await flow.sleep(HOUR)


@pytest.mark.parametrize(("order", "expected"), [("reverse", "cba"), ("forward", "abc")])
def test_a_failure_compensates_in_order_and_keeps_its_error(kit, order, expected):
    assert kit.failure(saga_of(kit, fail, compensation_order=order)) == "ValueError: out of stock"
    assert kit.log == [*"abc", *(f"undo {step}" for step in expected)]


def test_parallel_compensations_are_in_flight_together(kit):
    undo = kit.gate()
    id = kit.client.start(saga_of(kit, lambda flow: flow.compensate("parallel"), undo))
    undo.await_entry(3)
    undo.open()
    assert kit.client.result(id) is None


def test_a_success_compensates_nothing(kit):
    assert kit.run(saga_of(kit, lambda flow: flow.call(kit.note, "end"))) == "end"
    assert kit.log == [*"abc", "end"]


def test_a_cancel_compensates_and_becomes_the_result(kit):
    id = kit.client.start(saga_of(kit, idle))
    kit.await_status(id, "done")
    kit.client.cancel(id, {"order": 7})
    ending = kit.ending(id)
    assert (ending.outcome, ending.result) == ("cancelled", {"cancelled": {"order": 7}})
    assert kit.log[3:] == ["undo c", "undo b", "undo a"]


def test_a_terminate_compensates_nothing(kit):
    id = kit.client.start(saga_of(kit, idle))
    kit.await_status(id, "done")
    kit.client.terminate(id)
    assert (kit.ending(id).outcome, kit.log) == ("terminated", [*"abc"])


def test_the_list_can_be_read_run_and_cleared(kit):
    async def ending(flow):
        seen = [each.payload for each in flow.compensations]
        await flow.compensate("forward")
        flow.add_compensation(kit.note, "cleared")
        flow.clear_compensations()
        raise ValueError(seen)

    assert kit.failure(saga_of(kit, ending)) == "ValueError: ['undo a', 'undo b', 'undo c']"
    assert kit.log[3:] == ["undo a", "undo b", "undo c"]


def test_a_failing_compensation_is_retried_does_not_stop_the_rest_and_fails_the_workflow(kit):
    @kit.activity
    def undo(_, step):
        kit.log.append(step)
        if step == "undo b":
            raise OSError("refund refused")

    error = kit.failure(saga_of(kit, fail, undo))
    assert kit.log[3:] == ["undo c", "undo b", "undo b", "undo a"]
    assert error.startswith("CompensationFailed: 1 of 3")
    assert "refund refused" in error
    assert "out of stock" in error


@pytest.mark.parametrize("within", [False, True])
def test_compensation_is_outside_the_timeout_unless_asked(kit, within):
    @kit.workflow(timeout=timedelta(milliseconds=300), compensate_within_timeout=within)
    async def endless(flow):
        if not flow.continued:
            flow.add_compensation(kit.note, "undone")
        while not flow.history_is_long:
            await flow.sleep(timedelta(milliseconds=50))
        flow.continue_as_new()

    ending = kit.ending(kit.client.start(endless))
    assert (ending.outcome, kit.log) == ("timed_out", [] if within else ["undone"])
    assert ("not started before the timeout" in ending.error) == within


def test_a_cancel_does_not_interrupt_compensation_that_the_workflow_began(kit):
    gate = kit.gate()

    async def ending(flow):
        flow.add_compensation(gate)
        await flow.compensate()
        await flow.call(kit.note, "never")

    id = kit.client.start(saga_of(kit, ending))
    gate.await_entry()
    kit.client.cancel(id)
    gate.open()
    assert (kit.ending(id).outcome, kit.log[3:]) == ("cancelled", ["undo c", "undo b", "undo a"])


def test_an_activity_in_flight_at_a_cancel_returns_and_is_undone(kit):
    gate = kit.gate()

    async def ending(flow):
        (held,) = await flow.all_of(flow.call(gate, "held"))
        flow.add_compensation(kit.note, f"undo {held}")
        await flow.call(kit.note, "never")

    id = kit.client.start(saga_of(kit, ending))
    gate.await_entry()
    kit.client.cancel(id)
    gate.open()
    assert kit.ending(id).outcome == "cancelled"
    assert kit.log[3:] == ["undo held", "undo c", "undo b", "undo a"]


def test_a_cancel_ends_the_pause_between_two_attempts(usual_kit):
    @usual_kit.activity
    def broken(_):
        usual_kit.log.append("tried")
        raise OSError

    @usual_kit.workflow
    async def stubborn(flow):
        await flow.call(broken, retry=attempts(100, HOUR))

    id = usual_kit.client.start(stubborn)
    usual_kit.await_log(1)
    usual_kit.client.cancel(id)
    assert (usual_kit.ending(id).outcome, usual_kit.log) == ("cancelled", ["tried"])


def test_clean_up_can_wait_and_a_caught_cancel_still_wins(kit):
    async def ending(flow):
        try:
            await idle(flow)
        except Cancelled as cancelled:
            await flow.sleep(timedelta(milliseconds=1))
            await flow.call(kit.note, f"cleaned up after {cancelled.reason}")
        return "ignored"

    id = kit.client.start(saga_of(kit, ending))
    kit.await_status(id, "done")
    kit.client.cancel(id, "delete")
    assert kit.ending(id).result == {"cancelled": "delete"}
    assert kit.log[3:5] == ["cleaned up after delete", "undo c"]


def test_a_compensation_can_be_a_workflow_or_an_activity_registered_under_another_name(kit):
    runtime, suffix = kit.app.workflows.runtime, kit.note.__name__

    @kit.workflow
    async def ours(flow, step):
        await flow.call(kit.note, f"kit workflow: {step}")

    @runtime.workflow(name=f"plain-{suffix}")
    def plain(context, step):
        yield context.call_activity(kit.note, input=f"plain workflow: {step}")

    @runtime.activity(name=f"renamed-{suffix}")
    def activity(_, step):
        kit.log.append(f"activity: {step}")

    @kit.workflow
    async def saga(flow):
        if not flow.continued:
            for step, undo in enumerate([ours, plain, activity]):
                flow.add_compensation(undo, step)
            await flow.call(kit.note, "did")
        if flow.history_is_long:
            flow.continue_as_new()
        raise ValueError("no")

    assert kit.failure(saga) == "ValueError: no"
    assert kit.log == ["did", "activity: 2", "plain workflow: 1", "kit workflow: 0"]


def test_a_cancel_reaches_a_child_which_compensates_before_its_parent(kit):
    child, child_id = saga_of(kit, idle), f"child-of-{kit.note.__name__}"

    @kit.workflow
    async def parent(flow):
        flow.add_compensation(kit.note, "undo parent")
        await flow.child(child, instance_id=child_id)
        flow.add_compensation(kit.note, "never")

    id = kit.client.start(parent)
    kit.await_status(child_id, "done")
    kit.client.cancel(id, "stop")
    assert (kit.ending(id).outcome, kit.ending(child_id).result) == ("cancelled", {"cancelled": "stop"})
    assert kit.log[3:] == ["undo c", "undo b", "undo a", "undo parent"]


def test_a_child_gives_its_result_or_its_error(kit):
    good, bad = saga_of(kit, lambda flow: flow.call(kit.note, "result")), saga_of(kit, fail)

    @kit.workflow
    async def parent(flow):
        try:
            await flow.child(bad)
        except TaskFailedError as error:
            return [error.details.message, await flow.child(good)]

    assert kit.run(parent) == ["out of stock", "result"]


@pytest.mark.parametrize("end", ["cancel", "terminate"])
def test_a_child_that_is_ended_from_outside_fails_its_parent_and_is_not_tried_again(kit, end):
    child, child_id = saga_of(kit, idle), f"child-of-{kit.note.__name__}"

    @kit.workflow
    async def parent(flow):
        flow.add_compensation(kit.note, "undo parent")
        await flow.child(child, instance_id=child_id, retry=attempts(2))
        await flow.call(kit.note, "ship")

    id = kit.client.start(parent)
    kit.await_status(child_id, "done")
    getattr(kit.client, end)(child_id)
    ending = kit.ending(id)
    assert (ending.outcome, kit.log[-1]) == ("failed", "undo parent")
    assert ending.error.startswith(
        f"Closed: Instance '{child_id}' is not running ({kit.ending(child_id).outcome})"
    )


def test_a_child_may_itself_return_what_a_cancel_would(usual_kit):
    child = usual_kit.workflow(lambda flow: {"cancelled": False})
    assert usual_kit.run(usual_kit.workflow(lambda flow: flow.child(child))) == {"cancelled": False}


def test_an_activity_that_hangs_times_out_on_each_attempt_and_as_a_compensation(usual_kit):
    gate, brief = usual_kit.gate(), timedelta(milliseconds=50)

    @usual_kit.workflow
    async def saga(flow):
        flow.add_compensation(usual_kit.note, "undone", timeout=HOUR)
        flow.add_compensation(gate, "undo", retry=attempts(1), timeout=brief)
        await flow.call(gate, "do", retry=attempts(2), timeout=brief)

    error = usual_kit.failure(saga)
    assert error.count(f"TimeoutError: The activity '{gate.__name__}' did not finish") == 2
    assert usual_kit.log == ["undone"]
    gate.await_entry(3)


def test_a_cancel_waits_for_a_hanging_activity_only_until_its_timeout(usual_kit):
    gate = usual_kit.gate()
    id = usual_kit.client.start(
        usual_kit.workflow(lambda flow: flow.call(gate, timeout=timedelta(seconds=2)))
    )
    usual_kit.client.cancel(id)
    assert usual_kit.ending(id).outcome == "cancelled"


def test_the_late_result_of_an_abandoned_activity_is_not_taken_for_one_of_a_later_run(usual_kit):
    first, second = usual_kit.gate(), usual_kit.gate()

    @usual_kit.workflow
    async def impatient(flow, runs):
        if runs == 0:
            with pytest.raises(TimeoutError):
                await flow.call(first, "stale", timeout=timedelta(milliseconds=50))
        if runs < 2:
            flow.continue_as_new(runs + 1)
        return await flow.call(second, "fresh")

    id = usual_kit.client.start(impatient, 0)
    second.await_entry()
    first.open()
    with pytest.raises(TimeoutError):
        usual_kit.client.result(id, timeout_seconds=0.5)
    second.open()
    assert usual_kit.client.result(id) == "fresh"
