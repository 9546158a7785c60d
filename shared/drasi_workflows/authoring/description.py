"""What a client can read about an instance."""

import json
from dataclasses import dataclass, field
from typing import Any

from dapr.ext.workflow import WorkflowState, WorkflowStatus

from drasi_workflows.authoring.errors import Outcome
from drasi_workflows.envelope import STATUS_FIELD, InboxStatus, read_status

_ENDS: dict[WorkflowStatus, Outcome] = {
    WorkflowStatus.COMPLETED: "completed",
    WorkflowStatus.FAILED: "failed",
    WorkflowStatus.TERMINATED: "terminated",
}


@dataclass(frozen=True, slots=True)
class Description:
    instance_id: str
    outcome: Outcome
    result: Any = None
    error: str | None = None
    status: Any = None
    """What the workflow assigned to `flow.status`."""
    inbox: InboxStatus = field(default_factory=InboxStatus)
    is_pending: bool = False
    is_paused: bool = False
    published: dict[str, Any] = field(default_factory=dict, repr=False)
    """The kit's part of the custom status."""

    @property
    def is_running(self) -> bool:
        return self.outcome == "running"

    @property
    def malformed(self) -> int:
        """How many envelopes it has skipped."""
        return int(self.published.get("malformed", 0))

    @property
    def states(self) -> list[str]:
        """The ids of a machine's current state executions, at most 20."""
        return list(self.published.get("states", ()))

    @property
    def outputs(self) -> dict[str, Any]:
        """In a finished machine, what each state execution completed with."""
        return dict(self.published.get("outputs", {}))


def describe(instance_id: str, state: WorkflowState | None) -> Description:
    if state is None:
        return Description(instance_id, "missing")
    try:
        whole = json.loads(state.serialized_custom_status or "")
        published, status = dict(whole[STATUS_FIELD]), whole.get("status")
    except (ValueError, LookupError, TypeError):
        published, status = {}, None
    outcome = _ENDS.get(state.runtime_status, "running")
    if outcome in ("completed", "failed"):
        outcome = published.get("outcome", outcome)
    failure = state.failure_details
    return Description(
        instance_id,
        outcome,
        json.loads(state.serialized_output or "null") if state.runtime_status.name == "COMPLETED" else None,
        f"{failure.error_type}: {failure.message}" if failure else None,
        status,
        read_status(state.serialized_custom_status),
        state.runtime_status is WorkflowStatus.PENDING,
        state.runtime_status is WorkflowStatus.SUSPENDED,
        published,
    )
