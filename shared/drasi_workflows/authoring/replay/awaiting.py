"""`async def` and `await`, on top of the generators that the scheduler runs."""

from collections.abc import Coroutine, Generator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from drasi_workflows.authoring.errors import Cancelled, ContinueAsNew
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps, Wait

T = TypeVar("T")

# Exactly `Coroutine`, since for no other awaitable does `mypy --strict` report a missing `await`.
Waiting = Coroutine[Any, Any, T]
WorkflowCode = Coroutine[Any, Any, T] | Generator[Any, Any, T]
"""What a workflow function returns whose result is a T."""


class Call(Coroutine[Wait, None, T]):
    """What every waiting method returns. Nothing happens until `await` or `yield from` runs its steps."""

    __slots__ = ("_is_claimed", "_name", "_steps", "_unawaited")

    def __init__(self, run: Run, name: str, steps: Steps[T]) -> None:
        self._name = name
        self._steps = steps
        self._is_claimed = False
        self._unawaited = run.scheduler.current.unawaited
        self._unawaited[self] = not_awaited(name)

    def __await__(self) -> Generator[Any, Any, T]:
        if self._is_claimed:
            raise TypeError(f"One {self._name}() was awaited twice. Keep its result, or call it again.")
        self._is_claimed = True
        self._unawaited.pop(self, None)
        return self._run()

    __iter__ = __await__

    def _run(self) -> Steps[T]:
        try:
            return (yield from self._steps)
        except StopAsyncIteration:
            raise
        except (Exception, Cancelled):
            # The error may skip the lines that would have awaited the others.
            self._unawaited.clear()
            raise

    def __bool__(self) -> NoReturn:
        raise TypeError(not_awaited(self._name))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(not_awaited(self._name))

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(not_awaited(self._name))

    def send(self, value: None) -> Wait:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Wait:
        return self._steps.throw(*error)

    def close(self) -> None:
        """Says that it will not be awaited."""
        self._unawaited.pop(self, None)
        self._steps.close()


def not_awaited(name: str) -> str:
    return f"{name}() was called but not awaited, so it did nothing. Write `await {name}(...)`."


@contextmanager
def every_call_awaited(run: Run) -> Iterator[None]:
    """Around a workflow, a state or an RPC."""
    branch = run.scheduler.current
    outer, made = branch.unawaited, dict[object, str]()
    branch.unawaited = made

    def check() -> None:
        if made and not run.is_legacy:
            raise TypeError(next(iter(made.values())))

    try:
        yield
    except ContinueAsNew:
        check()
        raise
    else:
        check()
    finally:
        branch.unawaited = outer


def steps_of(result: Any) -> Steps[Any]:
    """Lets a user's function be `async`, a generator or a plain function."""
    if isinstance(result, Coroutine):
        result = result.__await__()
    elif not isinstance(result, Generator):
        return result
    return (yield from result)
