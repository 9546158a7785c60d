"""Reads from a run's history which of its activities and child workflows have no result yet.

Dapr hands such a result to whichever run has the id when it arrives. A paused run records results and begins
nothing. A finished one records none, so what was open at its end stays open for good.

A pause that shares its turn with the beginning of a step *jams* the run: the Python SDK asks for that step again
in every later turn, and Dapr 1.18 refuses those turns, and the results in them, until the run is resumed or ended.
"""

from collections.abc import Iterable
from typing import Any

from drasi_workflows.dapr.api import OpenWork

_BEGINNINGS = ("taskScheduled", "childWorkflowInstanceCreated")
_RESULTS = ("taskCompleted", "taskFailed", "childWorkflowInstanceCompleted", "childWorkflowInstanceFailed")


def open_work(events: Iterable[Any]) -> OpenWork:
    begun: dict[int, str] = {}
    ended: set[int] = set()
    is_paused = is_jammed = False
    for event in events:
        kind = event.WhichOneof("eventType")
        if kind in _BEGINNINGS:
            begun[event.eventId] = kind
        elif kind in _RESULTS:
            ended.add(getattr(event, kind).taskScheduledId)
        elif kind in ("executionSuspended", "executionResumed"):
            is_paused = kind == "executionSuspended"
        is_jammed = is_paused and (is_jammed or kind in (*_BEGINNINGS, "timerCreated"))
    still_open = {kind for id, kind in begun.items() if id not in ended}
    if "childWorkflowInstanceCreated" in still_open:
        return "children"
    return "none" if not still_open else "jammed" if is_jammed else "activities"
