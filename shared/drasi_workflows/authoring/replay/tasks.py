"""Activities and child workflows, and trying them again."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar, cast

from dapr.ext.workflow import DaprWorkflowContext, RetryPolicy, TaskFailedError

from drasi_workflows.authoring import payloads, sdk
from drasi_workflows.authoring.errors import Closed, InvalidValue
from drasi_workflows.authoring.replay import waiting
from drasi_workflows.authoring.replay.run import MICROSECOND, Run
from drasi_workflows.authoring.replay.scheduler import Steps, Wait
from drasi_workflows.authoring.signatures import signature_of
from drasi_workflows.envelope import Envelope, Kind, envelope

T = TypeVar("T")
Target = Callable[..., Any] | str

# Running instances have these names in their histories.
RAISE = "drasi.raise"
PUBLISH = "drasi.publish"
LISTEN = "drasi.listen"
LEAVE = "drasi.leave"
OUTCOME = "drasi.outcome"
SEND = "drasi.send"
RUNNING = "drasi.running"

_NO_RESULT = "It is a child of this workflow, and has no result."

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


def _is_final(error: Exception) -> bool:
    """Whether another attempt would be wrong: the work was done and its result is bad, or someone ended it."""
    if isinstance(error, TaskFailedError):
        return error.details.error_type in ("NonRetryableError", InvalidValue.__name__)
    return isinstance(error, Closed)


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
            if attempts >= policy.max_number_of_attempts or too_late or _is_final(error):
                raise
        yield from waiting.sleep(run, pause)
        pause *= policy.backoff_coefficient or 1


def call(
    run: Run,
    activity: Target,
    input: Any,
    *,
    retry: RetryPolicy | None = None,
    timeout: timedelta | None = None,
    app_id: str | None = None,
) -> Steps[Any]:
    name = name_of(activity)
    signature = signature_of(activity, "activity", name)
    size = signature.check_input(input, legacy=run.is_legacy)

    def attempt() -> Steps[Any]:
        run.scheduler.raise_if_cancelled()
        deadline = None if timeout is None else run.deadline(timeout)
        task: Any = run.context.call_activity(name, input=payloads.for_sdk(input), app_id=app_id)
        run.history.bytes += size
        # Work in flight cannot be stopped. It is awaited, so that its undo gets registered.
        yield Wait(lambda: task.is_complete, deadline, task, cancellable=False)
        if not task.is_complete:
            run.abandoned_task = sdk.last_task_number(run.context)
            run.scheduler.raise_if_cancelled()
            raise TimeoutError(
                f"The activity {name!r} did not finish within {timeout}. It may still be running."
            )
        return _result(run, task)

    return signature.result((yield from retrying(run, retry, attempt)), legacy=run.is_legacy)


def child(
    run: Run,
    workflow: Target,
    input: Any,
    *,
    retry: RetryPolicy | None = None,
    instance_id: str | None = None,
    app_id: str | None = None,
) -> Steps[Any]:
    name = name_of(workflow)
    signature = signature_of(workflow, "workflow", name)
    size = signature.check_input(input, legacy=run.is_legacy)

    def attempt() -> Steps[Any]:
        begun = begin_child(run, name, input, size=size, instance_id=instance_id, app_id=app_id)
        return (yield from child_result(run, begun))

    return signature.result((yield from retrying(run, retry, attempt)), legacy=run.is_legacy)


class BegunChild(NamedTuple):
    id: str
    task: Any
    app_id: str | None


def begin_child(
    run: Run, name: str, input: Any, *, size: int, instance_id: str | None, app_id: str | None = None
) -> BegunChild:
    run.scheduler.raise_if_cancelled()
    id = run.outside_id() if instance_id is None else checked_id(instance_id)
    task: Any = run.context.call_child_workflow(
        name, input=payloads.for_sdk(input), instance_id=id, app_id=app_id
    )
    run.history.bytes += size
    return BegunChild(id, task, app_id)


def child_result(run: Run, begun: BegunChild, deadline: int | None = None) -> Steps[Any]:
    """A cancel of the branch that waits is passed on to the child."""
    id, task, app_id = begun
    branch = run.scheduler.current
    yield Wait(lambda: task.is_complete or branch.unthrown, deadline, task, cancellable=False)
    if not (task.is_complete or branch.unthrown):
        raise TimeoutError(f"The time ran out while waiting for the child {id!r}. It is still running.")
    passed_on = None if task.is_complete or app_id else branch.unthrown
    if passed_on:
        yield from waiting.shielded(run, cancel_child(run, id, passed_on.reason))
    yield Wait(lambda: task.is_complete, task=task, cancellable=False)
    try:
        result = _result(run, task)
    except TaskFailedError as error:
        # Dapr reports a terminated child as one that failed with no error.
        if error.details.error_type or error.details.message or run.is_legacy:
            raise
        raise Closed(id, "terminated", _NO_RESULT) from None
    if passed_on and result == {"cancelled": passed_on.reason}:
        run.scheduler.raise_if_cancelled()
    if (yield from _was_cancelled(run, None if app_id else id, result)):
        run.scheduler.raise_if_cancelled()
        raise Closed(id, "cancelled", _NO_RESULT)
    return result


def cancel_child(run: Run, id: str, reason: Any) -> Steps[None]:
    """A child that has ended drops it."""
    return notify(run, id, envelope(run.new_id(), "cancel", "", reason), DEFAULT_RETRY)


def send(run: Run, instance_id: str, kind: Kind, *, name: str, data: Any) -> Steps[None]:
    """As the client sends. The id stays the same however often the activity runs, so it arrives once."""
    input = {"to": checked_id(instance_id), "envelope": envelope(run.outside_id(), kind, name, data)}
    if outcome := (yield from call(run, SEND, input, retry=DEFAULT_RETRY)):
        raise Closed(instance_id, outcome, f"It will never see the {kind}.", [data])


def _was_cancelled(run: Run, child_id: str | None, result: Any) -> Steps[bool]:
    """Dapr calls a cancelled workflow completed. Only a child in this app can be asked how it really ended."""
    if not (isinstance(result, dict) and result.keys() == {"cancelled"} and not run.is_legacy):
        return False
    if not child_id:
        return True
    outcome = yield from waiting.shielded(run, call(run, OUTCOME, child_id, retry=DEFAULT_RETRY))
    return bool(outcome != "completed")


def notify(run: Run, instance_id: str, envelope: Envelope, retry: RetryPolicy) -> Steps[None]:
    yield from call(run, RAISE, {"to": instance_id, "envelope": envelope}, retry=retry)


def checked_id(instance_id: str) -> str:
    # Dapr's scheduler refuses these characters, and a start then hangs for ever.
    if not (isinstance(instance_id, str) and instance_id and instance_id.isprintable()) or any(
        part in instance_id for part in ("/", "\\", "#", "?", "||")
    ):
        raise ValueError(
            f"{instance_id!r} cannot be an instance id. Use printable text without / \\ # ? or ||."
        )
    return instance_id


def _result(run: Run, task: Any) -> Any:
    try:
        result = task.get_result()
    except TaskFailedError as error:
        run.history.add_step(len(error.details.message) + len(error.details.stack_trace or ""))
        raise
    run.history.add_step(payloads.size(result))
    return result
