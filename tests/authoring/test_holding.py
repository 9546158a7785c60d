"""Which changes of code fit a history, and the cause that is given for those that do not."""

from datetime import timedelta

import pytest
from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Machine, Timer, Workflows, complete, goto, sdk, state
from drasi_workflows.authoring.hosting.holding import CheckedTurn, HoldingTurn
from drasi_workflows.dapr.sdk import messages
from drasi_workflows.testing import Sandbox

Event = messages.HistoryEvent
STARTED, PAUSED, RESUMED = Event(workflowStarted={}), Event(executionSuspended={}), Event(executionResumed={})
SECRET = "4111-1111"


def app_with(function, name="Order"):
    workflows = Workflows(WorkflowRuntime())
    workflows.workflow(name=name)(lambda flow, card: function(flow, card))
    return workflows


def history_of(function):
    with Sandbox(app_with(function), activities={"hold": str, "charge": str, "check": str}) as box:
        id = box.client.start("Order", SECRET)
        return list(box._connection._engine.instances[id].history)


def cause(function, old, new=(STARTED,), name="Order"):
    turn = CheckedTurn.of(app_with(function, name).runtime)
    turn.execute("order-1", old, new)
    return turn.cause


async def first(flow, card):
    await flow.call("hold", card)
    flow.add_compensation("free", card)
    await flow.call("charge", card)
    await flow.receive("Shipped")


async def step_added(flow, card):
    await flow.call("check", card)
    await first(flow, card)


async def step_added_where_it_waits(flow, card):
    await flow.call("hold", card)
    await flow.call("charge", card)
    await flow.call("check", card)


async def step_removed(flow, card):
    await flow.call("hold", card)
    await flow.receive("Shipped")


async def ends_sooner(flow, card):
    await flow.call("hold", card)


async def timer_added(flow, card):
    await flow.sleep(timedelta(days=1))


async def child_for_activity(flow, card):
    await flow.child("hold", card)


async def raises(flow, card):
    await flow.call("hold", card)
    flow.add_compensation("free", card)
    int(card)


async def patched(flow, card):
    if flow.is_patched("check"):
        await flow.call("check", card)
    await first(flow, card)


async def step_added_further_on(flow, card):
    await first(flow, card)
    await flow.call("check", card)


async def other_input(flow, card):
    await first(flow, "another")


@pytest.mark.parametrize("function", [first, patched, step_added_further_on, other_input])
@pytest.mark.parametrize("pause", [[], [STARTED, PAUSED]], ids=["running", "paused"])
def test_a_safe_change_fits(function, pause):
    assert cause(function, history_of(first) + pause, [STARTED, RESUMED] if pause else [STARTED]) is None


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (step_added, "the history calls 'hold', but the code calls 'check'."),
        (step_added_where_it_waits, "the history ends, but the code calls 'check'."),
        (step_removed, "the history calls 'charge', but the code only waits."),
        (ends_sooner, "the history calls 'charge', but the code ends."),
        (timer_added, "the history calls 'hold', but the code sets a timer."),
        (child_for_activity, "the history calls 'hold', but the code starts the child 'hold'."),
        (raises, "the code calls 'free', having failed with ValueError in raises (test_holding.py:"),
    ],
)
@pytest.mark.parametrize("pause", [[], [STARTED, PAUSED]], ids=["running", "paused"])
def test_an_unsafe_change_is_named_without_values(function, expected, pause):
    found = cause(function, history_of(first) + pause)
    assert expected in found
    assert SECRET not in found


@pytest.mark.parametrize("pause", [[], [STARTED, PAUSED]], ids=["running", "paused"])
def test_code_that_now_fails_where_the_history_sets_a_timer_does_not_fit(pause):
    def reading(type):
        async def workflow(flow, card):
            flow.post("Card", card)
            await flow.receive("Card", type=type)
            await flow.receive("Paid", timeout=timedelta(days=7))

        return workflow

    found = cause(reading(int), history_of(reading(str)) + pause)
    assert "the history sets a timer, but the code only waits, having failed with InvalidValue" in found


@pytest.mark.parametrize("style", ["function", "machine"])
def test_a_timer_that_a_deploy_made_longer_keeps_its_time_and_cuts_no_later_wait_short(style):
    def app(days):
        async def function(flow):
            await flow.sleep(timedelta(days=days))
            flow.status = "reminded"
            await flow.sleep(timedelta(days=2))

        class Reminder(Machine):
            @state(start=True, wait_until=Timer(days=days))
            async def remind(self, flow):
                flow.status = "reminded"
                return goto(self.give_up)

            @state(wait_until=Timer(days=2))
            async def give_up(self):
                return complete()

        workflows = Workflows(WorkflowRuntime())
        workflows.workflow(function)
        workflows.machine(Reminder)
        return workflows

    with Sandbox(app(days=1)) as box:
        id = box.client.start("function" if style == "function" else "Reminder")
        box._worker._runtime = app(days=7).runtime
        box.advance(timedelta(days=2))
        assert (box.client.describe(id).status, box.client.describe(id).outcome) == ("reminded", "running")
        box.advance(timedelta(days=1))
        assert box.client.describe(id).outcome == "completed"


def test_the_cause_has_the_number_of_the_event():
    history = history_of(first)
    number = int(cause(step_removed, history).split()[2])
    assert history[number - 1].taskScheduled.name == "charge"


def test_a_patch_that_the_history_took_must_stay():
    assert cause(step_added, history_of(patched)) == (
        "The history took the patches ['drasi.0.3', 'check'], but the code asks for ['drasi.0.3']."
    )


def test_a_workflow_that_is_gone_holds_its_running_instances_and_fails_a_new_one():
    history = history_of(first)
    assert "a workflow that the code does not register" in cause(first, history, name="Renamed")
    (end,) = HoldingTurn.of(app_with(first, "Renamed").runtime).execute("order-2", [], history[:2]).actions
    assert end.completeWorkflow.failureDetails.errorType == "OrchestratorNotRegisteredError"


def test_a_plain_workflow_that_raises_on_its_history_is_held():
    runtime = WorkflowRuntime()
    runtime.register_workflow(lambda _, card: int(card), name="Order")
    turn = CheckedTurn.of(runtime)
    turn.execute("order-1", history_of(first), [STARTED])
    assert turn.cause.startswith("At event 2 the code raises ValueError in ")
    assert SECRET not in turn.cause


def test_an_error_on_a_new_event_is_an_ordinary_failure_and_compensates():
    async def fails_later(flow, card):
        await first(flow, card)
        int(card)

    shipped = Event(eventRaised={"name": "Shipped"})
    turn = HoldingTurn.of(app_with(fails_later).runtime)
    actions = turn.execute("order-1", history_of(first), [STARTED, shipped]).actions
    assert "free" in [action.scheduleTask.name for action in actions]


def test_a_pause_in_the_turn_that_begins_a_step_holds_nothing():
    history = history_of(first)
    jammed = [*history[:2], PAUSED, *history[2:4]]
    assert cause(first, jammed) is None
    assert cause(first, jammed, [STARTED, RESUMED]) is None
    assert cause(first, [*jammed, STARTED, *history[2:4]], [STARTED, RESUMED]) is None
    assert "calls 'check'" in cause(step_added, jammed, [STARTED, RESUMED])


def test_a_first_turn_that_dapr_stored_without_its_steps_holds_nothing():
    async def remote(flow, card):
        await flow.all_of(flow.call("hold", card), flow.call("charge", card, app_id="payments"))

    assert cause(first, history_of(first)[:2]) is None
    assert cause(remote, history_of(remote)[:3]) is None


def test_a_runtime_that_is_not_the_kits_keeps_the_sdks_turn():
    assert type(sdk._turn_for(sdk.registry_of(app_with(first).runtime), sdk.QUIET)) is HoldingTurn
    assert not isinstance(sdk._turn_for(sdk.registry_of(WorkflowRuntime()), sdk.QUIET), sdk.Turn)
