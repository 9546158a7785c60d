"""The recording app, and beside its plain workflows one that reads the kit's inbox."""

from drasi_workflows.authoring import Workflows
from tests.support.recording_app import recorder, runtime

workflows = Workflows(runtime)


@workflows.workflow(name="Read")
def read(flow, value):
    write_event = recorder(flow, value)
    while True:
        write_event((yield from flow.receive("Changed")).data)


if __name__ == "__main__":
    workflows.serve()
