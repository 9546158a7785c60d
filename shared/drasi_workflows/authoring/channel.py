"""A name for messages that also says their type, for those who send and those who receive."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Generic, overload

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.payloads import Data
from drasi_workflows.authoring.signatures import typed

# A condition as a snapshot holds it, with absolute deadlines.
Armed = dict[str, Any]
ToDeadline = Callable[[timedelta | datetime], int]


class Condition:
    """What a state can wait for: the base of `Timer`, `Channel`, `AnyOf` and `AllOf`."""

    def _arm(self, deadline: ToDeadline) -> Armed:
        raise NotImplementedError


class Channel(Condition, Generic[Data]):
    """Stands wherever the name of a message does, and gives its data `type`. As a condition, it is one message."""

    @overload
    def __init__(self, name: str, *, type: type[Data]) -> None: ...
    @overload
    def __init__(self, name: str, *, type: Any = Any) -> None: ...
    def __init__(self, name: str, *, type: Any = Any) -> None:
        if not isinstance(name, str):
            raise TypeError('A Channel takes the name of its messages, as in Channel("verify").')
        self.name = name
        self.type = type

    def _arm(self, deadline: ToDeadline) -> Armed:
        return {"channel": self.name}


def name_of(channel: Channel | str) -> str:
    return channel.name if isinstance(channel, Channel) else channel


def type_of(channel: Channel | str, asked: Any = Any) -> Any:
    """A type that the call itself asks for wins."""
    return channel.type if asked is Any and isinstance(channel, Channel) else asked


def outgoing(channel: Channel | str, data: Any, call: str) -> tuple[str, Any]:
    """The name and the stored data of a message, checked before it is sent."""
    if not isinstance(name := name_of(channel), str):
        raise TypeError(
            f"{call} takes the name of a message as a string or a Channel, not a {type(name).__name__}."
        )
    what = f"The data of the message {name!r} in {call}"
    data = payloads.stored(data, what)
    typed(data, type_of(channel), what)
    return name, data
