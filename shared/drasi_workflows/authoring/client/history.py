"""Tells Dapr's history of a run in the kit's words."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from drasi_workflows.authoring import sdk, snapshot
from drasi_workflows.authoring.replay.inbox import is_envelope
from drasi_workflows.envelope import INBOX_EVENT

HistoryKind = Literal[
    "start",
    "activity",
    "child",
    "result",
    "failure",
    "timer",
    "message",
    "reply",
    "action",
    "rpc",
    "cancel",
    "event",
    "pause",
    "resume",
]
_Told = tuple[HistoryKind, str, Any]


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    """One entry of `client.history`. A `result` or a `failure` has the name of its activity or child."""

    time: datetime
    """What `flow.now` was."""
    kind: HistoryKind
    name: str
    data: Any
    """As JSON: the input, the result, the error's text or what was sent."""


def entries(events: Iterable[Any]) -> Iterator[HistoryEntry]:
    names: dict[int, str] = {}
    time = None
    for event in events:
        if time is None or event.HasField("workflowStarted"):
            time = event.timestamp.ToDatetime(UTC)
        for kind, name, data in _told(event, names):
            yield HistoryEntry(time, kind, name, data=data)


def _told(event: Any, names: dict[int, str]) -> Iterator[_Told]:
    """`names` gathers the activities and children by number, which is all that their ends say of them."""
    kind = event.WhichOneof("eventType")
    body: Any = getattr(event, kind or "", None)
    match kind:
        case "executionStarted":
            yield "start", body.name, snapshot.unpack(_value(body.input)).get("value")
        case "taskScheduled" | "childWorkflowInstanceCreated":
            names[event.eventId] = body.name
            yield "activity" if kind == "taskScheduled" else "child", body.name, _value(body.input)
        case "taskCompleted" | "childWorkflowInstanceCompleted":
            yield "result", names.get(body.taskScheduledId, ""), _value(body.result)
        case "taskFailed" | "childWorkflowInstanceFailed":
            error = f"{body.failureDetails.errorType}: {body.failureDetails.errorMessage}"
            yield "failure", names.get(body.taskScheduledId, ""), error
        case "timerFired":
            yield "timer", "", None
        case "executionSuspended" | "executionResumed":
            yield "pause" if kind == "executionSuspended" else "resume", "", None
        case "eventRaised" if body.name != INBOX_EVENT:
            yield "event", body.name, _value(body.input)
        case "eventRaised":
            raised = _value(body.input)
            for each in filter(is_envelope, raised if isinstance(raised, list) else [raised]):
                if each["kind"] != "nudge":
                    yield each["kind"], each["name"], each.get("error", each.get("data"))


def _value(text: Any) -> Any:
    """Another SDK may have stored what is not JSON."""
    try:
        return json.loads(text.value or "null", object_hook=_unmarked)
    except ValueError:
        return text.value


def _unmarked(fields: dict[str, Any]) -> dict[str, Any]:
    fields.pop(sdk.AS_NAMESPACE, None)
    return fields
