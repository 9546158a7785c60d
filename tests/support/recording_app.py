"""A workflow app of plain Dapr workflows that write what they see to the file RECORDING, one line each."""

import itertools
import json
import os
import threading
import time
from datetime import timedelta

from dapr.ext.workflow import WorkflowRuntime, when_any

runtime = WorkflowRuntime()
recording = os.open(os.environ["RECORDING"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
events_written = {}


def write(context, kind, value):
    if not context.is_replaying:
        os.write(recording, json.dumps([context.instance_id, kind, value, time.time()]).encode() + b"\n")


def recorder(context, start):
    """Writes a run's start, and returns the function that writes its events.

    Dapr executes a turn again if it could not store it. An event is known by its place in the run, so that one
    which was raised once is written once, and one which was raised twice, twice.
    """
    places = itertools.count(1)
    if not context.is_replaying:
        events_written[context.instance_id] = 0
    write(context, "start", start)

    def write_event(value):
        if (place := next(places)) > events_written.get(context.instance_id, 0):
            events_written[context.instance_id] = place
            write(context, "event", value)

    return write_event


def is_last(value):
    return isinstance(value, dict) and value.get("last")


@runtime.workflow(name="Follow")
def follow(context, value):
    """Takes "Changed" events until a value has a true `last`. It fails on a true `fail`."""
    write_event = recorder(context, value)
    while not is_last(value):
        if isinstance(value, dict) and value.get("fail"):
            raise RuntimeError("told to fail")
        value = yield context.wait_for_external_event("Changed")
        write_event(value)
    return "done"


@runtime.workflow(name="Once")
def once(context, value):
    write(context, "start", value)
    return "done"


def work(context, step):
    """Takes `busy` seconds, once the file `gate` is there.

    It writes its beginning and its end under the id "activity:<instance id>".
    """

    def note(what):
        line = [f"activity:{context.workflow_id}", what, step["name"], time.time()]
        os.write(recording, json.dumps(line).encode() + b"\n")

    note("began")
    while step.get("gate") and not os.path.exists(step["gate"]):
        time.sleep(0.02)
    time.sleep(step.get("busy", 0))
    note("ended")
    return step["name"]


runtime.register_activity(work)


@runtime.workflow(name="Work")
def work_on(context, value):
    """For its input and each "Changed" event, two activities, whose results it writes. It ends slowly on "Left"."""
    write_event = recorder(context, value)
    left = context.wait_for_external_event("Left")
    while True:
        for step in (value | {"name": f"first {value['v']}"}, {"name": f"second {value['v']}"}):
            write_event((yield context.call_activity(work, input=step)))
        changed = context.wait_for_external_event("Changed")
        if (yield when_any([left, changed])) is left:
            write_event((yield context.call_activity(work, input={"name": "left", "busy": 1})))
            return
        value = changed.get_result()


@runtime.workflow(name="Impatient")
def impatient(context, value):
    """It ends without its activity's result, unless that comes within `patience` seconds."""
    write_event = recorder(context, value)
    result = context.call_activity(work, input=value | {"name": f"first {value['v']}"})
    if (yield when_any([result, context.create_timer(timedelta(seconds=value["patience"]))])) is result:
        write_event(result.get_result())


@runtime.workflow(name="Parent")
def parent(context, value):
    yield context.call_child_workflow("Work", input=value)


if __name__ == "__main__":
    runtime.start()
    threading.Event().wait()
