"""Compares what a turn did with what a replay of it does."""

from itertools import zip_longest
from typing import Any

_ADVICE = (
    "Workflow code must do the same on every replay. Use flow.uuid4(), flow.random and flow.now, "
    "change no global, and do everything else in an activity."
)


class NotDeterministic(AssertionError):
    """A workflow did something else when its history was replayed. On Dapr it would go wrong in the same way."""


def require_same(workflow: str, turn: Any, replay: Any) -> None:
    first, again = _deeds(turn), _deeds(replay)
    for deed, repeat in zip_longest(first, again, fillvalue="nothing more"):
        if deed != repeat or deed == "fails with NonDeterminismError":
            raise NotDeterministic(
                f"The workflow {workflow!r} differs on replay. {_ADVICE}\n"
                f"  first:  {deed[:500]}\n  replay: {repeat[:500]}"
            )


def _deeds(turn: Any) -> list[str]:
    return [*map(_deed, turn.actions), f"sets its status to {turn.encoded_custom_status}"]


def _deed(action: Any) -> str:
    match action.WhichOneof("workflowActionType"):
        case "scheduleTask":
            return f"calls {action.scheduleTask.name}({action.scheduleTask.input.value})"
        case "createChildWorkflow":
            child = action.createChildWorkflow
            return f"starts {child.name}({child.input.value}) as {child.instanceId}"
        case "createTimer":
            return f"waits until {action.createTimer.fireAt.ToJsonString()}"
        case "completeWorkflow" if (end := action.completeWorkflow).HasField("failureDetails"):
            # An error's text may hold an object's address.

            return f"fails with {end.failureDetails.errorType}"
    return f"ends with {action.completeWorkflow.result.value or None}"
