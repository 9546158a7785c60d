"""All that the kit takes from the private part of Dapr's SDK, whose version is pinned for it."""

import logging
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

from dapr.ext.workflow import DaprWorkflowContext, WorkflowRuntime
from dapr.ext.workflow._durabletask import task, worker
from dapr.ext.workflow._durabletask.internal import helpers, protos
from dapr.ext.workflow._durabletask.internal.shared import AUTO_SERIALIZED, is_async_callable
from dapr.ext.workflow._durabletask.internal.timer import is_optional_timer_action, is_optional_timer_event

Rewrap = Callable[[str, Any], Any]

AS_NAMESPACE: str = AUTO_SERIALIZED
"""The key that makes the SDK read a JSON object as a `SimpleNamespace`."""
is_async: Callable[[Any], bool] = is_async_callable
NOT_REGISTERED = (worker.OrchestratorNotRegisteredError, worker.VersionNotRegisteredException)
QUIET = logging.Logger("quiet", logging.ERROR)
_Executor: Any = worker._OrchestrationExecutor


def _inner(context: DaprWorkflowContext) -> Any:
    return vars(context)["_DaprWorkflowContext__obj"]


def last_task_number(context: DaprWorkflowContext) -> int:
    return int(_inner(context)._sequence_number)


def number_tasks_after(context: DaprWorkflowContext, number: int) -> None:
    """Dapr gives an activity's result to whatever has its number, even after a continue-as-new."""
    _inner(context)._sequence_number = number


def create_barrier(context: DaprWorkflowContext) -> Any:
    """A timer that fires at once. The SDK would let any recorded timer pass for it, and `Turn` does not."""
    barrier: Any = context.create_timer(timedelta(0))
    barrier.drasi_is_barrier = True
    return barrier


def fired_for(timer: Any) -> int | None:
    """The time, in microseconds, that the history has for a timer that has fired."""
    return getattr(timer, "drasi_fired_for", None)


def redirect_events(context: DaprWorkflowContext, *, to: str, rewrap: Rewrap) -> None:
    """Makes an event of any other name arrive as the event `to`, with the body `rewrap(name, data)`.

    The public way is a waiter for each name. Each would cost a timer in every run, and could not be withdrawn.
    Across a continue-as-new the SDK would also lose the order between names, and turn 0 and "" into None.
    """
    inner = _inner(context)

    def arrive(name: str, data: Any) -> None:
        body = rewrap(name, data)
        if waiters := inner._pending_events.pop(to, None):
            waiters[0].complete(body)
        else:
            inner._received_events.setdefault(to, []).append(body)

    inner._pending_events = _Waiters(to, arrive)


class _Waiters(dict[str, Any]):
    """The SDK looks up each event's waiters here, and drops the entry once it has used the last."""

    def __init__(self, inbox: str, arrive: Callable[[str, Any], None]) -> None:
        self._inbox = inbox
        self._arrive = arrive

    def get(self, name: str, default: Any = None) -> Any:
        if name != self._inbox:
            self[name] = [SimpleNamespace(complete=partial(self._arrive, name))]
        return super().get(name, default)


def registry_of(runtime: WorkflowRuntime) -> Any:
    return vars(runtime)["_WorkflowRuntime__worker"]._registry


def has_workflow(runtime: WorkflowRuntime, name: str) -> bool:
    registry = registry_of(runtime)
    return name in registry.orchestrators or name in registry.versioned_orchestrators


class NonDeterminismError(Exception):
    """The SDK's error of this name, with the recorded step and what the code had asked for in its place."""

    def __init__(self, text: str, event: Any, asked_for: list[Any]) -> None:
        super().__init__(text)
        self.event = event
        self.asked_for = asked_for


class Turn(_Executor):  # type: ignore[misc]
    """One turn: `execute(instance_id, old, new)` replays the old events, takes the new, and runs no activity.

    It gives the `actions`, `encoded_custom_status`, `patches` and `version_name`.
    """

    _context: Any = None
    _is_taking = False

    @classmethod
    def of(cls, runtime: WorkflowRuntime) -> Self:
        return cls(registry_of(runtime), QUIET)

    @classmethod
    def serve(cls, runtime: WorkflowRuntime) -> None:
        """Makes the runtime's worker take its turns with this class. Other runtimes keep the SDK's."""
        registry_of(runtime).drasi_turn = cls
        vars(worker)["_OrchestrationExecutor"] = _turn_for

    @property
    def is_paused(self) -> bool:
        return bool(self._is_suspended)

    @property
    def failure(self) -> str | None:
        """From `note_failure`."""
        return getattr(self._context, "drasi_failure", None)

    def asked_for(self) -> list[Any]:
        """The actions that no event has confirmed, but for the endless timers that the SDK takes as optional."""
        return [each for each in self._context.get_actions() if not is_optional_timer_action(each)]

    def take(self, event: Any) -> None:
        """Called once for each event, in order."""
        self._is_taking = True
        self.process_event(self._context, event)
        self._is_taking = False

    def process_event(self, ctx: Any, event: Any) -> None:
        # On a resume the SDK calls this from within itself, with the events that it had set aside.
        if not self._is_taking:
            self._context = ctx
            self.take(event)
            return
        if self.is_paused and event.HasField("executionSuspended"):
            # The SDK would set it aside, and on the resume add to that list for good while going through it.
            return
        if event.HasField("timerFired") and (timer := ctx._pending_tasks.get(event.timerFired.timerId)):
            timer.drasi_fired_for = event.timerFired.fireAt.ToMicroseconds()
        in_its_place = ctx._pending_actions.get(event.eventId)
        if not self.is_paused and _is_later_than_its_barrier(ctx, event):
            raise NonDeterminismError("The history sets a timer that the code does not.", event, [])
        try:
            super().process_event(ctx, event)
        except (task.NonDeterminismError, NotImplementedError) as error:
            # The SDK raises the second when it cannot word the first, as of a workflow that ends.
            if isinstance(error, NotImplementedError) and in_its_place is None:
                raise
            is_step = in_its_place is not None and not is_optional_timer_action(in_its_place)
            asked_for = [in_its_place] if is_step else self.asked_for()
            raise NonDeterminismError(str(error), event, asked_for) from None


def _is_later_than_its_barrier(ctx: Any, event: Any) -> bool:
    if not event.HasField("timerCreated") or is_optional_timer_event(event):
        return False
    asked_for, timer = ctx._pending_actions.get(event.eventId), ctx._pending_tasks.get(event.eventId)
    if asked_for is None or not hasattr(timer, "drasi_is_barrier"):
        return False
    return bool(event.timerCreated.fireAt.ToMicroseconds() > asked_for.createTimer.fireAt.ToMicroseconds())


def _turn_for(registry: Any, logger: logging.Logger) -> Any:
    return getattr(registry, "drasi_turn", _Executor)(registry, logger)


def note_failure(context: DaprWorkflowContext, failure: str) -> None:
    """Of an error that the kit has caught. What the code asks for after it is compensation."""
    _inner(context).drasi_failure = failure


def version_not_available(custom_status: str) -> Any:
    """The answer to a turn that makes Dapr stall the instance."""
    return worker.ExecutionResults([helpers.new_workflow_version_not_available_action(-1)], custom_status)


def terminated(event: Any, *, patches: list[str]) -> Any:
    """The answer to a turn that ends the instance as the event asks. Dapr wants its patches repeated."""
    output = event.executionTerminated.input.value or None
    status: Any = protos.ORCHESTRATION_STATUS_TERMINATED
    end = helpers.new_complete_workflow_action(-1, status, output)
    return worker.ExecutionResults([end], None, patches=patches)
