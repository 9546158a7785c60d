"""Dapr's workflow engine in memory: it keeps histories, gives turns, and carries out what they ask for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from drasi_workflows.authoring.hosting.holding import patches_of
from drasi_workflows.dapr.sdk import messages
from drasi_workflows.testing import determinism
from drasi_workflows.testing.timeline import Timeline
from drasi_workflows.testing.worker import Worker

Event = messages.HistoryEvent
_STALLS_AT_BYTES = 3_980_000
_LIVE = ("PENDING", "RUNNING", "SUSPENDED", "STALLED")


@dataclass(eq=False)
class Instance:
    """One run. A continue-as-new puts another in its place."""

    id: str
    start: Any
    """Its name and input."""
    created_at: datetime
    updated_at: datetime
    inbox: list[Any]
    report_end: Callable[[Any], None] | None
    """To its parent."""
    history: list[Any] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    state: str = "PENDING"
    custom_status: str | None = None
    end: Any = field(default_factory=messages.CompleteWorkflowAction)

    @property
    def is_live(self) -> bool:
        return self.state in _LIVE


class Engine:
    def __init__(self, timeline: Timeline, worker: Worker) -> None:
        self.instances: dict[str, Instance] = {}
        self._timeline = timeline
        self._worker = worker

    def is_live(self, id: str) -> bool:
        return id in self.instances and self.instances[id].is_live

    def start(self, id: str, request: Any, report_end: Callable[[Any], None] | None = None) -> None:
        """The request has a name and an input."""
        # The time of its start is what tells an instance from the last one with its id.
        if id in self.instances and self.instances[id].updated_at == self._timeline.now:
            self._timeline.now += timedelta(microseconds=1)
        self._begin_run(
            id, messages.ExecutionStartedEvent(name=request.name, input=request.input), report_end
        )

    def deliver(self, id: str, event: Any) -> None:
        """As in Dapr, it goes to whichever run has the id, and a finished one drops it."""
        if self.is_live(id):
            self.instances[id].inbox.append(event)
            self._timeline.soon(partial(self._give_turn, self.instances[id]))

    def _begin_run(self, id: str, start: Any, report_end: Callable[[Any], None] | None) -> Instance:
        now = self._timeline.now
        run = self.instances[id] = Instance(
            id, start, created_at=now, updated_at=now, inbox=[], report_end=report_end
        )
        self.deliver(id, Event(executionStarted=start))
        return run

    def _give_turn(self, run: Instance) -> None:
        if not run.inbox or not run.is_live:
            return
        if sum(event.ByteSize() for event in (*run.history, *run.inbox)) > _STALLS_AT_BYTES:
            run.state = "STALLED"
            return
        run.updated_at = self._timeline.now
        started = Event(workflowStarted={}, timestamp=run.updated_at)
        new = [started, *_take_batch(run.inbox)]
        turn = self._worker.take_turn(run.id, run.history, new)
        started.workflowStarted.version.patches.extend(turn.patches[len(patches_of(run.history)) :])
        if turn.version_name:
            started.workflowStarted.version.name = turn.version_name
        run.history += new
        determinism.require_same(run.start.name, turn, self._worker.take_turn(run.id, run.history, [started]))
        run.custom_status = turn.encoded_custom_status
        run.state = _state_after(run.state, new)
        for action in turn.actions:
            self._carry_out(run, action)

    def _carry_out(self, run: Instance, action: Any) -> None:
        match action.WhichOneof("workflowActionType"):
            case "createTimer":
                self._create_timer(run, action.id, action.createTimer)
            case "scheduleTask":
                scheduled = Event(
                    eventId=action.id,
                    taskScheduled=_shared(action.scheduleTask, "name", "input", "taskExecutionId"),
                )
                run.history.append(scheduled)
                self._timeline.soon(
                    partial(self._worker.start_activity, run.id, scheduled, partial(self.deliver, run.id))
                )
            case "createChildWorkflow":
                self._start_child(run, action.id, action.createChildWorkflow)
            case "completeWorkflow":
                self._end(run, action.completeWorkflow)

    def _create_timer(self, run: Instance, number: int, timer: Any) -> None:
        def fire() -> None:
            if self.instances.get(run.id) is run:
                self.deliver(run.id, Event(timerFired={"timerId": number, "fireAt": timer.fireAt}))

        run.history.append(Event(eventId=number, timerCreated=_shared(timer, "fireAt", "externalEvent")))
        # Every wait for an event has a timer for the end of time.
        if (time := timer.fireAt.ToDatetime(run.created_at.tzinfo)).year < datetime.max.year:
            self._timeline.at(time, fire)

    def _start_child(self, parent: Instance, number: int, child: Any) -> None:
        def report_end(end: Any) -> None:
            if end.workflowStatus == messages.ORCHESTRATION_STATUS_COMPLETED:
                event = Event(
                    childWorkflowInstanceCompleted={"taskScheduledId": number, "result": end.result}
                )
            else:
                event = Event(
                    childWorkflowInstanceFailed={
                        "taskScheduledId": number,
                        "failureDetails": end.failureDetails,
                    }
                )
            self.deliver(parent.id, event)

        parent.history.append(
            Event(eventId=number, childWorkflowInstanceCreated=_shared(child, "name", "input", "instanceId"))
        )
        if self.is_live(child.instanceId):
            failure = {
                "errorType": "AlreadyExists",
                "errorMessage": f"{child.instanceId!r} is running already.",
            }
            report_end(messages.CompleteWorkflowAction(failureDetails=failure))
        else:
            parent.children.append(child.instanceId)
            self.start(child.instanceId, child, report_end)

    def _end(self, run: Instance, end: Any) -> None:
        run.state = messages.OrchestrationStatus.Name(end.workflowStatus).removeprefix(
            "ORCHESTRATION_STATUS_"
        )
        if run.state == "CONTINUED_AS_NEW":
            start = messages.ExecutionStartedEvent(name=run.start.name, input=end.result)
            following = self._begin_run(run.id, start, run.report_end)
            following.inbox += end.carryoverEvents
            # Dapr runs it in the same turn, so nobody sees it without a status.
            following.state, following.custom_status = "RUNNING", run.custom_status
            return
        run.end = end
        if run.report_end:
            run.report_end(end)
        if run.state == "TERMINATED":
            for child in run.children:
                self.deliver(child, Event(executionTerminated={}))


def _take_batch(inbox: list[Any]) -> list[Any]:
    """A pause begins a turn. Behind a step's beginning, it would make the SDK ask for that step again and again."""
    pauses = (at for at, event in enumerate(inbox) if at and event.HasField("executionSuspended"))
    batch = inbox[: next(pauses, None)]
    del inbox[: len(batch)]
    return batch


def _shared(action: Any, *names: str) -> dict[str, Any]:
    """The fields that its event has too."""
    return {each.name: value for each, value in action.ListFields() if each.name in names}


def _state_after(state: str, events: list[Any]) -> str:
    for event in events:
        if event.HasField("executionSuspended"):
            state = "SUSPENDED"
        elif event.HasField("executionResumed") or event.HasField("executionStarted"):
            state = "RUNNING"
    return state
