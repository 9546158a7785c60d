"""The workflow app's side: runs a turn or an activity through the SDK's own executors, which are private."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dapr.ext.workflow import DaprWorkflowClient, WorkflowRuntime
from dapr.ext.workflow._durabletask.internal.helpers import new_failure_details
from dapr.ext.workflow._durabletask.worker import _ActivityExecutor

from drasi_workflows.authoring import sdk
from drasi_workflows.authoring.client.connection import blocking
from drasi_workflows.dapr.sdk import messages


class Hold:
    """From `Sandbox.hold`. The activity's calls stay in flight, and run only once they are released."""

    def __init__(self, run: Callable[[Callable[[], None]], None]) -> None:
        self._run = run
        self._calls: list[Callable[[], None]] = []
        self._is_released = False

    def __len__(self) -> int:
        """How many calls it has held."""
        return len(self._calls)

    def release(self) -> None:
        """Runs the calls that it holds, and holds no more."""
        if not self._is_released:
            self._is_released = True
            for call in self._calls:
                self._run(call)


class Worker:
    def __init__(self, runtime: WorkflowRuntime) -> None:
        self.replacements: dict[str, Callable[[Any, Any], Any]] = {}
        self.holds: dict[str, Hold] = {}
        self._runtime = runtime
        self._registry = sdk.registry_of(runtime)

    def has_activity(self, name: str) -> bool:
        return name in self._registry.activities

    def take_turn(self, instance_id: str, old: Sequence[Any], new: Sequence[Any]) -> Any:
        return sdk.Turn.of(self._runtime).execute(instance_id, old, new)

    def start_activity(self, instance_id: str, scheduled: Any, report: Callable[[Any], None]) -> None:
        """Reports the event that ends it."""
        hold = self.holds.get(scheduled.taskScheduled.name)
        if hold is not None and not hold._is_released:
            hold._calls.append(partial(self.start_activity, instance_id, scheduled, report))
        else:
            report(self._run_activity(instance_id, scheduled))

    def _run_activity(self, instance_id: str, scheduled: Any) -> Any:
        task, number = scheduled.taskScheduled, scheduled.eventId
        function = self.replacements.get(task.name) or self._registry.get_activity(task.name)
        arguments = (function, instance_id, task.name, number, task.input.value, task.taskExecutionId)
        executor = _ActivityExecutor(sdk.QUIET)
        try:
            output = (
                blocking(executor.execute_async(*arguments))
                if sdk.is_async(function)
                else executor.execute(*arguments)
            )
        except Exception as error:
            failure = {"taskScheduledId": number, "failureDetails": new_failure_details(error)}
            return messages.HistoryEvent(taskFailed=failure)
        result = None if output is None else {"value": output}
        return messages.HistoryEvent(taskCompleted={"taskScheduledId": number, "result": result})


def client_of(stub: object) -> DaprWorkflowClient:
    """The SDK's client, with the stub in place of its own. Its channel never dials."""
    client = DaprWorkflowClient()
    vars(client)["_DaprWorkflowClient__obj"]._stub = stub
    return client
