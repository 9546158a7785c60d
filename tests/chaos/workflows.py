"""The workflow app: one plain Dapr workflow and one that reads the kit's inbox.

A crash makes Dapr execute a turn again, so nothing that a turn does in passing counts as evidence. A run's only
trace is its custom status, which Dapr commits with the turn. It names the run by the time of its first turn, which
every replay reads from the history, and lists the sequence number and value of each change that the run has seen.
"""

import time

from dapr.ext.workflow import WorkflowRuntime, when_any

from drasi_workflows.authoring import Workflows

runtime = WorkflowRuntime()
workflows = Workflows(runtime)


def trace(instance, began, seen):
    changes = ",".join(f"{change['sequence']}:{change['v']}" for change in seen)
    return f"<run {instance} {began.isoformat()} {changes}>"


def echo(context, sequence):
    time.sleep(0.3)
    return sequence


runtime.register_activity(echo)


@runtime.workflow(name="Plain")
def plain(context, change):
    """Beside its changes it has one slow activity. Another run's result counts as a change that was never made."""
    began, seen = context.current_utc_datetime, [change]
    activity, event = context.call_activity(echo, input=change["sequence"]), None
    while True:
        context.set_custom_status(trace(context.instance_id, began, seen))
        if not (event or change["last"]):
            event = context.wait_for_external_event("Changed")
        if not (tasks := [task for task in (activity, event) if task]):
            return
        if (yield when_any(tasks)) is event:
            change, event = event.get_result(), None
            seen.append(change)
        else:
            if activity.get_result() != seen[0]["sequence"]:
                seen.append({"sequence": activity.get_result(), "v": 9})
            activity = None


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
