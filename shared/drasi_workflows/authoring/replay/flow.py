"""What workflow code can do."""

import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random
from types import UnionType
from typing import Any, NoReturn, TypedDict, TypeVar, Unpack, overload
from uuid import UUID

from dapr.ext.workflow import RetryPolicy

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.channel import Channel, name_of, outgoing, type_of
from drasi_workflows.authoring.errors import ContinueAsNew
from drasi_workflows.authoring.replay import messages, tasks, waiting
from drasi_workflows.authoring.replay.awaiting import Call, Waiting, WorkflowCode
from drasi_workflows.authoring.replay.channels import ActionChannel, Channels, Predicate, publication
from drasi_workflows.authoring.replay.children import Child, Children
from drasi_workflows.authoring.replay.compensation import Compensation, CompensationOrder, Compensations
from drasi_workflows.authoring.replay.following import Follower
from drasi_workflows.authoring.replay.inbox import Message, Queue
from drasi_workflows.authoring.replay.locks import Lock
from drasi_workflows.authoring.replay.run import Run, moment
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.authoring.replay.variables import Var, Variables
from drasi_workflows.authoring.signatures import Signature
from drasi_workflows.authoring.topics import LOCAL, Action, Deserializer, Topic, Visibility
from drasi_workflows.envelope import envelope

T = TypeVar("T")
V = TypeVar("V")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
_MAX_STATUS_BYTES = 16 * 1024


class CallOptions(TypedDict, total=False):
    """The keywords of `flow.call`. An attempt that outlasts `timeout` raises `TimeoutError`, and may be retried."""

    retry: RetryPolicy | None
    timeout: timedelta | None
    app_id: str | None


class ChildOptions(TypedDict, total=False):
    """The keywords of `flow.child`."""

    instance_id: str | None
    retry: RetryPolicy | None
    app_id: str | None


class ChannelOptions(TypedDict, total=False):
    """The keywords of `flow.channel`. A `deserializer` must be among the topic's `channel_deserializers`."""

    visibility: Visibility
    limit: int | None
    name: str | None
    deserializer: Deserializer | None


@dataclass(slots=True)
class Parts:
    """What all the flows of one run share."""

    run: Run
    variables: Variables
    channels: Channels
    compensations: Compensations
    children: Children
    start_state: Callable[[Any, Any], None] | None = None
    """Set only in a machine."""
    signature: Signature | None = None
    """Set only in a function."""
    locks: dict[str, Lock] = field(default_factory=dict)
    posted: list[Queue] = field(default_factory=list)
    """Where each post went, so that an RPC that fails can withdraw its own."""


class Flow:
    """The first argument of a workflow. A method that returns a coroutine does nothing until it is awaited."""

    def __init__(self, parts: Parts, execution_id: str | None = None) -> None:
        self.execution_id = execution_id
        """In a state, its name and count, such as `await_verify-2`."""
        self._parts = parts
        self._run = parts.run

    @property
    def instance_id(self) -> str:
        """Dapr's id of this workflow instance."""
        return self._run.context.instance_id

    @property
    def run_id(self) -> str:
        """Tells this start of the instance id from every other. A continue-as-new keeps it."""
        return self._run.run_id

    @property
    def transaction_id(self) -> str:
        """The instance id, unless the start named another."""
        return self._run.transaction_id

    @property
    def now(self) -> datetime:
        """In UTC, and the same on every replay."""
        return moment(self._run.now)

    @property
    def random(self) -> Random:
        """Draws the same on every replay. It is seeded by the instance's id and start, so it makes no secrets."""
        return self._run.random

    def uuid4(self) -> UUID:
        """A new id, and the same on every replay. Use it for idempotency keys, not for secrets."""
        return self._run.uuid4()

    @property
    def is_replaying(self) -> bool:
        """True while Dapr runs through what has happened already. Use it only to keep a log quiet."""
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

    @overload
    def call(
        self, activity: Callable[[Any, V], Waiting[T]], input: V, **options: Unpack[CallOptions]
    ) -> Waiting[T]: ...
    @overload
    def call(
        self, activity: Callable[[Any, V], T], input: V, **options: Unpack[CallOptions]
    ) -> Waiting[T]: ...
    @overload
    def call(self, activity: Callable[[Any], Waiting[T]], **options: Unpack[CallOptions]) -> Waiting[T]: ...
    @overload
    def call(self, activity: Callable[[Any], T], **options: Unpack[CallOptions]) -> Waiting[T]: ...
    @overload
    def call(self, activity: str, input: Any = None, **options: Unpack[CallOptions]) -> Waiting[Any]: ...
    def call(self, activity: tasks.Target, input: Any = None, **options: Unpack[CallOptions]) -> Waiting[Any]:
        """Runs an activity. If it fails, this raises Dapr's `TaskFailedError`."""
        return self._call("call", tasks.call(self._run, activity, input, **options))

    @overload
    def child(
        self, workflow: type | str, input: Any = None, **options: Unpack[ChildOptions]
    ) -> Waiting[Any]: ...
    @overload
    def child(
        self, workflow: Callable[[Any, V], WorkflowCode[T]], input: V, **options: Unpack[ChildOptions]
    ) -> Waiting[T]: ...
    @overload
    def child(
        self, workflow: Callable[[Any], WorkflowCode[T]], **options: Unpack[ChildOptions]
    ) -> Waiting[T]: ...
    def child(
        self, workflow: tasks.Target, input: Any = None, **options: Unpack[ChildOptions]
    ) -> Waiting[Any]:
        """Runs a child workflow. A cancel is passed on to it. If someone else ends it, this raises `Closed`."""
        return self._call("child", tasks.child(self._run, workflow, input, **options))

    @overload
    def start_child(
        self, workflow: type | str, input: Any = None, *, instance_id: str | None = None
    ) -> Waiting[Child[Any]]: ...
    @overload
    def start_child(
        self, workflow: Callable[[Any, V], WorkflowCode[T]], input: V, *, instance_id: str | None = None
    ) -> Waiting[Child[T]]: ...
    @overload
    def start_child(
        self, workflow: Callable[[Any], WorkflowCode[T]], *, instance_id: str | None = None
    ) -> Waiting[Child[T]]: ...
    def start_child(
        self, workflow: tasks.Target, input: Any = None, *, instance_id: str | None = None
    ) -> Waiting[Child[Any]]:
        """Starts a child, and goes on. If this workflow fails or is cancelled, it cancels the child."""
        return self._call("start_child", self._parts.children.start(workflow, input, instance_id))

    def send(self, instance_id: str, name: Channel[V] | str, data: V | None = None) -> Waiting[None]:
        """Delivers a message to another workflow of this app, once. If that has ended, this raises `Closed`."""
        name, data = outgoing(name, data, "flow.send")
        return self._call("send", tasks.send(self._run, instance_id, "message", name=name, data=data))

    def cancel(self, instance_id: str, reason: Any = None) -> Waiting[None]:
        """Asks another workflow of this app to stop and compensate. If that has ended, this raises `Closed`."""
        reason = payloads.stored(reason, "The reason of flow.cancel")
        return self._call("cancel", tasks.send(self._run, instance_id, "cancel", name="", data=reason))

    def sleep(self, when: timedelta | datetime) -> Waiting[None]:
        """Waits for that long, or until that time. The wait outlives the process."""
        return self._call("sleep", waiting.sleep(self._run, when))

    def until(self, condition: Callable[[], object], *, timeout: waiting.Timeout = None) -> Waiting[None]:
        """Waits for a condition on the workflow's own data."""
        return self._call("until", waiting.until(self._run, condition, timeout, "a condition"))

    @overload
    def var(self, name: str | None = None, *, type: type[T]) -> Var[T]: ...
    @overload
    def var(self, name: str | None = None, *, type: Any = Any) -> Var[Any]: ...
    def var(self, name: str | None = None, *, type: Any = Any) -> Var[Any]:
        """A value that someone outside supplies. Hand them its `id`."""
        return self._parts.variables.new(name, type)

    def lock(self, name: str = "") -> Lock:
        """For `async with`, where branches or states wait between reading shared data and writing it."""
        return self._parts.locks.setdefault(name, Lock(self._run, name))

    @overload
    def all_of(self, a: Waiting[A], b: Waiting[B], /) -> Waiting[tuple[A, B]]: ...
    @overload
    def all_of(self, a: Waiting[A], b: Waiting[B], c: Waiting[C], /) -> Waiting[tuple[A, B, C]]: ...
    @overload
    def all_of(
        self, a: Waiting[A], b: Waiting[B], c: Waiting[C], d: Waiting[T], /
    ) -> Waiting[tuple[A, B, C, T]]: ...
    @overload
    def all_of(self, *branches: Waiting[T]) -> Waiting[list[T]]: ...
    @overload
    def all_of(self, **named: Waiting[Any]) -> Waiting[dict[str, Any]]: ...
    def all_of(self, *branches: Any, **named: Any) -> Waiting[Any]:
        """The results as a list, or by name. The first failure cancels the rest, and waits for them."""
        members = waiting.branches_of(branches, named)

        def steps() -> Steps[Any]:
            results = yield from waiting.all_of(self._run, members)
            return dict(zip(named, results, strict=True)) if named else results

        return self._call("all_of", steps())

    @overload
    def any_of(self, a: Waiting[A], b: Waiting[B], /) -> Waiting[A | B]: ...
    @overload
    def any_of(self, a: Waiting[A], b: Waiting[B], c: Waiting[C], /) -> Waiting[A | B | C]: ...
    @overload
    def any_of(self, *branches: Waiting[T]) -> Waiting[T]: ...
    @overload
    def any_of(self, **named: Waiting[Any]) -> Waiting[dict[str, Any]]: ...
    def any_of(self, *branches: Any, **named: Any) -> Waiting[Any]:
        """The first result or failure, once the rest are cancelled. By name, it is `{winner: result}`."""
        members = waiting.branches_of(branches, named)

        def steps() -> Steps[Any]:
            position, result = yield from waiting.any_of(self._run, members)
            return {list(named)[position]: result} if named else result

        return self._call("any_of", steps())

    @overload
    def receive(self, name: Channel[T], *, timeout: waiting.Timeout = None) -> Waiting[Message[T]]: ...
    @overload
    def receive(
        self, name: str, *, type: type[T], timeout: waiting.Timeout = None
    ) -> Waiting[Message[T]]: ...
    @overload
    def receive(
        self, name: str, *, type: Any = Any, timeout: waiting.Timeout = None
    ) -> Waiting[Message[Any]]: ...
    def receive(
        self, name: Channel | str, *, type: Any = Any, timeout: waiting.Timeout = None
    ) -> Waiting[Message[Any]]:
        """Takes the oldest message of that name, with its data as `type`. After `timeout`: `TimeoutError`."""
        name, type = name_of(name), type_of(name, type)
        return self._call("receive", messages.receive(self._run, name, type=type, timeout=timeout))

    @overload
    def receive_all(
        self, name: Channel[T], *, limit: int | None = None, timeout: waiting.Timeout = None
    ) -> Waiting[list[Message[T]]]: ...
    @overload
    def receive_all(
        self, name: str, *, type: type[T], limit: int | None = None, timeout: waiting.Timeout = None
    ) -> Waiting[list[Message[T]]]: ...
    @overload
    def receive_all(
        self, name: str, *, type: Any = Any, limit: int | None = None, timeout: waiting.Timeout = None
    ) -> Waiting[list[Message[Any]]]: ...
    def receive_all(
        self,
        name: Channel | str,
        *,
        type: Any = Any,
        limit: int | None = None,
        timeout: waiting.Timeout = None,
    ) -> Waiting[list[Message[Any]]]:
        """Waits for one message, then takes all that wait, up to `limit`."""
        name, type = name_of(name), type_of(name, type)
        return self._call(
            "receive_all", messages.receive_all(self._run, name, type=type, limit=limit, timeout=timeout)
        )

    def follow(
        self, name: Channel[T] | str, latest: T, *, until: Callable[[T], object] | None = None
    ) -> AsyncIterator[T]:
        """For `async for`: the data of each message, in the type of the workflow's input, which `latest` is.

        It ends once `until` holds of the newest and no message waits. When the history is long it continues as new
        with the newest as the input, so the function starts again from its top, with `flow.continued` true.
        """
        if not self._parts.signature:
            raise TypeError("A machine continues as new by itself. Wait on Channel(name) in a state instead.")
        type = self._parts.signature.input_type
        return Follower(self._run, name_of(name), latest, type=type_of(name, type), until=until)

    def unread(self, name: Channel | str) -> int:
        """How many messages of that name wait."""
        return len(self._run.inbox.queue(name_of(name)))

    def post(self, name: Channel[V] | str, data: V | None = None) -> None:
        """Sends a message to this instance itself."""
        name, data = outgoing(name, data, "flow.post")
        queue = self._run.inbox.queue(name)
        queue.add(envelope(self._run.new_id(), "message", name, data))
        self._parts.posted.append(queue)

    def close(self, name: Channel | str) -> Waiting[bool]:
        """True if no message of that name is unread or was reported as delivered. Otherwise, read on."""
        return self._call("close", messages.close(self._run, name_of(name)))

    @property
    def continued(self) -> bool:
        """Whether this run's input came from `continue_as_new`."""
        return self._run.number > 0

    @property
    def history_is_long(self) -> bool:
        """Whether it is time for `continue_as_new`."""
        return self._run.history.is_long

    def continue_as_new(self, input: Any = None) -> NoReturn:
        """Starts the function again with an empty history. Messages, compensations and channels are kept."""
        if not self._parts.signature:
            raise TypeError("A machine continues as new by itself. Return goto(...) instead.")
        self._parts.signature.check_input(input, legacy=self._run.is_legacy)
        raise ContinueAsNew(payloads.stored(input, "The input of continue_as_new"))

    @overload
    def add_compensation(
        self,
        target: Callable[[Any, V], object],
        payload: V,
        *,
        retry: RetryPolicy | None = None,
        timeout: timedelta | None = None,
    ) -> None: ...
    @overload
    def add_compensation(
        self,
        target: Callable[[Any], object],
        *,
        retry: RetryPolicy | None = None,
        timeout: timedelta | None = None,
    ) -> None: ...
    @overload
    def add_compensation(
        self,
        target: Topic | type | str,
        payload: Any = None,
        *,
        retry: RetryPolicy | None = None,
        timeout: timedelta | None = None,
    ) -> None: ...
    def add_compensation(
        self,
        target: tasks.Target | Topic,
        payload: Any = None,
        *,
        retry: RetryPolicy | None = None,
        timeout: timedelta | None = None,
    ) -> None:
        """Registers an activity, workflow or topic to get `payload` after a failure, timeout or cancel."""
        self._parts.compensations.add(target, payload, retry=retry, timeout=timeout)

    @property
    def compensations(self) -> tuple[Compensation, ...]:
        """A copy, oldest first."""
        return self._parts.compensations.view()

    def clear_compensations(self) -> None:
        """Forgets them, as when the point of no return is passed."""
        self._parts.compensations.entries = []

    def compensate(self, order: CompensationOrder = "reverse") -> Waiting[None]:
        """Runs the compensations now and forgets them. Neither a cancel nor the timeout interrupts it."""
        return self._call("compensate", self._parts.compensations.run(order))

    def put(
        self,
        topic: Topic,
        payload: Any = None,
        *,
        headers: dict[str, Any] | None = None,
        transaction_id: str | None = None,
    ) -> Waiting[None]:
        """Publishes an action, by default in this workflow's transaction."""
        action = Action(transaction_id or self.transaction_id, payload, headers or {}, topic.name)
        message = publication(self._run, topic, action)
        return self._call("put", tasks.call(self._run, tasks.PUBLISH, message, retry=tasks.DEFAULT_RETRY))

    @overload
    def channel(
        self,
        topic: Topic,
        where: Callable[[Action[T]], object] | None = None,
        *,
        type: type[T],
        **options: Unpack[ChannelOptions],
    ) -> Waiting[ActionChannel[T]]: ...
    @overload
    def channel(
        self,
        topic: Topic,
        where: Predicate | None = None,
        *,
        type: UnionType = ...,
        **options: Unpack[ChannelOptions],
    ) -> Waiting[ActionChannel]: ...
    def channel(
        self,
        topic: Topic,
        where: Predicate | None = None,
        *,
        type: Any = Any,
        visibility: Visibility = LOCAL,
        limit: int | None = None,
        name: str | None = None,
        deserializer: Deserializer | None = None,
    ) -> Waiting[ActionChannel]:
        """Buffers a topic's actions, with payloads as `type`. Opening a name again gives the same buffer."""
        if where and self._parts.start_state:
            raise TypeError("A machine cannot save `where`, which is code. Filter in the state that reads.")
        opening = self._parts.channels.open(
            topic,
            where=where,
            visibility=visibility,
            limit=limit,
            name=name or topic.name,
            type=type,
            deserializer=deserializer,
        )
        return self._call("channel", opening)

    def start_state(self, state: Callable[..., Any] | str, input: Any = None) -> None:
        """In a machine, starts one more state beside those that run. This is how an RPC starts one."""
        if not self._parts.start_state:
            raise TypeError("Only a Machine has states. In a function, use flow.all_of() or flow.child().")
        self._parts.start_state(state, input)

    def _call(self, method: str, steps: Steps[T]) -> Waiting[T]:
        return Call(self._run, f"flow.{method}", steps)
