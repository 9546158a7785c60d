"""The sender's side of the inbox: wait for room, raise, and learn whether the workflow will see it."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.connection import Connection, Deadline
from drasi_workflows.authoring.description import Description
from drasi_workflows.authoring.inbox import Envelope
from drasi_workflows.errors import Unavailable, Unclear

_BATCH_COUNT = 200
_BATCH_BYTES = 128 * 1024
# A reply stays in the status for only a few seconds. Asking again brings it back.
_ASK_AGAIN_SECONDS = 3.0


def batches(envelopes: list[Envelope]) -> Iterator[list[Envelope]]:
    batch: list[Envelope] = []
    total = 0
    for envelope in envelopes:
        size = payloads.size(envelope)
        if batch and (len(batch) == _BATCH_COUNT or total + size > _BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(envelope)
        total += size
    if batch:
        yield batch


def _is_full(found: Description) -> bool:
    # A paused instance takes events without reporting them, so nothing else would hold its senders back.
    return found.inbox.is_full or found.is_paused


def await_room(
    connection: Connection,
    instance_id: str,
    deadline: Deadline,
    is_full: Callable[[Description], bool] = _is_full,
) -> Description:
    """Returns at once for an instance that is not running."""
    for _ in deadline.ticks():
        found = connection.describe(instance_id, deadline)
        if not (found.is_running and is_full(found)):
            return found
    raise Unavailable(
        f"Instance {instance_id!r} had no room for {deadline.seconds:g} s. Try again later. "
        "If it lasts, check that it is not paused, reads every name it is sent, and continues as new."
    )


def deliver(
    connection: Connection, found: Description, envelopes: list[Envelope], deadline: Deadline
) -> tuple[Description, list[str]]:
    """`found` is a fresh read. Returns the last read, and the ids that the workflow will never see."""
    ids = [envelope["id"] for envelope in envelopes]
    if not found.is_running:
        received = set(found.inbox.received or ())
        return found, [id for id in ids if id not in received]
    connection.raise_event(found.instance_id, envelopes, deadline)
    for _ in deadline.ticks():
        found = connection.describe(found.instance_id, deadline)
        if found.outcome == "missing":
            return found, ids
        if found.is_running and not _may_miss(found, envelopes[0]):
            return found, []
        if not found.is_running:
            return found, [] if found.inbox.received is None else found.inbox.not_received(ids)
    raise Unclear(
        f"Instance {found.instance_id!r} was closing for {deadline.seconds:g} s, and may or may not read the "
        "message. Send it again with the same id."
    )


def _may_miss(found: Description, envelope: Envelope) -> bool:
    return envelope["kind"] == "message" and found.inbox.has_closed(envelope["name"])


def ask(
    connection: Connection, instance_id: str, request: Envelope, deadline: Deadline
) -> tuple[Description, dict[str, Any] | None]:
    """The last read, and the reply. There is none if the instance is not running."""
    found = await_room(connection, instance_id, deadline, lambda it: it.inbox.history_is_full or it.is_paused)
    ask_at = 0.0
    for _ in deadline.ticks():
        if ask_at:
            found = connection.describe(instance_id, deadline)
        if reply := found.published.get("replies", {}).get(request["id"]):
            return found, reply
        if not found.is_running:
            return found, None
        if time.monotonic() >= ask_at:
            connection.raise_event(instance_id, [request], deadline)
            ask_at = time.monotonic() + _ASK_AGAIN_SECONDS
    raise Unclear(
        f"Instance {instance_id!r} did not answer within {deadline.seconds:g} s. The call may still run. "
        f"To get its reply, call again with request_id={request['id']!r}."
    )
