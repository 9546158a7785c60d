"""What a sender and a workflow that reads the inbox agree on: the envelope and the status.

What a sender concludes from the status is in `dapr/inbox_rules.py`.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

INBOX_EVENT = "drasi.inbox"
VERSION = 1
STATUS_FIELD = "drasi"
# Dapr stalls an instance for good near 4 MiB, so senders wait far below that.
MAX_QUEUED_BYTES = 512 * 1024
MAX_BATCH = 200
"""The most envelopes that a sender may put in one raise."""
DIGEST_LENGTH = 11

Kind = Literal["message", "reply", "action", "rpc", "cancel", "nudge", "event"]
"""An `event` is a plain Dapr event. The workflow puts it in an envelope itself, as it arrives."""
Envelope = dict[str, Any]


def envelope(
    id: str,
    kind: Kind,
    name: str,
    data: Any,
    meta: dict[str, Any] | None = None,
    *,
    sender: str | None = None,
) -> Envelope:
    """One entry of the list that is raised as `INBOX_EVENT`.

    A workflow remembers the latest messages and cancels of each `sender` apart, so that others' do not push
    them out. Such a sender raises in order, and has at most `MAX_BATCH` envelopes in doubt at a time.
    """
    entry = {"v": VERSION, "id": id, "kind": kind, "name": name, "data": data, "meta": meta or {}}
    return entry if sender is None else entry | {"sender": sender}


def digest(name: str) -> str:
    """64 bits that stand for an id or a sender. Snapshots and final statuses hold them, so it must never change."""
    hashed = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()
    return base64.b64encode(hashed).decode()[:DIGEST_LENGTH]


@dataclass(frozen=True, slots=True)
class InboxStatus:
    """The part of a workflow's custom status that senders read."""

    phase: str = "open"
    queued_bytes: int = 0
    received: Sequence[str] | None = None
    """Only in a final status: the latest ids that reached the workflow."""
    history_is_full: bool = False
    """The workflow must continue as new before it can take more."""
    closed: Sequence[str] | None = None
    """The names that a closing workflow has closed. None if it is ending, which closes them all."""
    received_digests: str = ""
    """Only in a final status: the latest ids of each named sender, as digests with spaces between."""
    is_published: bool = False
    """If not, the workflow is no kit workflow, or has not begun."""
    unread: Mapping[str, int] = field(default_factory=dict)
    """Only in a final status: by name, how many messages the workflow got and never read."""
    held: str | None = None
    """Why the deployed code does not fit the history. Such a status says nothing else."""

    @property
    def is_full(self) -> bool:
        """Whether senders must wait."""
        return self.queued_bytes > MAX_QUEUED_BYTES or self.history_is_full

    def has_closed(self, name: str) -> bool:
        """Whether a message of that name may never be read."""
        return self.phase != "open" and (self.closed is None or name in self.closed)

    def not_received(self, ids: Sequence[str]) -> list[str]:
        """Those of the ids that a final status does not list."""
        received, digests = set(self.received or ()), set(self.received_digests.split())
        return [id for id in ids if id not in received and digest(id) not in digests]


def held_status(cause: str) -> str:
    return json.dumps({STATUS_FIELD: {"phase": "open", "queued": 0, "held": cause}})


def read_status(custom_status: str | None) -> InboxStatus:
    """A workflow that publishes no status of ours counts as open and empty."""
    try:
        ours = json.loads(custom_status or "")[STATUS_FIELD]
        return InboxStatus(
            phase=ours["phase"],
            queued_bytes=ours["queued"],
            received=ours.get("received"),
            history_is_full=ours.get("full", False),
            closed=ours.get("closed"),
            received_digests=ours.get("digests", ""),
            is_published=True,
            unread=ours.get("unread", {}),
            held=ours.get("held"),
        )
    except (ValueError, LookupError, TypeError):
        return InboxStatus()
