"""The workflow app: one plain Dapr workflow and one that reads the kit's inbox.

A crash makes Dapr execute a turn again, so nothing that a turn does in passing counts as evidence. A run's only
trace is its custom status, which Dapr commits with the turn. It names the run by the time of its first turn, which
every replay reads from the history, and lists the sequence number and value of each change that the run has seen.
"""

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Workflows

runtime = WorkflowRuntime()
workflows = Workflows(runtime)


def trace(instance, began, seen):
    changes = ",".join(f"{change['sequence']}:{change['v']}" for change in seen)
    return f"<run {instance} {began.isoformat()} {changes}>"


@runtime.workflow(name="Plain")
def plain(context, change):
    began, seen = context.current_utc_datetime, []
    while True:
        seen.append(change)
        context.set_custom_status(trace(context.instance_id, began, seen))
        if change["last"]:
            return
        change = yield context.wait_for_external_event("Changed")


@workflows.workflow(name="Inbox")
def inbox(flow, change):
    began, seen = flow.now, []
    while True:
        seen.append(change)
        flow.status = trace(flow.instance_id, began, seen)
        if change["last"]:
            return
        change = (yield from flow.receive("Changed")).data


if __name__ == "__main__":
    workflows.serve()
