"""The life of a run: the body, its timeout and cancel, compensation, and the hand-over to the next run."""

from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

from dapr.ext.workflow import DaprWorkflowContext, RetryPolicy

from drasi_workflows.authoring import payloads, sdk, snapshot
from drasi_workflows.authoring.errors import (
    Cancelled,
    CompensationFailed,
    ContinueAsNew,
    Outcome,
    for_log,
    summary,
)
from drasi_workflows.authoring.replay import tasks, waiting
from drasi_workflows.authoring.replay.awaiting import every_call_awaited, steps_of
from drasi_workflows.authoring.replay.channels import Channels
from drasi_workflows.authoring.replay.children import Children
from drasi_workflows.authoring.replay.compensation import CompensationOrder, Compensations
from drasi_workflows.authoring.replay.flow import Flow, Parts
from drasi_workflows.authoring.replay.history import History
from drasi_workflows.authoring.replay.messages import await_accepted_events
from drasi_workflows.authoring.replay.replies import refusal
from drasi_workflows.authoring.replay.run import MICROSECOND, Run
from drasi_workflows.authoring.replay.scheduler import Branch, Steps, Wait
from drasi_workflows.authoring.replay.variables import Variables
from drasi_workflows.authoring.signatures import signature_of
from drasi_workflows.authoring.topics import Topic
from drasi_workflows.envelope import Envelope, envelope

_NUDGE_RETRY = RetryPolicy(
    first_retry_interval=timedelta(seconds=1),
    max_number_of_attempts=1000,
    backoff_coefficient=2,
    max_retry_interval=timedelta(minutes=5),
)


class Body(Protocol):
    """The user's part of a run: a function or a machine."""

    def steps(self, parts: Parts, value: Any) -> Steps[Any]: ...

    def next_input(self, asked: Any) -> Any:
        """Called last of all before the next run, with what `ContinueAsNew` carried."""

    def final_status(self) -> dict[str, Any]: ...


@dataclass(frozen=True, slots=True)
class FunctionBody:
    function: Callable[..., Any]
    name: str

    def steps(self, parts: Parts, value: Any) -> Steps[Any]:
        run = parts.run
        parts.signature = signature = signature_of(self.function, "workflow", self.name)
        arguments = signature.arguments((Flow(parts),), value, legacy=run.is_legacy)
        with every_call_awaited(run):
            result = yield from steps_of(self.function(*arguments))
        result = payloads.stored(result, f"The result of {signature.label}")
        signature.result(result, legacy=run.is_legacy)
        return result

    def next_input(self, asked: Any) -> Any:
        return asked

    def final_status(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, slots=True)
class Settings:
    timeout: timedelta | None
    compensation_order: CompensationOrder
    compensate_within_timeout: bool
    history_steps: int
    workflows: Collection[str]
    topics: Collection[Topic]


class Lifecycle:
    def __init__(self, context: DaprWorkflowContext, input: Any, body: Body, settings: Settings) -> None:
        saved = snapshot.unpack(input)
        input_bytes = saved.get("bytes") or payloads.size(input)
        history = History(settings.history_steps, input_bytes)
        self._run = run = Run(context, saved, history, self._supervise(saved.get("value")))
        self._body = body
        self._settings = settings
        self._deadline: int | None = saved.get("deadline")
        self._delay: timedelta = saved.get("delay", 0) * MICROSECOND
        if not run.number and settings.timeout is not None:
            self._deadline = run.deadline(self._delay + settings.timeout)
        self._parts = Parts(
            run,
            Variables(run),
            Channels(run, saved.get("channels", {}), settings.topics),
            Compensations(run, saved.get("compensations", []), settings.workflows, self._too_late),
            Children(run, saved.get("children", [])),
        )
        self._branch: Branch | None = None
        self._outcome: Outcome = "running"
        self._reason: Any = None
        self._nudge_id = f"nudge-{run.origin:x}-{run.number}"
        run.handlers |= {"cancel": self._on_cancel, "nudge": self._on_nudge}

    def live(self) -> Generator[Any, Any, Any]:
        """The generator that Dapr runs."""
        run, root = self._run, self._run.scheduler.root
        yield from run.drive()
        if isinstance(root.error, ContinueAsNew):
            run.context.continue_as_new(self._snapshot(root.error.value), save_events=True)
            return None
        if root.error and self._outcome != "timed_out":
            self._outcome = "failed"
        final = {"outcome": self._outcome, **run.inbox.received(), "unread": run.inbox.unread()}
        if ids := run.inbox.unread_ids():
            final["unread_ids"] = ids
            if self._outcome == "completed":
                counts = ", ".join(f"{count} of {name!r}" for name, count in run.inbox.unread().items())
                run.warn("ended with unread messages: %s. Use flow.follow() or flow.close().", counts)
        run.publish(**final, **self._body.final_status())
        return root.outcome()

    def _supervise(self, value: Any) -> Steps[Any]:
        run = self._run
        self._branch = branch = run.scheduler.spawn(self._work(value))
        yield Wait(lambda: branch.done or run.is_ending, self._deadline)
        if not branch.done and not run.is_ending:
            self._stop("timed_out", "timeout")
        yield Wait(lambda: branch.done)
        error = branch.error
        if isinstance(error, Cancelled):
            self._stop("cancelled", error.reason)
        if isinstance(error, ContinueAsNew) and self._outcome == "running":
            raise error
        run.is_ending = run.is_listening = True
        failure = error if isinstance(error, Exception) else None
        if self._outcome == "timed_out" and not failure:
            failure = TimeoutError(
                f"The workflow did not finish within its timeout, {self._settings.timeout}."
            )
        if failure:
            run.warn("failed: %s", for_log(failure))
            sdk.note_failure(run.context, for_log(failure))
        tasks_when_ending = sdk.last_task_number(run.context)
        if failure or self._outcome == "cancelled":
            yield from self._parts.children.cancel(self._reason)
            failure = yield from self._compensate(failure)
        yield from self._parts.channels.close()
        # The final status must account for all that senders were told is delivered. Any task above saw to that.
        has_waited = sdk.last_task_number(run.context) > tasks_when_ending
        if not has_waited and run.inbox.has_open_names() and not run.is_legacy:
            yield from await_accepted_events(run)
        if failure:
            raise failure
        if self._outcome == "cancelled":
            return {"cancelled": self._reason}
        self._outcome = "completed"
        return branch.result

    def _work(self, value: Any) -> Steps[Any]:
        if self._delay:
            yield from self._await_start()
        try:
            return (yield from self._body.steps(self._parts, value))
        except ContinueAsNew as asked:
            request = asked
        yield from self._parts.children.forget_ended()
        yield from self._use_up_waiter()
        raise request

    def _await_start(self) -> Steps[None]:
        """Dapr's own delay would leave the instance pending, with no status and deaf to a cancel."""
        run, answer = self._run, self._run.answer
        run.answer = lambda _: refusal(
            "This instance was started with a delay, and has not begun. Call later."
        )
        yield from waiting.sleep(run, self._delay)
        run.answer = answer

    def _compensate(self, cause: Exception | None) -> Steps[Exception | None]:
        try:
            yield from self._parts.compensations.run(self._settings.compensation_order)
        except CompensationFailed as error:
            self._run.warn("a compensation failed. The instance's error says what is left to undo.")
            return CompensationFailed(f"{error}. They ran after {summary(cause) if cause else 'a cancel'}")
        return cause

    def _use_up_waiter(self) -> Steps[None]:
        """An open waiter would swallow an event that arrives with the continue-as-new, so we raise our own.

        A run that ends in the turn in which it began does the same, as Dapr aborts 20 of those in a row.
        """
        run = self._run
        if run.waiter or run.now == run.began:
            yield from waiting.any_of(run, [self._nudge(), self._nudged()])

    def _nudge(self) -> Steps[None]:
        run = self._run
        yield from tasks.notify(
            run, run.context.instance_id, envelope(self._nudge_id, "nudge", "", None), _NUDGE_RETRY
        )
        yield from self._nudged()

    def _nudged(self) -> Steps[None]:
        yield Wait(lambda: not self._run.is_listening)

    def _on_nudge(self, nudge: Envelope, _: int) -> None:
        if nudge["id"] == self._nudge_id and not self._run.is_ending:
            self._run.is_listening = False

    def _on_cancel(self, cancel: Envelope, _: int) -> None:
        if self._run.inbox.is_new(cancel["id"], cancel.get("sender")) and not self._run.is_ending:
            self._stop("cancelled", cancel.get("data"))

    def _stop(self, outcome: Outcome, reason: Any) -> None:
        if self._outcome == "running":
            self._outcome, self._reason = outcome, reason
            self._run.is_ending = self._run.is_listening = True
            if self._branch:
                self._branch.cancel(reason)

    def _too_late(self) -> bool:
        # Dapr 1.17 can fire a timer before its own clock has reached the deadline.
        run, deadline = self._run, self._deadline
        is_past = deadline is not None and (run.now >= deadline or run.scheduler.has_passed(deadline))
        return is_past and self._settings.compensate_within_timeout

    def _snapshot(self, asked: Any) -> dict[str, Any]:
        saved = snapshot.pack(
            **self._run.save(),
            value=self._body.next_input(asked),
            deadline=self._deadline,
            channels=self._parts.channels.save(),
            compensations=self._parts.compensations.save(),
            **self._parts.children.save(),
        )
        return saved | {"bytes": payloads.size(saved)}
