"""Waiting for time, for a condition, and for several branches."""

from collections.abc import Callable, Coroutine, Generator, Sequence
from datetime import datetime, timedelta
from typing import Any

from drasi_workflows.authoring.errors import Cancelled, for_log
from drasi_workflows.authoring.replay.awaiting import Call
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Branch, Code, Steps, Wait, never

Timeout = timedelta | datetime | None


def sleep(run: Run, when: timedelta | datetime) -> Steps[None]:
    yield Wait(never, run.deadline(when))


def until(run: Run, ready: Callable[[], object], timeout: Timeout, what: str) -> Steps[None]:
    run.scheduler.raise_if_cancelled()
    if not ready():
        yield Wait(ready, None if timeout is None else run.deadline(timeout))
        if timeout is not None and not ready():
            raise TimeoutError(f"The time ran out while waiting for {what}.")


def shielded(run: Run, steps: Steps[Any]) -> Steps[Any]:
    """Runs the steps to their end. A cancel that arrives meanwhile is thrown by the next waiting call."""
    branch = run.scheduler.spawn(steps, shielded=True)
    yield Wait(lambda: branch.done, cancellable=False)
    return branch.outcome()


def branches_of(positional: Sequence[object], named: dict[str, Any]) -> list[Code]:
    if positional and named:
        raise TypeError("Pass the branches either all by position or all by name.")
    return [_branch_of(member) for member in (*positional, *named.values())]


def _branch_of(member: object) -> Code:
    if not isinstance(member, Generator | Coroutine):
        raise TypeError(
            f"A branch cannot be a {type(member).__name__}. Pass each call as its own argument, without "
            "`await`, as in flow.all_of(flow.call(a), flow.call(b)) or flow.all_of(*calls)."
        )
    return member.__await__() if isinstance(member, Call) else member


def any_of(run: Run, rivals: Sequence[Code]) -> Steps[tuple[int, Any]]:
    """The position and result of the first to exit."""
    if not rivals:
        raise ValueError("any_of needs at least one branch, or it would wait for ever.")
    branches, decider = yield from _group(run, rivals, first_decides=True)
    winner = decider or branches[0]
    return branches.index(winner), winner.outcome()


def all_of(run: Run, parts: Sequence[Code]) -> Steps[list[Any]]:
    branches, decider = yield from _group(run, parts, first_decides=False)
    if decider:
        decider.outcome()
    return [branch.outcome() for branch in branches]


def _group(
    run: Run, members: Sequence[Code], *, first_decides: bool
) -> Steps[tuple[list[Branch], Branch | None]]:
    decider: Branch | None = None

    def on_exit(branch: Branch) -> None:
        nonlocal decider
        if branch.was_cancelled and isinstance(branch.error, Cancelled):
            return
        if not decider and (first_decides or branch.error):
            decider = branch
            for rival in branches:
                rival.cancel()
        elif branch.error:
            run.warn("a cancelled branch failed: %s", for_log(branch.error))

    parent = run.scheduler.current
    branches = [run.scheduler.spawn(member, on_exit) for member in members]
    if parent.unthrown:
        for branch in branches:
            branch.cancel(parent.unthrown.reason)
    yield Wait(lambda: not parent.children, cancellable=False)
    if any(branch.was_cancelled for branch in branches):
        # It may have been handed calls that it never got to.
        parent.unawaited.clear()
    # Results that came in spite of a cancel are returned, so that their undo can be registered.
    if not decider and any(branch.error for branch in branches):
        run.scheduler.raise_if_cancelled()
    return branches, decider
