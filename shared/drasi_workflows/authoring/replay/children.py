"""Children that run beside their parent, and what becomes of them when it ends."""

from contextlib import suppress
from typing import Any, Generic, TypeVar

from dapr.ext.workflow import TaskFailedError

from drasi_workflows.authoring import payloads, sdk
from drasi_workflows.authoring.channel import Channel, outgoing
from drasi_workflows.authoring.errors import Closed
from drasi_workflows.authoring.replay import messages, tasks, waiting
from drasi_workflows.authoring.replay.awaiting import Call, Waiting
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps, Wait
from drasi_workflows.authoring.signatures import Signature, signature_of

T = TypeVar("T")
V = TypeVar("V")


class Child(Generic[T]):
    """From `flow.start_child`. It does not outlive a continue-as-new, but the child and its `id` do."""

    def __init__(self, run: Run, begun: tasks.BegunChild, signature: Signature) -> None:
        self.id = begun.id
        self._run = run
        self._begun = begun
        self._signature = signature

    def result(self, *, timeout: waiting.Timeout = None) -> Waiting[T]:
        """Waits as `flow.child` does. After `timeout` this raises `TimeoutError`, and the child goes on."""
        return Call(self._run, "child.result", self._result(timeout))

    def send(self, name: Channel[V] | str, data: V | None = None) -> Waiting[None]:
        """As `flow.send`. If the child is known to have failed, this raises what `result` would."""
        name, data = outgoing(name, data, "child.send")
        return Call(self._run, "child.send", self._send(name, data))

    def cancel(self, reason: Any = None) -> Waiting[None]:
        """Asks it to stop and compensate, unless it has ended. `result` waits for that, and raises `Closed`."""
        return Call(
            self._run, "child.cancel", self._cancel(payloads.stored(reason, "The reason of child.cancel"))
        )

    def _result(self, timeout: waiting.Timeout) -> Steps[Any]:
        deadline = None if timeout is None else self._run.deadline(timeout)
        return self._signature.result((yield from tasks.child_result(self._run, self._begun, deadline)))

    def _send(self, name: str, data: Any) -> Steps[None]:
        # Once the child has ended, or could not start, its id may be another instance's.
        if self._begun.task.is_complete:
            yield from self._result(None)
            raise Closed(self.id, "completed", "It will never see the message.", [data])
        yield from tasks.send(self._run, self.id, "message", name=name, data=data)

    def _cancel(self, reason: Any) -> Steps[None]:
        if not self._begun.task.is_complete:
            yield from tasks.cancel_child(self._run, self.id, reason)


class Children:
    def __init__(self, run: Run, saved: list[str]) -> None:
        self._run = run
        self._earlier = saved
        """The ids of those that earlier runs started. Dapr does not tell this run when they end."""
        self._begun: list[tasks.BegunChild] = []

    def save(self) -> dict[str, Any]:
        # The snapshot's size decides when a history is full, so a run without children must not gain a byte.
        ids = self._earlier + [each.id for each in self._running()]
        return {"children": ids} if ids else {}

    def start(self, workflow: tasks.Target, input: Any, instance_id: str | None) -> Steps[Child[Any]]:
        run, name = self._run, tasks.name_of(workflow)
        signature = signature_of(workflow, "workflow", name)
        begun = tasks.begin_child(
            run, name, input, size=signature.check_input(input), instance_id=instance_id
        )
        self._begun.append(begun)
        run.abandoned_task = sdk.last_task_number(run.context)
        # Dapr makes the child after this turn. Until then, what is sent to it would be lost.
        yield from waiting.shielded(run, messages.await_accepted_events(run))
        return Child(run, begun, signature)

    def forget_ended(self) -> Steps[None]:
        """Before a continue-as-new, so that the list does not grow for ever."""
        if self._earlier:
            with suppress(TaskFailedError):
                self._earlier = yield from tasks.call(self._run, tasks.RUNNING, self._earlier)

    def cancel(self, reason: Any) -> Steps[None]:
        """Cancels all that may still run, and waits for those that this run started."""
        stops = [self._stop(id, None, reason) for id in self._earlier]
        stops += [self._stop(each.id, each.task, reason) for each in self._running()]
        if stops:
            yield from waiting.all_of(self._run, stops)

    def _stop(self, id: str, task: Any, reason: Any) -> Steps[None]:
        try:
            yield from tasks.cancel_child(self._run, id, reason)
        except TaskFailedError:
            self._run.warn("could not cancel its child %r, which may still run.", id)
            return
        if task:
            yield Wait(lambda: task.is_complete, task=task)

    def _running(self) -> list[tasks.BegunChild]:
        return [each for each in self._begun if not each.task.is_complete]
