"""A resume after two pauses, which is why the reaction never resumes a run."""

import pytest
from dapr.ext.workflow import WorkflowRuntime
from dapr.ext.workflow._durabletask import worker
from dapr.ext.workflow._durabletask.internal import helpers

from drasi_workflows.authoring import sdk

LIMIT = 100


class SetAside(list):
    """It ends the SDK's loop, which would otherwise take all memory."""

    def append(self, event):
        if len(self) < LIMIT:
            super().append(event)


@pytest.mark.parametrize(
    ("executor", "pauses", "runs_away"),
    [
        (worker._OrchestrationExecutor, 1, False),
        (worker._OrchestrationExecutor, 2, True),
        (sdk.Turn, 2, False),
    ],
)
def test_only_the_plain_sdk_runs_away_and_only_after_two_pauses(executor, pauses, runs_away):
    def wait(context):
        return (yield context.wait_for_external_event("Go"))

    runtime = WorkflowRuntime()
    runtime.register_workflow(wait)
    turn = executor(sdk.registry_of(runtime), sdk.QUIET)
    turn._suspended_events = set_aside = SetAside()
    events = [
        helpers.new_workflow_started_event(),
        helpers.new_execution_started_event("wait", "id"),
        *[helpers.new_suspend_event()] * pauses,
        helpers.new_event_raised_event("Go", "7"),
        helpers.new_resume_event(),
    ]
    results = [each.completeWorkflow.result.value for each in turn.execute("id", [], events).actions]
    assert (len(set_aside) == LIMIT, "7" in results) == (runs_away, not runs_away)
