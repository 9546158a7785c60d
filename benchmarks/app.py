"""The workflows that every contender drives. They write down what they see, as the tests' do."""

import threading

from drasi_workflows.authoring import Workflows
from tests.support.recording_app import runtime, write

workflows = Workflows(runtime)


@workflows.workflow(name="FollowInbox")
def follow_inbox(flow, row):
    if not flow.continued:
        write(flow, "start", row)
    while not row.get("last"):
        if flow.history_is_long:
            flow.continue_as_new(row)
        for message in (yield from flow.receive_all("Changed")):
            row = message.data
            write(flow, "event", row)


if __name__ == "__main__":
    runtime.start()
    threading.Event().wait()
