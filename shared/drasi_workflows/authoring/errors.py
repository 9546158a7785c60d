"""What the kit raises in workflows and in their clients."""

from collections.abc import Sequence
from typing import Any, Literal

from drasi_workflows.errors import DrasiWorkflowsError

Outcome = Literal["running", "completed", "cancelled", "timed_out", "failed", "terminated", "missing"]


class Cancelled(BaseException):
    """Thrown once into each branch that is cancelled. Catch it to clean up, then raise it again."""

    def __init__(self, reason: Any = None) -> None:
        super().__init__()
        self.reason = reason


class ContinueAsNew(BaseException):
    """Unwinds a run, and carries the input of the next."""

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value


class Rejected(DrasiWorkflowsError):
    """A definite no: a `Var` was rejected, an RPC raised, a state chose to fail, or an id is taken."""


class Closed(DrasiWorkflowsError):
    """The instance is not running. `outcome` says why; `unsent` holds the data that it never got."""

    def __init__(self, instance_id: str, outcome: Outcome, detail: str, unsent: Sequence[Any] = ()) -> None:
        super().__init__(f"Instance {instance_id!r} is not running ({outcome}). {detail}")
        self.outcome = outcome
        self.unsent = list(unsent)


class CompensationFailed(DrasiWorkflowsError):
    """At least one compensation did not succeed. All the others ran."""


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:1000]
