"""What the rest of the package knows of the engine.

Beside the errors named here, any call may raise Unavailable, Unclear or, if it can never succeed, Unusable.
"""

from typing import Literal, Protocol

import msgspec

from drasi_workflows.envelope import read_status
from drasi_workflows.errors import DrasiWorkflowsError, RetryLater, Unavailable

STALLED_REASON = "instance stalled: it has outgrown Dapr's size limit and takes nothing"
_FINISHED = frozenset({"COMPLETED", "FAILED", "TERMINATED", "CANCELED"})

OpenWork = Literal["none", "activities", "children", "jammed", "unknown"]
"""What a run's history shows as begun and not ended. See `history.py`."""


class InstanceExists(DrasiWorkflowsError):
    """A start found its id running."""


class InstanceMissing(DrasiWorkflowsError):
    """A raise or a terminate found no such instance."""


class InstanceStalled(RetryLater):
    """Dapr refused a call for a STALLED or a HELD instance. Only the status tells which, so read it again."""


class AccessDenied(Unavailable):
    """Dapr did not accept the API token."""


class Status(msgspec.Struct, gc=False):
    state: str
    """PENDING, RUNNING, SUSPENDED, HELD, STALLED, COMPLETED, FAILED or TERMINATED."""
    created_at: str = ""
    """Tells one finished run from the next. It is no guide while the instance runs."""
    custom_status: str | None = None
    failure_type: str | None = None
    failure_message: str | None = None
    updated_at: str = ""
    """Dapr's time of the instance's last update."""

    def __post_init__(self) -> None:
        # Dapr has one word for an instance that has outgrown it, and for one that waits for a rollback.
        if self.state == "STALLED" and read_status(self.custom_status).held:
            self.state = "HELD"

    @property
    def finished(self) -> bool:
        return self.state in _FINISHED

    @property
    def is_live(self) -> bool:
        return not self.finished and self.state != "STALLED"

    @property
    def unregistered(self) -> bool:
        """Whether it failed because the app has no workflow of its name. Each SDK words that its own way."""
        if self.state != "FAILED":
            return False
        kind, message = self.failure_type or "", self.failure_message or ""
        return kind.endswith(("NotRegisteredError", "OrchestratorTaskNotFound", "WorkflowNotFound")) or (
            message.startswith(("orchestrator named", "workflow named")) and "not registered" in message
        )


class StatusWithOutput(Status, gc=False):
    output: str | None = None
    """The workflow's result, as JSON."""


class Engine(Protocol):
    async def status(self, instance: str) -> Status | None: ...

    async def start(self, workflow: str, instance: str, payload: bytes) -> None:
        """Runs a finished id again, and accepts any name."""

    async def raise_event(self, instance: str, event: str, payload: bytes) -> None:
        """Accepts an event for a finished instance, and drops it."""

    async def terminate(self, instance: str, output: bytes | None) -> None:
        """May return before the instance has ended."""


class ReactionEngine(Engine, Protocol):
    """What the reaction needs, beyond the kit's client, to use an id again safely."""

    async def pause(self, instance: str) -> None:
        """Like `resume`, it may return before it has taken effect."""

    async def resume(self, instance: str) -> None: ...

    async def open_work(self, instance: str) -> OpenWork:
        """On a route with no history it is "unknown"."""


class ClientEngine(Engine, Protocol):
    """What the kit's client needs beyond the reaction."""

    async def status(self, instance: str) -> StatusWithOutput | None: ...

    async def await_end(self, instance: str) -> None:
        """May return early. The caller reads the status to see."""
