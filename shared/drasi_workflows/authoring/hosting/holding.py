"""Holds an instance whose history the deployed code does not fit, where Dapr's SDK would fail it.

Code fits if, given the history, it asks for exactly the steps and patches that are recorded there. If it does not,
the turn answers that the workflow's version is not available. Dapr then discards the turn, keeps the events that
caused it, and stalls the instance until the app reconnects. Of the discarded turn it stores only the custom status,
so that carries the cause.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from drasi_workflows.authoring import sdk
from drasi_workflows.authoring.errors import for_log
from drasi_workflows.authoring.replay.run import log
from drasi_workflows.envelope import held_status
from drasi_workflows.errors import DrasiWorkflowsError

_STEPS = {
    "taskScheduled": "calls {0.name!r}",
    "scheduleTask": "calls {0.name!r}",
    "childWorkflowInstanceCreated": "starts the child {0.name!r}",
    "createChildWorkflow": "starts the child {0.name!r}",
    "timerCreated": "sets a timer",
    "createTimer": "sets a timer",
    "completeWorkflow": "ends",
}


class CheckedTurn(sdk.Turn):
    taken = 0
    """How many events it has been given. Events are numbered from 1."""
    cause: str | None = None
    """After `execute`: why the code does not fit. It has names and no values, so it may be logged."""

    def execute(self, instance_id: str, old: Sequence[Any], new: Sequence[Any], **options: Any) -> Any:
        self._history = old
        self._unrecorded: list[Any] = []
        result = super().execute(instance_id, old, new, **options)
        patches = patches_of(old)
        if not self.cause and patches != result.patches[: len(patches)]:
            self.cause = f"The history took the patches {patches}, but the code asks for {result.patches}."
        return result

    def take(self, event: Any) -> None:
        self.taken += 1
        # While an instance is paused, the SDK sets its events aside, and so confirms no step.
        if event.HasField("workflowStarted") and not self.is_paused:
            self._unrecorded = self.asked_for()
        is_first_new = self.taken == len(self._history) + 1
        if is_first_new and self._unrecorded and not _may_lack(self._history, self._unrecorded):
            self._refuse(self.taken - 1, f"the history ends, but {self._code(self._unrecorded)}")
        try:
            super().take(event)
        except sdk.NonDeterminismError as mismatch:
            recorded = mismatch.event
            copies = [at for at, each in enumerate(self._history, 1) if _is_same_step(each, recorded)]
            # Dapr 1.17 records a step again in each turn of a pause. No code would ever fit that.
            if len(copies) != 1:
                raise
            self._refuse(copies[0], f"the history {step_of(recorded)}, but {self._code(mismatch.asked_for)}")
        except Exception as error:
            if self.taken > len(self._history):
                raise
            if isinstance(error, sdk.NOT_REGISTERED):
                self._refuse(self.taken, "it starts a workflow that the code does not register")
            self._refuse(self.taken, f"the code raises {for_log(error)}")

    def _code(self, asked_for: list[Any]) -> str:
        does = f"the code {step_of(asked_for[0]) if asked_for else 'only waits'}"
        return f"{does}, having failed with {self.failure}" if self.failure else does

    def _refuse(self, position: int, why: str) -> NoReturn:
        self.cause = f"At event {position} {why}."
        raise DrasiWorkflowsError(self.cause)


class HoldingTurn(CheckedTurn):
    """The turn of a deployed app."""

    def execute(self, instance_id: str, old: Sequence[Any], new: Sequence[Any], **options: Any) -> Any:
        result = super().execute(instance_id, old, new, **options)
        if not self.cause:
            return result
        # A terminate needs no code, and could not be sent again once the instance is held.
        for event in new:
            if event.HasField("executionTerminated"):
                return sdk.terminated(event, patches=patches_of(old))
        log.error("Instance %r is held. %s Roll the deploy back.", instance_id, self.cause)
        return sdk.version_not_available(held_status(self.cause))


def step_of(event_or_action: Any) -> str | None:
    """What it does, in words. None for an event that records no step."""
    for field, value in event_or_action.ListFields():
        if field.name in _STEPS:
            return _STEPS[field.name].format(value)
    return None


def _is_same_step(event: Any, other: Any) -> bool:
    return bool(event.eventId == other.eventId and step_of(event) == step_of(other))


def patches_of(history: Sequence[Any]) -> list[str]:
    starts = (event for event in history if event.HasField("workflowStarted"))
    return [patch for start in starts for patch in start.workflowStarted.version.patches]


def _may_lack(history: Sequence[Any], steps: list[Any]) -> bool:
    """Dapr can store a first turn without its steps, to ask for them again.

    It leaves out those for an app that it cannot reach, and 1.17 all of them after 20 continue-as-news in a row.
    """
    is_first_turn = sum(event.HasField("workflowStarted") for event in history) <= 1
    involves_other_app = any(each.router.targetAppID for each in (*history, *steps))
    return is_first_turn and (involves_other_app or not any(map(step_of, history)))
