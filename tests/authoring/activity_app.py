"""A worker that a test can kill. Its slow activity ends when a file appears."""

import time
from pathlib import Path

from dapr.ext.workflow import TaskFailedError, WorkflowRuntime

from drasi_workflows.authoring import Workflows
from drasi_workflows.local import wait_until

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def greet(_, text):
    if not text:
        raise ValueError("nobody to greet")
    return f"Hello, {text}!"


@workflows.activity
def slow(_, folder):
    Path(folder, f"attempt-{time.time_ns()}").touch()
    wait_until(Path(folder, "finish").exists, "leave to finish")
    return "finished"


@workflows.workflow
async def chain(flow, text):
    try:
        return await flow.call(greet, await flow.call(greet, text))
    except TaskFailedError as error:
        return [error.details.error_type, error.details.message]


@workflows.workflow
async def background(flow, folder):
    async def meanwhile():
        flow.status = (await flow.receive("ping")).data

    return (await flow.all_of(flow.call(slow, folder), meanwhile()))[0]


if __name__ == "__main__":
    workflows.serve()
