"""Replays a stored history on an app's code. It judges as a deployed app does, and carries nothing out."""

from collections.abc import Sequence
from typing import Any

from drasi_workflows.authoring.hosting.holding import CheckedTurn, step_of
from drasi_workflows.dapr.sdk import messages
from drasi_workflows.operations.workflow_app import WorkflowApp


class Replay:
    def __init__(self, app: WorkflowApp, instance: str, history: Sequence[Any]) -> None:
        self.app = app
        self.instance = instance
        self.history = history
        starts = (event.executionStarted.name for event in history if event.HasField("executionStarted"))
        self.workflow: str = next(starts, "")

    def cause(self, kind: type[CheckedTurn] = CheckedTurn) -> str | None:
        """Why the code would hold the instance. None if it fits."""
        turn = kind.of(self.app.runtime_of(self.workflow))
        turn.execute(self.instance, *self._old_and_new())
        return turn.cause

    def events(self) -> list[tuple[int, str, str]]:
        """The number, the kind and the step or name of each. They hold no values."""
        return [
            (number, event.WhichOneof("eventType"), step_of(event) or event.eventRaised.name)
            for number, event in enumerate(self.history, 1)
        ]

    def _old_and_new(self) -> tuple[Sequence[Any], Sequence[Any]]:
        history = self.history
        kinds = [event.WhichOneof("eventType") for event in history]
        if "executionCompleted" in kinds:
            # The SDK cannot take an end from a history, so the last turn is taken anew.
            end = kinds.index("executionCompleted")
            last = max((at for at in range(end) if kinds[at] == "workflowStarted"), default=0)
            return history[:last], history[last:end]
        new = [messages.HistoryEvent(workflowStarted={})]
        pauses = [kind for kind in kinds if kind in ("executionSuspended", "executionResumed")]
        if pauses[-1:] == ["executionSuspended"]:
            # Only a resume makes the SDK look at what was recorded during the pause.
            new.append(messages.HistoryEvent(executionResumed={}))
        return history, new
