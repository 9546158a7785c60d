"""The recording app, and beside its plain workflows two that read the kit's inbox."""

from drasi_workflows.authoring import Cancelled, Workflows
from tests.support.recording_app import recorder, runtime, work

workflows = Workflows(runtime)


@workflows.workflow(name="Read")
def read(flow, value):
    write_event = recorder(flow, value)
    while True:
        write_event((yield from flow.receive("Changed")).data)


@workflows.workflow(name="Hold")
def hold(flow, value):
    """Puts a hold on its row. A cancel lifts it, which takes two seconds."""
    try:
        yield from flow.call(work, {"name": "hold", "busy": 0})
        yield from flow.receive("Changed")
    except Cancelled:
        yield from flow.call(work, {"name": "lift", "busy": 2})
        raise


if __name__ == "__main__":
    workflows.serve()
