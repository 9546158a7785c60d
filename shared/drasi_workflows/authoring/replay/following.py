"""The usual life of a row's workflow: take each change, continue as new when due, and close at the end."""

from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.errors import ContinueAsNew
from drasi_workflows.authoring.replay import messages
from drasi_workflows.authoring.replay.awaiting import Call, Waiting
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps

T = TypeVar("T")


class Follower(AsyncIterator[T]):
    def __init__(
        self, run: Run, name: str, latest: T, *, type: Any, until: Callable[[T], object] | None
    ) -> None:
        self._run = run
        self._name = name
        self._latest = latest
        self._type = type
        self._until = until
        self._has_read = False
        self._unawaited = run.scheduler.current.unawaited
        self._unawaited[self] = "flow.follow() did nothing. Write `async for row in flow.follow(...)`."

    def __anext__(self) -> Waiting[T]:
        self._unawaited.pop(self, None)
        return Call(self._run, "flow.follow", self._next())

    def _next(self) -> Steps[T]:
        run = self._run
        if self._until and self._until(self._latest) and (yield from messages.close(run, self._name)):
            raise StopAsyncIteration
        # A run that read nothing would never get further, if the code above the loop makes its history long.
        if run.history.is_long and self._has_read:
            raise ContinueAsNew(payloads.stored(self._latest, f"The latest {self._name!r}"))
        self._latest = (yield from messages.receive(run, self._name, type=self._type, timeout=None)).data
        self._has_read = True
        return self._latest
