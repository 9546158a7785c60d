"""The workflow app: one plain Dapr workflow and one that reads the kit's inbox.

A crash makes Dapr execute a turn again, so nothing that a turn does in passing counts as evidence. A run's only
trace is its custom status, which Dapr commits with the turn. It names the run by the time of its first turn, which
every replay reads from the history, and lists the versions that the run has seen.
"""

import json

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Workflows

runtime = WorkflowRuntime()
workflows = Workflows(runtime)


def name_of_run(instance, row, began):
    return f"<run {instance} {row['v']} {began.isoformat()}>"


@runtime.workflow(name="Plain")
def plain(context, row):
    run, seen = name_of_run(context.instance_id, row, context.current_utc_datetime), []
    while True:
        seen.append(row["v"])
        context.set_custom_status(json.dumps({"status": {"run": run, "seen": seen}}))
        if row["last"]:
            return
        row = yield context.wait_for_external_event("Changed")


@workflows.workflow(name="Inbox")
def inbox(flow, row):
    run, seen = name_of_run(flow.instance_id, row, flow.now), []
    while True:
        seen.append(row["v"])
        flow.status = {"run": run, "seen": seen}
        if row["last"]:
            return
        row = (yield from flow.receive("Changed")).data


if __name__ == "__main__":
    workflows.serve()
