"""The body of drasi-server's HTTP reaction."""

from typing import Any, Literal

import msgspec

from drasi_workflows.changes.formats.event import Event, Natural, Timestamp, milliseconds, pair

# For drasi-server's reactions that send a bare row. Their templates know no time, so the row must carry one.
TEMPLATE = (
    '{"operation":"{{operation}}","queryId":"{{query_name}}",'
    '{{#if before}}"before":{{json before}},{{/if}}{{#if after}}"after":{{json after}},{{/if}}'
    '"timestamp":"{{#if after}}{{after.changedAt}}{{else}}{{before.changedAt}}{{/if}}"}'
)

_OPS: dict[str, Literal["add", "update", "delete"]] = {"ADD": "add", "UPDATE": "update", "DELETE": "delete"}


class _Notification(msgspec.Struct, rename="camel"):
    operation: Literal["ADD", "UPDATE", "DELETE"]
    query_id: str
    timestamp: Timestamp
    sequence_id: Natural = 0
    before: Any = None
    after: Any = None


def decode(document: dict[str, Any]) -> Event:
    message = msgspec.convert(
        document | {"operation": str(document["operation"]).upper()}, _Notification, strict=False
    )
    pairs = [pair(_OPS[message.operation], message.before, message.after)]
    time_ms = milliseconds(message.timestamp)
    return Event(message.query_id, message.sequence_id, time_ms, pairs, sent_in_order=message.sequence_id > 0)
