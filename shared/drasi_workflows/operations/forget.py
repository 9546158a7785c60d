"""Erases what the state store holds of one row."""

from functools import partial

from drasi_workflows.config import Query
from drasi_workflows.core import commands
from drasi_workflows.errors import Damaged
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.ledger import record_name


async def forget(reaction: Reaction, query: Query, key: str) -> tuple[bool, int]:
    """Whether the ledger knew the row, and how many parked entries were erased with it."""
    name = record_name(query, key)
    try:
        is_known = (await reaction.ledger.load(name, key)).document is not None
    except Damaged as damaged:
        await reaction.ledger.erase(name, damaged)
        is_known = True
    else:
        if is_known:
            await reaction.command(query, key, partial(commands.forget, query))
    erased = 0
    async for entry in reaction.parked.entries():
        if (entry.query, entry.key) == (query.id, key):
            erased += await reaction.parked.remove(entry)
    return is_known, erased
