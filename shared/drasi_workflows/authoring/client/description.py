"""What a client can read about an instance."""

import json
from dataclasses import dataclass, field
from typing import Any

from drasi_workflows.authoring.errors import Outcome
from drasi_workflows.dapr.api import Status, StatusWithOutput
from drasi_workflows.envelope import STATUS_FIELD, InboxStatus, read_status

_ENDS: dict[str, Outcome] = {"COMPLETED": "completed", "FAILED": "failed"}


@dataclass(frozen=True, slots=True)
class Description:
    """What `client.describe` gives. A `stalled` instance has not ended, but Dapr no longer runs it.

    A `held` one goes on once the deployed code fits its history again. `error` says where it does not.
    """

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
        """Also while it is pending, paused or held."""
        return self.outcome in ("running", "held")

    @property
    def run_id(self) -> str | None:
        """What the workflow sees as `flow.run_id`. None if it is not the kit's, or is pending."""
        return self.published.get("run")

    @property
    def unread(self) -> dict[str, int]:
        """In a finished workflow, how many messages of each name it got and never read."""
        return dict(self.inbox.unread)

    @property
    def unread_ids(self) -> list[str]:
        """The ids of those messages, at most 1,000."""
        return list(self.published.get("unread_ids", ()))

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


def describe(instance_id: str, status: StatusWithOutput | None) -> Description:
    if status is None:
        return Description(instance_id, "missing")
    published, user_status = _custom_status(status)
    has_failure = status.failure_type or status.failure_message
    held = published["held"] if status.state == "HELD" else None
    return Description(
        instance_id,
        outcome=_outcome(status, published),
        result=json.loads(status.output or "null") if status.state == "COMPLETED" else None,
        error=f"{status.failure_type or ''}: {status.failure_message or ''}" if has_failure else held,
        status=user_status,
        inbox=read_status(status.custom_status),
        is_pending=status.state == "PENDING",
        is_paused=status.state == "SUSPENDED",
        published=published,
    )


def outcome_of(status: Status | None) -> Outcome:
    return _outcome(status, _custom_status(status)[0]) if status else "missing"


def _outcome(status: Status, published: dict[str, Any]) -> Outcome:
    if status.state in _ENDS:
        outcome: Outcome = published.get("outcome", _ENDS[status.state])
        return outcome
    if status.state == "STALLED":
        return "stalled"
    if status.state == "HELD":
        return "held"
    return "terminated" if status.finished else "running"


def _custom_status(status: Status) -> tuple[dict[str, Any], Any]:
    """The kit's part, and the user's."""
    try:
        whole = json.loads(status.custom_status or "")
        return dict(whole[STATUS_FIELD]), whole.get("status")
    except (ValueError, LookupError, TypeError):
        return {}, None
