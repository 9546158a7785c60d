"""All that workflow code takes from the private part of Dapr's SDK, whose version is pinned for it."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from dapr.ext.workflow import DaprWorkflowContext

Rewrap = Callable[[str, Any], Any]


def redirect_events(
    context: DaprWorkflowContext, *, to: str, rewrap: Rewrap, when: Callable[[], bool]
) -> None:
    """Makes an event of any other name arrive as the event `to`, with the body `rewrap(name, data)`.

    The public way is a waiter for each name. Each would cost a timer in every run, and could not be withdrawn.
    Across a continue-as-new the SDK would also lose the order between names, and turn 0 and "" into None.
    """
    inner = vars(context)["_DaprWorkflowContext__obj"]

    def arrive(name: str, data: Any) -> None:
        body = rewrap(name, data)
        if waiters := inner._pending_events.pop(to, None):
            waiters[0].complete(body)
        else:
            inner._received_events.setdefault(to, []).append(body)

    inner._pending_events = _Waiters(lambda name: name != to and when(), arrive)


class _Waiters(dict[str, Any]):
    """The SDK looks up each event's waiters here, and drops the entry once it has used the last."""

    def __init__(self, is_wanted: Callable[[str], bool], arrive: Callable[[str, Any], None]) -> None:
        self._is_wanted = is_wanted
        self._arrive = arrive

    def get(self, name: str, default: Any = None) -> Any:
        if self._is_wanted(name):
            self[name] = [SimpleNamespace(complete=partial(self._arrive, name))]
        return super().get(name, default)
