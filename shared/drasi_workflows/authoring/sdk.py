"""All that the kit takes from the private part of Dapr's SDK, whose version is pinned for it."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from dapr.ext.workflow import DaprWorkflowContext
from dapr.ext.workflow._durabletask.internal.shared import AUTO_SERIALIZED, is_async_callable

Rewrap = Callable[[str, Any], Any]

AS_NAMESPACE: str = AUTO_SERIALIZED
"""The key that makes the SDK read a JSON object as a `SimpleNamespace`."""
is_async: Callable[[Any], bool] = is_async_callable


def _inner(context: DaprWorkflowContext) -> Any:
    return vars(context)["_DaprWorkflowContext__obj"]


def last_task_number(context: DaprWorkflowContext) -> int:
    return int(_inner(context)._sequence_number)


def number_tasks_after(context: DaprWorkflowContext, number: int) -> None:
    """Dapr gives an activity's result to whatever has its number, even after a continue-as-new."""
    _inner(context)._sequence_number = number


def redirect_events(context: DaprWorkflowContext, *, to: str, rewrap: Rewrap) -> None:
    """Makes an event of any other name arrive as the event `to`, with the body `rewrap(name, data)`.

    The public way is a waiter for each name. Each would cost a timer in every run, and could not be withdrawn.
    Across a continue-as-new the SDK would also lose the order between names, and turn 0 and "" into None.
    """
    inner = _inner(context)

    def arrive(name: str, data: Any) -> None:
        body = rewrap(name, data)
        if waiters := inner._pending_events.pop(to, None):
            waiters[0].complete(body)
        else:
            inner._received_events.setdefault(to, []).append(body)

    inner._pending_events = _Waiters(to, arrive)


class _Waiters(dict[str, Any]):
    """The SDK looks up each event's waiters here, and drops the entry once it has used the last."""

    def __init__(self, inbox: str, arrive: Callable[[str, Any], None]) -> None:
        self._inbox = inbox
        self._arrive = arrive

    def get(self, name: str, default: Any = None) -> Any:
        if name != self._inbox:
            self[name] = [SimpleNamespace(complete=partial(self._arrive, name))]
        return super().get(name, default)
