"""One episode of a freezer being too warm. It is plain Dapr, and knows nothing of Drasi."""

import threading
from collections.abc import Generator
from typing import Any

from dapr.ext.workflow import DaprWorkflowContext, WorkflowActivityContext, WorkflowRuntime

Reading = dict[str, Any]

THAWED_CELSIUS = 0


def notify(_: WorkflowActivityContext, text: str) -> None:
    print(f"  workflow: {text}", flush=True)


def warm_episode(context: DaprWorkflowContext, first: Reading) -> Generator[Any, Any, dict[str, Any]]:
    freezer, peak = first["freezerId"], first["celsius"]
    yield context.call_activity(notify, input=f"calls a technician to {freezer}")
    while not (reading := (yield context.wait_for_external_event("Reading"))).get("recovered"):
        peak = max(peak, reading["celsius"])
    thawed = peak >= THAWED_CELSIUS
    yield context.call_activity(notify, input=f"{'discards' if thawed else 'keeps'} the stock of {freezer}")
    return {"freezer": freezer, "peak": peak, "discarded": thawed}


if __name__ == "__main__":
    runtime = WorkflowRuntime()
    runtime.register_workflow(warm_episode, name="WarmEpisode")
    runtime.register_activity(notify)
    runtime.start()
    threading.Event().wait()
