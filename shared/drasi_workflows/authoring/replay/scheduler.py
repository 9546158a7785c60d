"""Branches: generators that wait, and that can be spawned and cancelled. Nothing here calls Dapr."""

from collections.abc import Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from drasi_workflows.authoring.errors import Cancelled, ContinueAsNew
from drasi_workflows.authoring.replay.foreign import ForeignWait, explained

T = TypeVar("T")


@dataclass(slots=True)
class Wait:
    """What a branch yields. It resumes once `ready()` is true or the `deadline` has passed."""

    ready: Callable[[], object]
    deadline: int | None = None
    task: Any = None
    """The Dapr task, if any, whose end makes it ready."""
    cancellable: bool = True


Steps = Generator[Wait, None, T]
"""What a workflow or helper returns if it is a generator, which waits with `yield from`."""
# A coroutine is driven as a generator is, and yields the same waits.
Code = Steps[Any] | Coroutine[Any, Any, Any]


def never() -> bool:
    return False


class Branch:
    def __init__(self, steps: Code, on_exit: Callable[["Branch"], None] | None, shielded: bool) -> None:
        self.steps = steps
        self.on_exit = on_exit
        self.children: list[Branch] = []
        self.wait: Wait | None = None
        self.done = False
        self.result: Any = None
        self.error: BaseException | None = None
        self.was_cancelled = False
        self.unthrown: Cancelled | None = None
        self.unawaited: dict[object, str] = {}
        """The calls that were made and not yet awaited, with what to say of each. A child shares its parent's."""
        self._shielded = shielded

    def cancel(self, reason: Any = None) -> None:
        """Marks all descendants at once, so that none of them takes a message in the meantime."""
        if self.was_cancelled or self.done or self._shielded:
            return
        self.was_cancelled = True
        self.unthrown = Cancelled(reason)
        for child in self.children:
            child.cancel(reason)

    def outcome(self) -> Any:
        if self.error:
            raise self.error
        return self.result

    def waits(self) -> Iterator[Wait]:
        """Of this branch and its descendants."""
        if self.wait:
            yield self.wait
        for child in self.children:
            yield from child.waits()


class Scheduler:
    def __init__(self, steps: Steps[Any], passed: int) -> None:
        self.root = self.current = Branch(steps, None, shielded=True)
        self._passed = passed
        """The latest time, in microseconds, for which a timer has fired."""
        self._fired = set[int]()

    def note_timer(self, deadline: int, fired_for: int) -> None:
        """The two differ if a deploy has changed the duration. That must not bring other deadlines forward."""
        self._fired.add(deadline)
        self._passed = max(self._passed, min(deadline, fired_for))

    def has_passed(self, deadline: int) -> bool:
        return deadline <= self._passed or deadline in self._fired

    def spawn(
        self, steps: Code, on_exit: Callable[[Branch], None] | None = None, *, shielded: bool = False
    ) -> Branch:
        """The current branch must outlive the new one."""
        branch = Branch(steps, on_exit, shielded)
        branch.unawaited = self.current.unawaited
        self.current.children.append(branch)
        return branch

    def raise_if_cancelled(self) -> None:
        cancelled, self.current.unthrown = self.current.unthrown, None
        if cancelled:
            raise cancelled

    def settle(self) -> None:
        """Runs branches until all of them wait."""
        while self._advance(self.root):
            pass

    def _advance(self, branch: Branch) -> bool:
        # Depth first, and a parent straight after its children: a nested winner decides before rivals run.
        moved = False
        while not branch.done:
            if branch.children:
                for child in branch.children:
                    moved |= self._advance(child)
                branch.children = [child for child in branch.children if not child.done]
            if not self._resume(branch):
                break
            moved = True
        return moved

    def _resume(self, branch: Branch) -> bool:
        wait = branch.wait
        thrown: BaseException | None = None
        if branch.unthrown and (wait is None or wait.cancellable):
            thrown, branch.unthrown = branch.unthrown, None
        elif wait:
            try:
                if not wait.ready() and (wait.deadline is None or not self.has_passed(wait.deadline)):
                    return False
            except Exception as error:
                thrown = error
        self.current = branch
        try:
            yielded: object = branch.steps.throw(thrown) if thrown else branch.steps.send(None)
            while not isinstance(yielded, Wait):
                yielded = branch.steps.throw(ForeignWait(yielded))
        except StopIteration as stop:
            branch.result = stop.value
        except Exception as error:
            branch.error = explained(error)
        except (Cancelled, ContinueAsNew) as error:
            branch.error = error
        else:
            branch.wait = yielded
            return True
        branch.done, branch.wait = True, None
        if branch.on_exit:
            branch.on_exit(branch)
        return True
