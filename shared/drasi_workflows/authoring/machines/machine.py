"""How a state machine is declared: its fields, states and RPCs."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from dapr.ext.workflow import RetryPolicy
from pydantic import BaseModel, ConfigDict

from drasi_workflows.authoring.channel import Condition
from drasi_workflows.authoring.replay.awaiting import steps_of
from drasi_workflows.authoring.replay.foreign import ForeignWait
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.authoring.signatures import signature_of

F = TypeVar("F", bound=Callable[..., Any])
_STATE = "_drasi_state"
_RPC = "_drasi_rpc"


class Machine(BaseModel):
    """The base of a state machine. Its fields are its persistence; `state` and `rpc` mark its methods."""

    model_config = ConfigDict(
        validate_assignment=True,
        hide_input_in_errors=True,
        ser_json_inf_nan="constants",
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


@dataclass(frozen=True, slots=True)
class State:
    execute: Callable[..., Any]
    start: bool
    wait_until: Condition | Callable[..., Any] | None
    retry: RetryPolicy | None
    recover_to: str | None
    proceed_if_wait_fails: bool


@overload
def state(method: F, /) -> F: ...
@overload
def state(
    *,
    start: bool = False,
    wait_until: Condition | Callable[..., Any] | None = None,
    retry: RetryPolicy | None = None,
    recover_to: Callable[..., Any] | str | None = None,
    proceed_if_wait_fails: bool = False,
) -> Callable[[F], F]: ...
def state(
    method: F | None = None,
    /,
    *,
    start: bool = False,
    wait_until: Condition | Callable[..., Any] | None = None,
    retry: RetryPolicy | None = None,
    recover_to: Callable[..., Any] | str | None = None,
    proceed_if_wait_fails: bool = False,
) -> F | Callable[[F], F]:
    """Marks `method(self, flow, input, results)`, which returns a decision. It may take fewer arguments.

    `wait_until` is a condition, or a method `(self, flow, input)` that returns one.
    """
    if not (wait_until is None or isinstance(wait_until, Condition) or callable(wait_until)):
        raise TypeError("wait_until must be a Timer, Channel, AnyOf or AllOf, or a method that returns one.")

    def mark(method: F) -> F:
        recovery = member_name(recover_to) if recover_to else None
        setattr(method, _STATE, State(method, start, wait_until, retry, recovery, proceed_if_wait_fails))
        return method

    return mark(method) if method else mark


class _Rpc:
    """Remembers the class that it is read from, so that a client can run it on a finished machine."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, instance: Machine | None, owner: type[Machine]) -> Any:
        if instance is not None:
            return self.method.__get__(instance)
        unbound = functools.wraps(self.method)(functools.partial(self.method))
        setattr(unbound, _RPC, owner)
        return unbound


Machine.model_config["ignored_types"] = (_Rpc,)


def rpc(method: F) -> F:
    """Marks `method(self, flow, input)`.

    A plain one runs at once and alone; if it raises, it leaves no trace. An `async` one runs as a state does.
    """
    return _Rpc(method)  # type: ignore[return-value]


def owner_of(rpc: object) -> type[Machine] | None:
    return getattr(rpc, _RPC, None)


def method_of(rpc: object) -> object:
    """`Machine.some_rpc` is a new object each time, and this is not."""
    return getattr(rpc, "__wrapped__", rpc) if owner_of(rpc) else rpc


def member_name(member: Callable[..., Any] | str) -> str:
    if not isinstance(name := getattr(member, "__name__", member), str):
        raise TypeError("Give the method itself, without calling it, or its name.")
    return name


class Definition:
    """A machine's class, checked."""

    def __init__(self, machine: type[Machine]) -> None:
        if not (isinstance(machine, type) and issubclass(machine, Machine)):
            raise TypeError("@workflows.machine goes on a subclass of Machine.")
        self.machine = machine
        members = {name: value for base in reversed(machine.__mro__) for name, value in vars(base).items()}
        functions = {name: value for name, value in members.items() if inspect.isfunction(value)}
        self.states: dict[str, State] = {
            name: getattr(value, _STATE) for name, value in functions.items() if hasattr(value, _STATE)
        }
        self.rpcs = {name: value.method for name, value in members.items() if isinstance(value, _Rpc)}
        starts = [name for name, each in self.states.items() if each.start]
        if len(starts) > 1:
            raise TypeError(f"{machine.__name__} has several start states. Keep one, and goto() the others.")
        self.start = starts[0] if starts else None
        required = [name for name, field in machine.model_fields.items() if field.is_required()]
        if required and self.start:
            raise TypeError(
                f"{machine.__name__} starts with no data. Give a default to: {', '.join(required)}."
            )
        for each in self.states.values():
            if each.recover_to:
                self.state(each.recover_to)

    def methods(self) -> list[Callable[..., Any]]:
        """All that the kit calls."""
        waits = [each.wait_until for each in self.states.values() if callable(each.wait_until)]
        return [*(each.execute for each in self.states.values()), *waits, *self.rpcs.values()]

    def check_input(self, state: str, input: Any, *, legacy: bool = False) -> None:
        signature_of(self.state(state).execute, "state", f"{self.machine.__name__}.{state}").check_input(
            input, legacy=legacy
        )

    def state(self, name: str) -> State:
        if name not in self.states:
            raise LookupError(self._unknown("state", name, list(self.states)))
        return self.states[name]

    def rpc_waits(self, name: str) -> bool:
        method = self.rpcs.get(name)
        return inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method)

    def run_rpc(self, name: str, leading: tuple[Machine, Any], input: Any, *, legacy: bool = False) -> Any:
        """For an RPC that does not wait, or that has no flow to wait with."""
        try:
            waited_on = next(self.rpc_steps(name, leading, input, legacy=legacy))
        except StopIteration as stop:
            return stop.value
        raise ForeignWait(waited_on)

    def rpc_steps(
        self, name: str, leading: tuple[Machine, Any], input: Any, *, legacy: bool = False
    ) -> Steps[Any]:
        if name not in self.rpcs:
            raise LookupError(self._unknown("rpc", name, list(self.rpcs)))
        signature = signature_of(self.rpcs[name], "RPC", name)
        result = self.rpcs[name](*signature.arguments(leading, input, legacy=legacy))
        if self.rpc_waits(name):
            result = yield from steps_of(result)
        signature.result(result, legacy=legacy)
        return result

    def _unknown(self, kind: str, name: str, known: list[str]) -> str:
        return (
            f"{self.machine.__name__} has no {kind} {name!r}. Mark the method with @{kind}, "
            f"or use one of: {', '.join(known) or '(it has none)'}."
        )
