"""Starts workflows and talks to them from outside."""

import asyncio
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack, get_args, overload

from dapr.ext.workflow import DaprWorkflowClient

from drasi_workflows.authoring import payloads, snapshot
from drasi_workflows.authoring.channel import Channel, outgoing
from drasi_workflows.authoring.client import delivery, history, remote_calls, starting
from drasi_workflows.authoring.client.connection import Connection, Deadline, PatientEngine
from drasi_workflows.authoring.client.description import Description, outcome_of
from drasi_workflows.authoring.client.history import HistoryEntry
from drasi_workflows.authoring.errors import Closed, Outcome
from drasi_workflows.authoring.machines.machine import Definition, Machine, member_name, method_of
from drasi_workflows.authoring.replay import replies, tasks, variables
from drasi_workflows.authoring.replay.awaiting import Waiting, WorkflowCode
from drasi_workflows.authoring.replay.inbox import REMEMBERED_IDS
from drasi_workflows.authoring.replay.run import MICROSECOND
from drasi_workflows.authoring.signatures import signature_of, typed
from drasi_workflows.envelope import Envelope, Kind, envelope
from drasi_workflows.errors import Unavailable

M = TypeVar("M", bound=Machine)
V = TypeVar("V")
R = TypeVar("R")
_LONGEST_DELAY = timedelta(days=36_525)


class InstanceId(str, Generic[R]):
    """What `client.start` returns: the id as text, which also tells `client.result` the type of the result."""

    run_id: str | None = None
    """What the workflow sees as `flow.run_id`. None if it is not the kit's, or Dapr has not begun it in seconds."""
    _result_type: Any = Any


class StartOptions(TypedDict, total=False):
    """The keywords of `client.start`."""

    instance_id: str | None
    reuse: starting.Reuse
    exist_ok: bool
    request_id: str | None
    transaction_id: str | None
    delay: timedelta | None


class Client:
    """Blocking, and safe to share between threads. Each call gives up after `timeout_seconds`."""

    def __init__(
        self, dapr: DaprWorkflowClient | Connection | None = None, *, timeout_seconds: float = 30
    ) -> None:
        self.connection = dapr if isinstance(dapr, Connection) else Connection(dapr or DaprWorkflowClient())
        self.timeout_seconds = timeout_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection, also if it was passed in."""
        self.connection.close()

    @overload
    def start(
        self, workflow: type[Machine] | str, input: Any = None, **options: Unpack[StartOptions]
    ) -> InstanceId[Any]: ...
    @overload
    def start(
        self, workflow: Callable[[Any, V], WorkflowCode[R]], input: V, **options: Unpack[StartOptions]
    ) -> InstanceId[R]: ...
    @overload
    def start(
        self, workflow: Callable[[Any], WorkflowCode[R]], **options: Unpack[StartOptions]
    ) -> InstanceId[R]: ...
    def start(
        self, workflow: tasks.Target, input: Any = None, **options: Unpack[StartOptions]
    ) -> InstanceId[Any]:
        """Returns the instance id. If `reuse` forbids the start, this raises `Rejected` unless `exist_ok`.

        A repeat with the same `request_id` starts nothing and succeeds. The workflow's code begins after `delay`.
        """
        if unknown := options.keys() - StartOptions.__optional_keys__:
            raise TypeError(f"client.start has no option {min(unknown)!r}.")
        started = self._start(workflow, input, **options)
        started.run_id = self.connection.run(starting.run_id(self._engine(), str(started)))
        return started

    def _start(
        self,
        workflow: tasks.Target,
        input: Any = None,
        *,
        instance_id: str | None = None,
        reuse: starting.Reuse = "never",
        exist_ok: bool = False,
        request_id: str | None = None,
        transaction_id: str | None = None,
        delay: timedelta | None = None,
    ) -> InstanceId[Any]:
        """Without the read that learns the run id."""
        if not (delay is None or (isinstance(delay, timedelta) and timedelta(0) <= delay <= _LONGEST_DELAY)):
            raise ValueError("client.start: delay must be a timedelta from zero to 100 years.")
        name = tasks.name_of(workflow)
        signature = signature_of(workflow, "workflow", name)
        if isinstance(workflow, type) and (machine := Definition(workflow)).start:
            machine.check_input(machine.start, input)
        else:
            signature.check_input(input)
        input = payloads.stored(input, "The input")
        if request_id or transaction_id or delay or (isinstance(input, dict) and snapshot.MARK in input):
            input = snapshot.pack(value=input, request=request_id, transaction=transaction_id)
            input |= {"delay": delay // MICROSECOND} if delay else {}
        id = uuid.uuid4().hex if instance_id is None else instance_id
        self.connection.run(
            starting.start(
                self._engine(),
                name,
                id,
                input=input,
                reuse=reuse,
                exist_ok=exist_ok,
                request_id=request_id,
            )
        )
        started: InstanceId[Any] = InstanceId(id)
        started._result_type = signature.result_type
        return started

    def send(
        self, instance_id: str, name: Channel[V] | str, data: V | None = None, *, id: str | None = None
    ) -> None:
        """Waits while the instance is full. A repeat with the same `id` is dropped."""
        self._send(instance_id, [_envelope("message", *outgoing(name, data, "client.send"), id)])

    def send_all(
        self, instance_id: str, name: Channel[V] | str, items: Iterable[V], *, id: str | None = None
    ) -> None:
        """One message for each item, in order, many to a raise. Their ids are `id` and a position."""
        prefix, items = id or uuid.uuid4().hex, list(items)
        if id and len(items) > REMEMBERED_IDS:
            raise ValueError(
                f"A workflow remembers {REMEMBERED_IDS} ids. Send at most that many under one id."
            )
        checked = [outgoing(name, item, "client.send_all") for item in items]
        self._send(
            instance_id, [_envelope("message", *each, f"{prefix}-{n}") for n, each in enumerate(checked)]
        )

    def resolve(self, var_id: str, value: Any = None, *, id: str | None = None) -> None:
        """The workflow's `get` gives the value."""
        instance_id, name = variables.split_id(var_id)
        self._send(instance_id, [_envelope("reply", name, value, id)])

    def reject(self, var_id: str, reason: str, *, id: str | None = None) -> None:
        """The workflow's `get` raises `Rejected(reason)`."""
        instance_id, name = variables.split_id(var_id)
        self._send(instance_id, [_envelope("reply", name, None, id) | {"error": str(reason)}])

    def cancel(self, instance_id: str, reason: Any = None) -> None:
        """Asks the workflow to stop and compensate. It does not wait for that; `result` does."""
        self._send(instance_id, [_envelope("cancel", "", reason, None)])

    def terminate(self, instance_id: str) -> None:
        """Ends the instance at once. No code runs, so nothing is compensated."""
        self.connection.run(self._engine().terminate(instance_id, None))

    @overload
    def call(
        self,
        instance_id: str,
        rpc: Callable[[Any, Any, V], Waiting[R]],
        input: V,
        *,
        request_id: str | None = None,
    ) -> R: ...
    @overload
    def call(
        self,
        instance_id: str,
        rpc: Callable[[Any, Any], Waiting[R]] | Callable[[Any], Waiting[R]],
        *,
        request_id: str | None = None,
    ) -> R: ...
    @overload
    def call(
        self, instance_id: str, rpc: Callable[[Any, Any, V], R], input: V, *, request_id: str | None = None
    ) -> R: ...
    @overload
    def call(
        self,
        instance_id: str,
        rpc: Callable[[Any, Any], R] | Callable[[Any], R],
        *,
        request_id: str | None = None,
    ) -> R: ...
    @overload
    def call(
        self, instance_id: str, rpc: str, input: Any = None, *, request_id: str | None = None
    ) -> Any: ...
    def call(
        self,
        instance_id: str,
        rpc: Callable[..., Any] | str,
        input: Any = None,
        *,
        request_id: str | None = None,
    ) -> Any:
        """Runs an RPC of a machine, once for each `request_id`. If it raises, this raises `Rejected`."""
        request = _envelope("rpc", member_name(rpc), input, request_id)
        reply = self.connection.run(remote_calls.call(self._engine(), instance_id, request, rpc=rpc))
        return signature_of(method_of(rpc), "RPC", request["name"]).result(reply)

    def data(self, instance_id: str, machine: type[M]) -> M:
        """The fields of a machine, running or finished."""
        return machine.model_validate_json(json.dumps(self.call(instance_id, replies.READ_DATA)))

    def skip_timer(self, instance_id: str, state: Callable[..., Any] | str, timer: str | int = 0) -> None:
        """Fires a timer now. `state` is a state or an execution id; `timer` is an id or a position."""
        self.call(instance_id, replies.SKIP_TIMER, {"state": member_name(state), "timer": timer})

    def describe(self, instance_id: str) -> Description:
        """How the instance stands now. It does not wait."""
        return self.connection.run(self._engine().describe(instance_id))

    def list(
        self, workflow: tasks.Target | None = None, *, outcome: Outcome | None = None
    ) -> Iterator[Description]:
        """The app's instances, in no order, or those of one workflow or outcome. It reads each as it goes."""
        if outcome not in (None, *get_args(Outcome)):
            raise ValueError(
                f"client.list: {outcome!r} is not an outcome. Use one of {', '.join(get_args(Outcome))}."
            )
        name = None if workflow is None else tasks.name_of(workflow)
        ids = (
            id
            for id in self._instance_ids()
            if not name or name == self.connection.run(self._engine().workflow_name(id))
        )
        return (
            each
            for each in map(self.describe, ids)
            if each.outcome != "missing" and outcome in (None, each.outcome)
        )

    def history(self, instance_id: str) -> Sequence[HistoryEntry]:
        """What has happened since the start or the last continue-as-new, oldest first. A missing instance has none."""
        return [*history.entries(self.connection.run(self._engine().history(instance_id)))]

    @overload
    def result(self, instance_id: str, *, type: type[R], timeout_seconds: float | None = None) -> R: ...
    @overload
    def result(self, instance_id: InstanceId[R], *, timeout_seconds: float | None = None) -> R: ...
    @overload
    def result(self, instance_id: str, *, type: Any = Any, timeout_seconds: float | None = None) -> Any: ...
    def result(self, instance_id: str, *, type: Any = Any, timeout_seconds: float | None = None) -> Any:
        """Waits for the result. For any other end this raises `Closed`, whose `outcome` says which."""
        seconds = self.timeout_seconds if timeout_seconds is None else timeout_seconds
        found = self.connection.run(self._await_end(instance_id, seconds))
        if found.outcome != "completed":
            raise Closed(instance_id, found.outcome, found.error or "It has no result.")
        if type is Any and isinstance(instance_id, InstanceId):
            type = instance_id._result_type
        return typed(found.result, type, f"The result of {instance_id!r}")

    def _engine(self) -> PatientEngine:
        return self.connection.within(self.timeout_seconds)

    def _instance_ids(self) -> Iterator[str]:
        """A store may give an id on more than one page."""
        seen, token = set[str](), None
        while True:
            page, token = self.connection.run(self._engine().instance_ids(token))
            yield from sorted(set(page) - seen)
            seen.update(page)
            if not token:
                return

    async def _await_end(self, instance_id: str, seconds: float) -> Description:
        deadline = Deadline(seconds, self.connection.clock)
        pauses = deadline.pauses(0.0001)
        while (found := await self._engine().describe(instance_id)).is_running:
            if not deadline.left:
                raise TimeoutError(f"Instance {instance_id!r} was still running after {seconds:g} s.")
            await asyncio.sleep(next(pauses, 0))
            await self.connection.await_end(instance_id, deadline.left)
        return found

    def _send(self, instance_id: str, envelopes: Sequence[Envelope]) -> None:
        sent = 0
        for batch in delivery.batches(envelopes):
            try:
                unread, status = self.connection.run(delivery.deliver(self._engine(), instance_id, batch))
            except Unavailable as error:
                progress = f" The first {sent} of {len(envelopes)} messages were delivered." if sent else ""
                raise type(error)(f"{error}{progress}") from error.__cause__
            sent += len(batch)
            if unread:
                unsent = [*(each for each in batch if each["id"] in unread), *envelopes[sent:]]
                detail = (
                    f"It will never see {len(unsent)} of the things sent. Start an instance, or drop them."
                )
                raise Closed(instance_id, outcome_of(status), detail, [each["data"] for each in unsent])


def _envelope(kind: Kind, name: str, data: Any, id: str | None) -> Envelope:
    if not isinstance(name, str) or not isinstance(id, str | None):
        raise TypeError('A name and an id must be strings, as in client.send("order-1", "Paid", data).')
    # The sender's encoder refuses a subclass of `str`, such as `InstanceId`.
    id = str.__str__(id) if id else uuid.uuid4().hex
    return envelope(id, kind, name, payloads.stored(data, f"The data of the {kind} {name!r}"))
