"""The workflow app: one plain Dapr workflow and one that reads the kit's inbox.

A crash makes Dapr execute a turn again, so nothing that a turn does in passing counts as evidence. What a run
saw is in its custom status, which Dapr commits with the turn. A run is known by the time of its first turn,
and that is written to the file RUNS only on a replay, which is fed from committed history.
"""

import json
import os
from datetime import timedelta

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Workflows

runtime = WorkflowRuntime()
workflows = Workflows(runtime)
runs = os.open(os.environ["RUNS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
# A run that ended in its first turn would never be replayed, so each ends with timers. One is not enough: that
# of a turn which was never saved can fire into the turn's next attempt.
_TICKS = [timedelta(milliseconds=1)] * 3


def note_run(context, began, row):
    if context.is_replaying:
        os.write(runs, json.dumps([context.instance_id, row["v"], began.isoformat()]).encode() + b"\n")


@runtime.workflow(name="Plain")
def plain(context, row):
    note_run(context, context.current_utc_datetime, row)
    seen = []
    while True:
        seen.append(row["v"])
        context.set_custom_status(json.dumps(seen))
        if row["last"]:
            break
        row = yield context.wait_for_external_event("Changed")
    for tick in _TICKS:
        yield context.create_timer(tick)


@workflows.workflow(name="Inbox")
def inbox(flow, row):
    note_run(flow, flow.now, row)
    flow.status = [row["v"]]
    while not row["last"]:
        row = (yield from flow.receive("Changed")).data
        flow.status = [*flow.status, row["v"]]
    for tick in _TICKS:
        yield from flow.sleep(tick)


if __name__ == "__main__":
    workflows.serve()
