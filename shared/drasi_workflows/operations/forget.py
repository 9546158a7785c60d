"""Erases what the state store holds of one row."""

from drasi_workflows.config import Query
from drasi_workflows.ledger import repairs
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.ledger import record_name


async def forget(reaction: Reaction, query: Query, key: str) -> tuple[bool, int]:
    """Whether the ledger knew the row, and how many parked entries were erased with it."""
    lanes = reaction.lanes
    _, document = await lanes.ledger.load(record_name(query, key), key)
    if document:
        await lanes.repair(query, key, repairs.forget)
    erased = 0
    async for entry in lanes.parked.entries():
        if (entry.query, entry.key) == (query.id, key):
            erased += await lanes.parked.remove(entry)
    return document is not None, erased
