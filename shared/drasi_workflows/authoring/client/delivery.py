"""How the kit uses the inbox's sender: in batches, waiting for room, and asking again for a reply."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.client.connection import PatientEngine
from drasi_workflows.authoring.client.description import Description, describe
from drasi_workflows.dapr import inbox
from drasi_workflows.dapr.api import STALLED_REASON, StatusWithOutput
from drasi_workflows.envelope import MAX_BATCH, Envelope
from drasi_workflows.errors import RetryLater, Unavailable, Unclear

_BATCH_BYTES = 128 * 1024
# A reply stays in the status for only a few seconds. Asking again brings it back.
_ASK_AGAIN_SECONDS = 3.0


def batches(envelopes: Sequence[Envelope]) -> Iterator[list[Envelope]]:
    batch: list[Envelope] = []
    total = 0
    for envelope in envelopes:
        size = payloads.size(envelope)
        if batch and (len(batch) == MAX_BATCH or total + size > _BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(envelope)
        total += size
    if batch:
        yield batch


async def await_room(
    engine: PatientEngine, instance_id: str, envelopes: list[Envelope]
) -> StatusWithOutput | None:
    """Returns at once for an instance that is not running."""
    for pause in engine.deadline.pauses():
        await asyncio.sleep(pause)
        status = await engine.status(instance_id)
        if status is None or status.finished or not inbox.must_wait(status, envelopes):
            return status
    if status and status.state == "HELD":
        raise Unavailable(
            f"Instance {instance_id!r} is held, and takes nothing. {describe(instance_id, status).error} "
            "Roll the deploy back, then try again."
        )
    raise Unavailable(
        f"Instance {instance_id!r} had no room for {engine.deadline.seconds:g} s. Try again later. If it lasts, "
        "check that it is not paused or closing, reads every name it is sent, and continues as new."
    )


async def deliver(engine: PatientEngine, instance_id: str, envelopes: list[Envelope]) -> inbox.Sent:
    """Waits for room, raises, and learns which ids the workflow will never see."""
    status = await await_room(engine, instance_id, envelopes)
    if status is None or status.finished:
        return inbox.Sent(inbox.never_read(status, [envelope["id"] for envelope in envelopes]), status)
    try:
        sent = await inbox.send(engine, instance_id, _verbatim(envelopes), seconds=engine.deadline.left)
    except Unavailable:
        raise
    except RetryLater as error:
        raise Unclear(f"Instance {instance_id!r}: {error} Send it again with the same id.") from None
    if sent.status and sent.status.state == "STALLED":
        raise Unclear(f"Instance {instance_id!r} may never read what it was sent ({STALLED_REASON}).")
    return sent


async def post(engine: PatientEngine, instance_id: str, envelope: Envelope) -> None:
    """For an envelope whose fate its sender need not know."""
    await inbox.raise_envelopes(engine, instance_id, _verbatim([envelope]))


async def ask(
    engine: PatientEngine, instance_id: str, request: Envelope
) -> tuple[Description, dict[str, Any] | None]:
    """The last read, and the reply. There is none if the instance is not running."""
    found = describe(instance_id, await await_room(engine, instance_id, [request]))
    now, ask_at = asyncio.get_running_loop().time, 0.0
    for pause in engine.deadline.pauses():
        await asyncio.sleep(pause)
        if ask_at:
            found = await engine.describe(instance_id)
        if reply := found.published.get("replies", {}).get(request["id"]):
            return found, reply
        if not found.is_running:
            return found, None
        # Asking again for a call that is under way would only lengthen the history.
        if request["id"] in found.published.get("unanswered", ()):
            ask_at = now() + _ASK_AGAIN_SECONDS
        if now() >= ask_at:
            await post(engine, instance_id, request)
            ask_at = now() + _ASK_AGAIN_SECONDS
    raise Unclear(
        f"Instance {instance_id!r} did not answer within {engine.deadline.seconds:g} s. The call may still run. "
        f"To get its reply, call again with request_id={request['id']!r}."
    )


def _verbatim(envelopes: list[Envelope]) -> list[Envelope]:
    """The sender's encoder would turn NaN into null and refuse a lone surrogate. A workflow gets both intact."""
    return [
        envelope
        | {part: msgspec.Raw(json.dumps(envelope[part])) for part in envelope.keys() & {"data", "error"}}
        for envelope in envelopes
    ]
