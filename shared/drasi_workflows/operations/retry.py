"""Takes a parked entry through the present configuration again."""

from typing import Literal

from drasi_workflows.changes.intake import take_in
from drasi_workflows.ledger import repairs
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.parked import Parked

Result = Literal["retried", "skipped", "parked again"]


async def retry(reaction: Reaction, entry: Parked) -> tuple[Result, str | None]:
    """The result and its reason. Raises RetryLater like `handle`, and is safe to repeat."""
    result: Result = "retried"
    reason = None
    if entry.content is not None:
        await reaction.handle(entry.content)
        if rejects := take_in(reaction.config, entry.content).rejects:
            result, reason = "parked again", rejects[0].reason
            if any(reject.content == entry.content for reject in rejects):
                return result, reason
    elif query := reaction.config.queries.get(entry.query or ""):
        decisions = await reaction.lanes.repair(
            query, entry.key or "", lambda record: repairs.retry(query, record, entry)
        )
        if parks := [decision for decision in decisions if decision.outcome == "park"]:
            result, reason = "parked again", parks[0].reason
        elif decisions and all(decision.outcome == "skip" for decision in decisions):
            result, reason = "skipped", decisions[0].reason
    else:
        return "parked again", "unconfigured query: its query is no longer configured"
    # An entry that was parked again under its own id differs from this one, and stays.
    await reaction.parked.remove(entry)
    return result, reason
