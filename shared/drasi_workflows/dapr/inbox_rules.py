"""What a sender concludes from the status of a workflow that reads the inbox. Pure: no I/O and no clock.

Dapr accepts an event for a finished instance and drops it, so a raise alone proves nothing. A workflow says
in its status which names it has closed, and reads whatever was accepted before it said so. A sender therefore
reads the status after its raise. If the name is still open, the message is delivered. If it is closed, the
sender waits until it opens again or the workflow ends, whose final status lists the ids that it received.
"""

from collections.abc import Sequence

from drasi_workflows.dapr.api import Status
from drasi_workflows.envelope import Envelope, InboxStatus, read_status


def reads_inbox(status: Status) -> bool:
    """Whether it is a kit workflow. One that is PENDING has not said yet."""
    return read_status(status.custom_status).is_published


def must_wait(status: Status, envelopes: Sequence[Envelope]) -> bool:
    """For an instance that is not finished: whether these envelopes must not be raised yet."""
    if status.state == "HELD":
        return True
    inbox = read_status(status.custom_status)
    # A paused instance takes events without counting them, so nothing else would hold its senders back.
    is_paused = status.state == "SUSPENDED"

    def waits(envelope: Envelope) -> bool:
        if envelope["kind"] in ("message", "action"):
            return is_paused or inbox.is_full or _is_shut_out(envelope, inbox)
        if envelope["kind"] == "rpc":
            # It is answered at once and never queued.
            return is_paused or inbox.history_is_full
        # A cancel or a reply may be just what a full workflow is waiting for.
        return False

    return any(map(waits, envelopes))


def never_read(status: Status | None, ids: Sequence[str]) -> list[str]:
    """For a finished or missing instance: which of these ids it never received.

    Ask it before a raise, of ids that an earlier attempt may have raised.
    """
    return read_status(status.custom_status if status else None).not_received(ids)


def unread_after_raise(status: Status | None, envelopes: Sequence[Envelope]) -> list[str] | None:
    """For a status read after the raise: the ids that the workflow will never see, or None if that is still open."""
    ids = [envelope["id"] for envelope in envelopes]
    if status is None or status.state == "STALLED":
        return ids
    if status.state == "HELD":
        # Dapr keeps the raise, but the status does not say which names the workflow had closed.
        return None
    inbox = read_status(status.custom_status)
    if status.finished and inbox.received is not None:
        return inbox.not_received(ids)
    shut_out = [envelope["id"] for envelope in envelopes if _is_shut_out(envelope, inbox)]
    # An instance that was terminated lists nothing. What it was still open to counts as delivered.
    return shut_out if status.finished or not shut_out else None


def _is_shut_out(envelope: Envelope, inbox: InboxStatus) -> bool:
    return envelope["kind"] == "message" and inbox.has_closed(envelope["name"])
