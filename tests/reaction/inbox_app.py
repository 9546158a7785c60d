"""Kit workflows for `Inbox: true`, which write what they see as the recording app's do."""

import threading
from datetime import timedelta

from drasi_workflows.authoring import Cancelled, Workflows
from tests.support.recording_app import runtime, write

workflows = Workflows(runtime)


@workflows.workflow(name="Reader")
def reader(flow, row):
    """It sleeps at the start if told to, and closes after a `last` row unless more has come."""
    if not flow.continued:
        write(flow, "start", row["v"])
        if row.get("asleep"):
            yield from flow.receive("wake")
    try:
        while not (row.get("last") and (yield from flow.close("Changed"))):
            if flow.history_is_long:
                flow.continue_as_new(row)
            row = (yield from flow.receive("Changed")).data
            write(flow, "event", row["v"])
    except Cancelled:
        yield from flow.sleep(timedelta(seconds=1))
        write(flow, "event", "cleaned up")
        raise


if __name__ == "__main__":
    runtime.start()
    threading.Event().wait()
