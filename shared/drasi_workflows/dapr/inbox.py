"""The one sender to a workflow's inbox, for the reaction and for the kit.

Read the status first. If the instance is finished or missing, ask `never_read`; otherwise `send`, unless
`must_wait`. Code that may do no I/O imports those two from `dapr/inbox_rules.py`, which explains the protocol.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from drasi_workflows.dapr.api import Engine, Status
from drasi_workflows.dapr.inbox_rules import must_wait, never_read, unread_after_raise
from drasi_workflows.dapr.watching import watch
from drasi_workflows.envelope import INBOX_EVENT, Envelope

__all__ = ["Sent", "must_wait", "never_read", "raise_envelopes", "send"]


class Sent(NamedTuple):
    unread: list[str]
    """The ids that the workflow will never see, because it is finished, missing or stalled."""
    status: Status | None
    """The last read."""


async def send(engine: Engine, instance: str, envelopes: Sequence[Envelope], *, seconds: float) -> Sent:
    """Makes one raise, then reads the status until the fate of each id is known.

    If that is still open `seconds` after the raise, this raises a plain RetryLater: the raise has landed, and
    may safely be repeated. The errors of the raise itself pass through. Data may be a `msgspec.Raw`.
    """
    await raise_envelopes(engine, instance, envelopes)
    status = await watch(
        engine,
        instance,
        until=lambda now: unread_after_raise(now, envelopes) is not None,
        seconds=seconds,
        otherwise="It is closing.",
    )
    return Sent(unread_after_raise(status, envelopes) or [], status)


async def raise_envelopes(engine: Engine, instance: str, envelopes: Sequence[Envelope]) -> None:
    """The raise alone, which says nothing of whether the workflow will see them."""
    await engine.raise_event(instance, INBOX_EVENT, msgspec.json.encode(envelopes))
