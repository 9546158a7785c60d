"""What a sender and a workflow that reads the inbox agree on: the envelope, the status and the sender's rule."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

INBOX_EVENT = "drasi.inbox"
VERSION = 1
STATUS_FIELD = "drasi"
# Dapr stalls an instance for good near 4 MiB, so senders wait far below that.
MAX_QUEUED_BYTES = 512 * 1024

Kind = Literal["message", "reply", "action", "rpc", "cancel", "nudge"]


def envelope(id: str, kind: Kind, name: str, data: Any, meta: dict[str, Any] | None = None) -> dict[str, Any]:
    """One entry of the list that is raised as `INBOX_EVENT`."""
    return {"v": VERSION, "id": id, "kind": kind, "name": name, "data": data, "meta": meta or {}}


@dataclass(frozen=True, slots=True)
class InboxStatus:
    """The part of a workflow's custom status that senders read."""

    phase: str = "open"
    queued_bytes: int = 0
    received: Sequence[str] | None = None
    """Only in a final status: the latest ids that reached the workflow."""
    history_is_full: bool = False
    """The workflow must continue as new before it can take more."""

    @property
    def is_full(self) -> bool:
        return self.queued_bytes > MAX_QUEUED_BYTES or self.history_is_full


def read_status(custom_status: str | None) -> InboxStatus:
    """A workflow that publishes no status of ours counts as open and empty."""
    try:
        ours = json.loads(custom_status or "")[STATUS_FIELD]
        return InboxStatus(ours["phase"], ours["queued"], ours.get("received"), ours.get("full", False))
    except (ValueError, LookupError, TypeError):
        return InboxStatus()


def undelivered(ids: Sequence[str], status: InboxStatus, *, finished: bool) -> list[str] | None:
    """The sender's rule, for a state read after the raise.

    Returns the ids that the workflow will never see, or None if the state must be read again.
    """
    if not finished:
        return [] if status.phase == "open" else None
    if status.received is None:
        return []
    received = set(status.received)
    return [id for id in ids if id not in received]
