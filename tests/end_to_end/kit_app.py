"""The recording app, and beside its plain workflows one that reads the kit's inbox."""

from drasi_workflows.authoring import Workflows
from tests.support.recording_app import runtime, write

workflows = Workflows(runtime)


@workflows.workflow(name="Read")
def read(flow, value):
    write(flow, "start", value)
    while True:
        write(flow, "event", (yield from flow.receive("Changed")).data)


if __name__ == "__main__":
    workflows.serve()
