import threading
from datetime import timedelta

import pytest
from dapr.ext.workflow import TaskFailedError

from drasi_workflows.authoring import Cancelled
from tests.authoring.harness import attempts

HOUR = timedelta(hours=1)


def saga_of(kit, ending, undo=None, **options):
    """Does a, b and c, continuing as new between them if it may, and then runs `ending`."""

    @kit.workflow(**options)
    def saga(flow, todo):
        todo = list("abc") if todo is None else todo
        while todo:
            step = yield from flow.call(kit.note, todo.pop(0))
            flow.add_compensation(undo or kit.note, f"undo {step}", retry=attempts(2))
            if flow.history_is_long:
                flow.continue_as_new(todo)
        flow.status = "done"
        return (yield from ending(flow))

    return saga


def fail(flow):
    yield from ()
    raise ValueError("out of stock")


def idle(flow):
    yield from flow.sleep(HOUR)


@pytest.mark.parametrize(("order", "expected"), [("reverse", "cba"), ("forward", "abc")])
def test_a_failure_compensates_in_order_and_keeps_its_error(kit, order, expected):
    assert kit.failure(saga_of(kit, fail, compensation_order=order)) == "ValueError: out of stock"
    assert kit.log == [*"abc", *(f"undo {step}" for step in expected)]


def test_parallel_compensations_are_in_flight_together(kit):
    together = threading.Barrier(3, timeout=30)

    @kit.activity
    def undo(_, step):
        together.wait()
        kit.log.append(step)

    assert kit.run(saga_of(kit, lambda flow: flow.compensate("parallel"), undo)) is None
    assert sorted(kit.log[3:]) == ["undo a", "undo b", "undo c"]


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
    def ending(flow):
        seen = [each.payload for each in flow.compensations]
        yield from flow.compensate("forward")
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
    def endless(flow):
        if not flow.continued:
            flow.add_compensation(kit.note, "undone")
        while not flow.history_is_long:
            yield from flow.sleep(timedelta(milliseconds=50))
        flow.continue_as_new()

    ending = kit.ending(kit.client.start(endless))
    assert (ending.outcome, kit.log) == ("timed_out", [] if within else ["undone"])
    assert ("not started before the timeout" in ending.error) == within


def test_a_cancel_does_not_interrupt_compensation_that_the_workflow_began(kit):
    gate = kit.gate()

    def ending(flow):
        flow.add_compensation(gate)
        yield from flow.compensate()
        yield from flow.call(kit.note, "never")

    id = kit.client.start(saga_of(kit, ending))
    gate.await_entry()
    kit.client.cancel(id)
    gate.open()
    assert (kit.ending(id).outcome, kit.log[3:]) == ("cancelled", ["undo c", "undo b", "undo a"])


def test_an_activity_in_flight_at_a_cancel_returns_and_is_undone(kit):
    gate = kit.gate()

    def ending(flow):
        (held,) = yield from flow.all_of(flow.call(gate, "held"))
        flow.add_compensation(kit.note, f"undo {held}")
        yield from flow.call(kit.note, "never")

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
    def stubborn(flow):
        yield from flow.call(broken, retry=attempts(100, HOUR))

    id = usual_kit.client.start(stubborn)
    usual_kit.await_log(1)
    usual_kit.client.cancel(id)
    assert (usual_kit.ending(id).outcome, usual_kit.log) == ("cancelled", ["tried"])


def test_clean_up_can_wait_and_a_caught_cancel_still_wins(kit):
    def ending(flow):
        try:
            yield from idle(flow)
        except Cancelled as cancelled:
            yield from flow.sleep(timedelta(milliseconds=1))
            yield from flow.call(kit.note, f"cleaned up after {cancelled.reason}")
        return "ignored"

    id = kit.client.start(saga_of(kit, ending))
    kit.await_status(id, "done")
    kit.client.cancel(id, "delete")
    assert kit.ending(id).result == {"cancelled": "delete"}
    assert kit.log[3:5] == ["cleaned up after delete", "undo c"]


def test_a_compensation_can_be_a_workflow_or_an_activity_registered_under_another_name(kit):
    runtime, suffix = kit.app.workflows.runtime, kit.note.__name__

    @kit.workflow
    def ours(flow, step):
        yield from flow.call(kit.note, f"kit workflow: {step}")

    @runtime.workflow(name=f"plain-{suffix}")
    def plain(context, step):
        yield context.call_activity(kit.note, input=f"plain workflow: {step}")

    @runtime.activity(name=f"renamed-{suffix}")
    def activity(_, step):
        kit.log.append(f"activity: {step}")

    @kit.workflow
    def saga(flow):
        if not flow.continued:
            for step, undo in enumerate([ours, plain, activity]):
                flow.add_compensation(undo, step)
            yield from flow.call(kit.note, "did")
        if flow.history_is_long:
            flow.continue_as_new()
        raise ValueError("no")

    assert kit.failure(saga) == "ValueError: no"
    assert kit.log == ["did", "activity: 2", "plain workflow: 1", "kit workflow: 0"]


def test_a_cancel_reaches_a_child_which_compensates_before_its_parent(kit):
    child, child_id = saga_of(kit, idle), f"child-of-{kit.note.__name__}"

    @kit.workflow
    def parent(flow):
        flow.add_compensation(kit.note, "undo parent")
        yield from flow.child(child, instance_id=child_id)
        flow.add_compensation(kit.note, "never")

    id = kit.client.start(parent)
    kit.await_status(child_id, "done")
    kit.client.cancel(id, "stop")
    assert (kit.ending(id).outcome, kit.ending(child_id).result) == ("cancelled", {"cancelled": "stop"})
    assert kit.log[3:] == ["undo c", "undo b", "undo a", "undo parent"]


def test_a_child_gives_its_result_or_its_error(kit):
    good, bad = saga_of(kit, lambda flow: flow.call(kit.note, "result")), saga_of(kit, fail)

    @kit.workflow
    def parent(flow):
        try:
            yield from flow.child(bad)
        except TaskFailedError as error:
            return [error.details.message, (yield from flow.child(good))]

    assert kit.run(parent) == ["out of stock", "result"]
