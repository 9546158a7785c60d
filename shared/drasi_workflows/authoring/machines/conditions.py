"""What a state waits for: timers, channels and their combinations."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar, overload

from drasi_workflows.authoring.channel import Armed, Channel, Condition, ToDeadline, name_of, type_of
from drasi_workflows.authoring.replay.inbox import Inbox, Message, with_type

T = TypeVar("T")


class Timer(Condition):
    """`Timer(hours=24)`, or `Timer(when)` with a timedelta or a datetime. An `id` names it."""

    def __init__(self, when: timedelta | datetime | None = None, /, *, id: str | None = None, **units: float):
        if (when is None) == (not units):
            raise TypeError("Give a Timer one length, as in Timer(hours=24) or Timer(timedelta(hours=24)).")
        self._when = timedelta(**units) if when is None else when
        self._id = id

    def _arm(self, deadline: ToDeadline) -> Armed:
        return {"timer": self._id, "at": deadline(self._when)}


class _Combination(Condition):
    key: str

    def __init__(self, *parts: Condition) -> None:
        if not parts or not all(isinstance(part, Condition) for part in parts):
            raise TypeError(f"{type(self).__name__} takes one or more of Timer, Channel, AnyOf and AllOf.")
        self._parts = parts

    def _arm(self, deadline: ToDeadline) -> Armed:
        return {self.key: [part._arm(deadline) for part in self._parts]}


class AnyOf(_Combination):
    """Only the part that wins takes messages, and a message beats a timer."""

    key = "any"


class AllOf(_Combination):
    """A channel named twice needs two messages. None is taken until all parts hold."""

    key = "all"


@dataclass(frozen=True, slots=True)
class Results:
    """What ended a state's wait."""

    messages: list[Message[Any]] = field(default_factory=list)
    timers: list[tuple[str | None, bool]] = field(default_factory=list)
    """Each timer's id, and whether it fired."""
    wait_failed: bool = False

    @overload
    def received(self, channel: Channel[T]) -> list[Message[T]]: ...
    @overload
    def received(self, channel: str, *, type: type[T]) -> list[Message[T]]: ...
    @overload
    def received(self, channel: str, *, type: Any = Any) -> list[Message[Any]]: ...
    def received(self, channel: Channel | str, *, type: Any = Any) -> list[Message[Any]]:
        """The messages taken from that channel. The list is empty, and so false, if there are none."""
        name, type = name_of(channel), type_of(channel, type)
        return [with_type(message, type) for message in self.messages if message.name == name]

    def fired(self, timer: str | int = 0) -> bool:
        """By id or by position among the timers. A skipped timer has fired."""
        return self.timers[timer_position([id for id, _ in self.timers], timer)][1]


def timer_position(ids: list[str | None], timer: str | int) -> int:
    if isinstance(timer, str) and timer in ids:
        return ids.index(timer)
    if isinstance(timer, int) and 0 <= timer < len(ids):
        return timer
    raise LookupError(f"There is no timer {timer!r}. Use a position below {len(ids)}, or a Timer's id.")


def leaves(armed: Armed, kind: str) -> list[Armed]:
    parts = armed.get("any") or armed.get("all") or ()
    return [armed] if kind in armed else [leaf for part in parts for leaf in leaves(part, kind)]


def match(armed: Armed, inbox: Inbox, has_passed: Callable[[int], bool]) -> tuple[str, ...] | None:
    """The channels to take one message each from, or None if the condition does not hold."""
    found = None
    for found in _ways([armed], (), inbox, has_passed):
        if found:
            break
    return found


def _ways(
    needed: list[Armed], taken: tuple[str, ...], inbox: Inbox, has_passed: Callable[[int], bool]
) -> Iterator[tuple[str, ...]]:
    needed, counts = needed[::-1], Counter(taken)
    while needed:
        part = needed.pop()
        if "any" in part:
            rest = needed[::-1]
            if all(next(_ways([each], taken, inbox, has_passed), None) is not None for each in rest):
                for option in part["any"]:
                    yield from _ways([option, *rest], taken, inbox, has_passed)
            return
        if "all" in part:
            needed += part["all"][::-1]
        elif "channel" in part:
            name = part["channel"]
            counts[name] += 1
            if counts[name] > len(inbox.queue(name)):
                return
            taken += (name,)
        elif not has_passed(part["at"]):
            return
    yield taken
