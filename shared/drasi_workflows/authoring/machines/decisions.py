"""What a state returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.channel import Channel, name_of
from drasi_workflows.authoring.machines.machine import member_name

StateName = Callable[..., Any] | str


@dataclass(frozen=True, slots=True)
class Decision:
    """Made by `goto`, `complete` and `complete_if_empty`, or by the methods here."""

    kind: Literal["goto", "complete", "force_complete", "complete_if_empty", "fail"]
    value: Any = None
    moves: tuple[tuple[str, Any], ...] | None = ()
    channel: str = ""

    @staticmethod
    def dead_end() -> "Decision":
        """Ends this line of states. The machine stays open for RPCs."""
        return Decision("goto")

    @staticmethod
    def force_complete(result: Any = None) -> "Decision":
        """Cancels the other states and completes."""
        return Decision("force_complete", payloads.stored(result, "The result"))

    @staticmethod
    def fail(reason: str) -> "Decision":
        """Cancels the other states, compensates and fails, with no retry and no recovery."""
        return Decision("fail", reason)


def goto(states: StateName | Sequence[StateName], input: Any = None) -> Decision:
    """Several states run in parallel. To give them different inputs, return a list of `goto`."""
    several: Any = states if isinstance(states, list | tuple) else [states]
    names = [member_name(each) for each in several]
    return Decision(
        "goto", moves=tuple((name, payloads.stored(input, f"The input of {name!r}")) for name in names)
    )


def complete(result: Any = None) -> Decision:
    """The machine completes once no other state is left. The last result but None is the workflow's."""
    return Decision("complete", payloads.stored(result, "The result"))


def complete_if_empty(
    channel: Channel | str, result: Any = None, *, otherwise: Decision | None = None
) -> Decision:
    """Completes at once unless a message waits or is on its way. Otherwise, by default, repeats the state."""
    if otherwise and otherwise.kind != "goto":
        raise TypeError("`otherwise` must be a goto(), to a state that reads the channel.")
    moves = otherwise.moves if otherwise else None
    return Decision("complete_if_empty", payloads.stored(result, "The result"), moves, name_of(channel))


def decision_from(returned: Any, state: str) -> Decision:
    if isinstance(returned, Decision):
        return returned
    if not (isinstance(returned, list | tuple) and all(isinstance(each, Decision) for each in returned)):
        raise TypeError(
            f"The state {state!r} returned a {type(returned).__name__}. "
            "Return goto(...), complete(...) or Decision.dead_end()."
        )
    if any(each.kind != "goto" for each in returned):
        raise TypeError(
            f"The state {state!r} mixed an ending with other decisions. A list holds only goto()."
        )
    return Decision("goto", moves=tuple(move for each in returned for move in each.moves))
