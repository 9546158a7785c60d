"""Activities and child workflows, and trying them again."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar, cast

from dapr.ext.workflow import DaprWorkflowContext, RetryPolicy, TaskFailedError

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.errors import Cancelled
from drasi_workflows.authoring.replay import waiting
from drasi_workflows.authoring.replay.run import MICROSECOND, Run
from drasi_workflows.authoring.replay.scheduler import Steps, Wait
from drasi_workflows.envelope import Kind, envelope

T = TypeVar("T")
Target = Callable[..., Any] | str

# Running instances have these names in their histories.
RAISE = "drasi.raise"
PUBLISH = "drasi.publish"
LISTEN = "drasi.listen"
LEAVE = "drasi.leave"

DEFAULT_RETRY = RetryPolicy(
    first_retry_interval=timedelta(seconds=1), max_number_of_attempts=6, backoff_coefficient=2
)


class _Echo:
    instance_id = ""

    def call_activity(self, activity: str, **_: object) -> str:
        return activity


@functools.lru_cache(maxsize=1024)
def name_of(target: Target) -> str:
    """The name that Dapr knows a function by. The SDK has no getter, so we watch what it would call."""
    if not (isinstance(target, str) or callable(target)):
        raise TypeError(f"Give a registered function or its name, not a {type(target).__name__}.")
    return cast(str, DaprWorkflowContext(cast(Any, _Echo())).call_activity(target))


def retrying(run: Run, policy: RetryPolicy | None, attempt: Callable[[], Steps[T]]) -> Steps[T]:
    """Unlike Dapr's own retries, the pause between two attempts can be cancelled."""
    if policy is None:
        return (yield from attempt())
    give_up = run.deadline(policy.retry_timeout) if policy.retry_timeout else None
    pause, attempts = policy.first_retry_interval, 0
    while True:
        attempts += 1
        pause = min(pause, policy.max_retry_interval or timedelta(days=365))
        try:
            return (yield from attempt())
        except Exception as error:
            too_late = give_up is not None and run.now + pause // MICROSECOND >= give_up
            is_final = isinstance(error, TaskFailedError) and error.details.error_type == "NonRetryableError"
            if attempts >= policy.max_number_of_attempts or too_late or is_final:
                raise
        yield from waiting.sleep(run, pause)
        pause *= policy.backoff_coefficient or 1


def call(
    run: Run, activity: Target, input: Any, retry: RetryPolicy | None = None, app_id: str | None = None
) -> Steps[Any]:
    name = name_of(activity)
    size = len(payloads.encoded(input, f"The input of the activity {name!r}"))

    def attempt() -> Steps[Any]:
        run.scheduler.raise_if_cancelled()
        task: Any = run.context.call_activity(name, input=input, app_id=app_id)
        run.history.bytes += size
        return (yield from _result(run, task))

    return (yield from retrying(run, retry, attempt))


def child(
    run: Run,
    workflow: Target,
    input: Any,
    retry: RetryPolicy | None = None,
    instance_id: str | None = None,
    app_id: str | None = None,
) -> Steps[Any]:
    name = name_of(workflow)
    size = len(payloads.encoded(input, f"The input of the workflow {name!r}"))

    def attempt() -> Steps[Any]:
        run.scheduler.raise_if_cancelled()
        id = f"{run.context.instance_id}:{run.new_id()}" if instance_id is None else checked_id(instance_id)
        task: Any = run.context.call_child_workflow(name, input=input, instance_id=id, app_id=app_id)
        run.history.bytes += size
        branch = run.scheduler.current
        yield Wait(lambda: task.is_complete or branch.unthrown, task=task, cancellable=False)
        if task.is_complete or not branch.unthrown or app_id:
            return (yield from _result(run, task))
        reason = branch.unthrown.reason
        yield from waiting.shielded(run, notify(run, id, "cancel", run.new_id(), reason, DEFAULT_RETRY))
        result = yield from _result(run, task)
        if result == {"cancelled": reason}:
            branch.unthrown = None
            raise Cancelled(reason)
        return result

    return (yield from retrying(run, retry, attempt))


def notify(run: Run, instance_id: str, kind: Kind, id: str, data: Any, retry: RetryPolicy) -> Steps[None]:
    yield from call(run, RAISE, {"to": instance_id, "envelope": envelope(id, kind, "", data)}, retry)


def checked_id(instance_id: str) -> str:
    # Dapr's scheduler refuses these characters, and a start then hangs for ever.
    if not (isinstance(instance_id, str) and instance_id and instance_id.isprintable()) or any(
        part in instance_id for part in ("/", "\\", "#", "?", "||")
    ):
        raise ValueError(
            f"{instance_id!r} cannot be an instance id. Use printable text without / \\ # ? or ||."
        )
    return instance_id


def _result(run: Run, task: Any) -> Steps[Any]:
    # Work in flight cannot be stopped. It is awaited, so that its undo gets registered.
    yield Wait(lambda: task.is_complete, task=task, cancellable=False)
    try:
        result = task.get_result()
    except TaskFailedError as error:
        run.history.add_step(len(error.details.message) + len(error.details.stack_trace or ""))
        raise
    run.history.add_step(payloads.size(result))
    return result
