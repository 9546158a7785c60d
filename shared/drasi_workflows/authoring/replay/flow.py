"""What workflow code can do."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NoReturn, TypeVar

from dapr.ext.workflow import RetryPolicy

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.errors import Cancelled, ContinueAsNew
from drasi_workflows.authoring.replay import tasks, waiting
from drasi_workflows.authoring.replay.channels import ActionChannel, Channels, Predicate, publication
from drasi_workflows.authoring.replay.compensation import Compensation, Compensations, Order
from drasi_workflows.authoring.replay.inbox import Message, Queue
from drasi_workflows.authoring.replay.run import Run, moment
from drasi_workflows.authoring.replay.scheduler import Steps, Wait
from drasi_workflows.authoring.replay.variables import Var, Variables
from drasi_workflows.authoring.topics import LOCAL, Action, Topic, Visibility
from drasi_workflows.envelope import envelope

T = TypeVar("T")
_MAX_STATUS_BYTES = 16 * 1024


@dataclass(slots=True)
class Parts:
    """What all the flows of one run share."""

    run: Run
    variables: Variables
    channels: Channels
    compensations: Compensations
    start_state: Callable[[Any, Any], None] | None = None
    """Set only in a machine."""
    posted: list[Queue] = field(default_factory=list)
    """Where each post went, so that an RPC that fails can withdraw its own."""
    created: list[Steps[Any]] = field(default_factory=list)
    """Every call with an effect, to find those that nobody ran."""


class Flow:
    """The first argument of a workflow. Whatever returns `Steps` must be run with `yield from`."""

    def __init__(self, parts: Parts, execution_id: str | None = None) -> None:
        self.execution_id = execution_id
        """In a state, its name and count, such as `await_verify-2`."""
        self._parts = parts
        self._run = parts.run

    @property
    def instance_id(self) -> str:
        return self._run.context.instance_id

    @property
    def transaction_id(self) -> str:
        """The instance id, unless the start named another."""
        return self._run.transaction_id

    @property
    def now(self) -> datetime:
        """In UTC, and the same on every replay."""
        return moment(self._run.now)

    @property
    def is_replaying(self) -> bool:
        return self._run.context.is_replaying

    def is_patched(self, name: str) -> bool:
        """Dapr's way to change the code of running instances: false where the old code already ran."""
        return self._run.context.is_patched(name)

    @property
    def status(self) -> Any:
        """A small JSON value for `client.describe`. Assign to it; changing it in place publishes nothing."""
        return json.loads(self._run.user_status)

    @status.setter
    def status(self, value: Any) -> None:
        self._run.user_status = payloads.encoded(value, "flow.status", _MAX_STATUS_BYTES)

    def call(
        self,
        activity: tasks.Target,
        input: Any = None,
        *,
        retry: RetryPolicy | None = None,
        app_id: str | None = None,
    ) -> Steps[Any]:
        """Runs an activity. If it fails, this raises Dapr's `TaskFailedError`."""
        return self._noted(tasks.call(self._run, activity, input, retry, app_id))

    def child(
        self,
        workflow: tasks.Target,
        input: Any = None,
        *,
        instance_id: str | None = None,
        retry: RetryPolicy | None = None,
        app_id: str | None = None,
    ) -> Steps[Any]:
        """Runs a child workflow. A cancel is passed on to a child in this app, which is then awaited."""
        return self._noted(tasks.child(self._run, workflow, input, retry, instance_id, app_id))

    def sleep(self, when: timedelta | datetime) -> Steps[None]:
        return self._noted(waiting.sleep(self._run, when))

    def until(self, condition: Callable[[], object], *, timeout: waiting.Timeout = None) -> Steps[None]:
        """Waits for a condition on the workflow's own data."""
        return self._noted(waiting.until(self._run, condition, timeout, "a condition"))

    def var(self, name: str | None = None) -> Var:
        return self._parts.variables.new(name)

    def all_of(self, *branches: Steps[Any], **named: Steps[Any]) -> Steps[Any]:
        """The results as a list, or by name. The first failure cancels the rest, and waits for them."""
        results = yield from waiting.all_of(self._run, _one_kind(branches, named))
        return dict(zip(named, results, strict=True)) if named else results

    def any_of(self, *branches: Steps[Any], **named: Steps[Any]) -> Steps[Any]:
        """The first result or failure, once the rest are cancelled. By name, it is `{winner: result}`."""
        position, result = yield from waiting.any_of(self._run, _one_kind(branches, named))
        return {list(named)[position]: result} if named else result

    def receive(self, name: str, *, timeout: waiting.Timeout = None) -> Steps[Message]:
        """Takes the oldest message of that name. After `timeout`, this raises `TimeoutError`."""
        return (yield from self._mail(name, timeout)).take_message(name)

    def receive_all(
        self, name: str, *, limit: int | None = None, timeout: waiting.Timeout = None
    ) -> Steps[list[Message]]:
        """Waits for one message, then takes all that wait, up to `limit`."""
        if limit is not None and limit < 1:
            raise ValueError("The limit of receive_all must be 1 or more. Leave it out to take all.")
        queue = yield from self._mail(name, timeout)
        return [queue.take_message(name) for _ in range(min(len(queue), limit or len(queue)))]

    def unread(self, name: str) -> int:
        """How many messages of that name wait."""
        return len(self._run.inbox.queue(name))

    def post(self, name: str, data: Any = None) -> None:
        """Sends a message to this instance itself."""
        queue = self._run.inbox.queue(name)
        data = payloads.stored(data, f"The message {name!r}")
        queue.add(envelope(self._run.new_id(), "message", name, data))
        self._parts.posted.append(queue)

    def close(self, name: str) -> Steps[bool]:
        """True if no message of that name is unread or was reported as delivered. Otherwise, read on."""
        run, queue = self._run, self._run.inbox.queue(name)
        run.scheduler.raise_if_cancelled()
        if not queue:
            run.inbox.reopen(name)
            run.inbox.closed.append(name)
            # A timer's event queues behind every event that Dapr accepted before senders could see "closing".
            barrier = run.context.create_timer(timedelta(0))
            run.history.add_step()
            try:
                yield Wait(lambda: barrier.is_complete, task=barrier)
            except Cancelled:
                run.inbox.reopen(name)
                raise
        if queue:
            run.inbox.reopen(name)
        return name in run.inbox.closed

    @property
    def continued(self) -> bool:
        """Whether this run's input came from `continue_as_new`."""
        return self._run.number > 0

    @property
    def history_is_long(self) -> bool:
        return self._run.history.is_long

    def continue_as_new(self, input: Any = None) -> NoReturn:
        """Starts the function again with an empty history. Messages, compensations and channels are kept."""
        if self._parts.start_state:
            raise TypeError("A machine continues as new by itself. Return goto(...) instead.")
        raise ContinueAsNew(payloads.stored(input, "The input of continue_as_new"))

    def add_compensation(
        self, target: tasks.Target | Topic, payload: Any = None, *, retry: RetryPolicy | None = None
    ) -> None:
        """Registers an activity, workflow or topic to get `payload` after a failure, timeout or cancel."""
        self._parts.compensations.add(target, payload, retry)

    @property
    def compensations(self) -> tuple[Compensation, ...]:
        """A copy, oldest first."""
        return self._parts.compensations.view()

    def clear_compensations(self) -> None:
        self._parts.compensations.entries = []

    def compensate(self, order: Order = "reverse") -> Steps[None]:
        """Runs the compensations now and forgets them. Neither a cancel nor the timeout interrupts it."""
        return self._noted(self._parts.compensations.run(order))

    def put(
        self,
        topic: Topic,
        payload: Any = None,
        *,
        headers: dict[str, Any] | None = None,
        transaction_id: str | None = None,
    ) -> Steps[None]:
        """Publishes an action, by default in this workflow's transaction."""
        action = Action(transaction_id or self.transaction_id, payload, headers or {}, topic.name)
        return self.call(tasks.PUBLISH, publication(self._run, topic, action), retry=tasks.DEFAULT_RETRY)

    def channel(
        self,
        topic: Topic,
        where: Predicate | None = None,
        *,
        visibility: Visibility = LOCAL,
        limit: int | None = None,
        name: str | None = None,
    ) -> Steps[ActionChannel]:
        """Starts to buffer a topic's actions. Opening the same name again gives the same buffer."""
        if where and self._parts.start_state:
            raise TypeError("A machine cannot save `where`, which is code. Filter in the state that reads.")
        return self._noted(self._parts.channels.open(topic, where, visibility, limit, name or topic.name))

    def start_state(self, state: Callable[..., Any] | str, input: Any = None) -> None:
        """In a machine, starts one more state beside those that run. This is how an RPC starts one."""
        if not self._parts.start_state:
            raise TypeError("Only a Machine has states. In a function, use flow.all_of() or flow.child().")
        self._parts.start_state(state, input)

    def _mail(self, name: str, timeout: waiting.Timeout) -> Steps[Queue]:
        queue = self._run.inbox.queue(name)
        self._run.inbox.reopen(name)
        yield from waiting.until(self._run, queue.__len__, timeout, f"the message {name!r}")
        return queue

    def _noted(self, steps: Steps[T]) -> Steps[T]:
        self._parts.created.append(steps)
        return steps


def _one_kind(branches: tuple[Steps[Any], ...], named: dict[str, Steps[Any]]) -> list[Steps[Any]]:
    if branches and named:
        raise TypeError("Pass the branches either all by position or all by name.")
    return [*branches, *named.values()]
