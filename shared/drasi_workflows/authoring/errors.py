"""What the kit raises in workflows and in their clients."""

import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import grpc
from dapr.ext.workflow import TaskFailedError

from drasi_workflows.errors import DrasiWorkflowsError

_LOGGED_FRAMES = 10

Outcome = Literal[
    "running", "completed", "cancelled", "timed_out", "failed", "terminated", "held", "stalled", "missing"
]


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
    """A definite no: a `Var` was rejected, an RPC raised, a state chose to fail, or an id or a lock is taken."""


class Closed(DrasiWorkflowsError):
    """The instance is not running. `outcome` says why; `unsent` holds the data that it never got."""

    def __init__(self, instance_id: str, outcome: Outcome, detail: str, unsent: Sequence[Any] = ()) -> None:
        super().__init__(f"Instance {instance_id!r} is not running ({outcome}). {detail}")
        self.outcome = outcome
        self.unsent = list(unsent)


class InvalidValue(DrasiWorkflowsError, TypeError, ValueError):
    """A value is too large, cannot be stored, or does not fit its declared type. The text names the field."""


class CompensationFailed(DrasiWorkflowsError):
    """At least one compensation did not succeed. All the others ran."""


def summary(error: BaseException) -> str:
    """For a caller or a failure. It may quote values, so it is never logged."""
    return f"{type(error).__name__}: {error}"[:1000]


def for_log(error: BaseException) -> str:
    """The error's type and where it was raised. Its text is left out, since that may quote values."""
    kind = type(error).__name__
    if isinstance(error, TaskFailedError):
        kind += f" ({error.details.error_type})"
    elif isinstance(error, grpc.RpcError):
        kind += f" ({error.code().name})"
    places = [
        f"{frame.f_code.co_name} ({Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(f"{__package__}.")
    ]
    return f"{kind} in {' > '.join(places[-_LOGGED_FRAMES:])}" if places else kind
