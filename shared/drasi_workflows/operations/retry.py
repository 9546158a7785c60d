"""Takes a parked entry through the present configuration again."""

from functools import partial
from typing import Literal

from drasi_workflows.changes.intake import take_in
from drasi_workflows.core import commands, reasons
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.parked import Parked

Result = Literal["retried", "skipped", "parked again", "kept"]


async def retry(reaction: Reaction, entry: Parked) -> tuple[Result, str | None]:
    """The result and its reason. Raises RetryLater like `handle`, and is safe to repeat."""
    if entry.content is not None:
        result, reason = await _retry_message(reaction, entry, entry.content)
    elif entry.change:
        result, reason = await _retry_change(reaction, entry)
    else:
        return "kept", entry.reason
    if result != "kept":
        # An entry that was parked again under its own id differs from this one, if only in its time, and stays.
        await reaction.parked.remove(entry)
    return result, reason


async def _retry_message(reaction: Reaction, entry: Parked, content: bytes) -> tuple[Result, str | None]:
    await reaction.handle(content)
    intake = take_in(reaction.config, content)
    if intake.rejects:
        return "parked again", intake.rejects[0].reason
    if (again := await reaction.parked.get(entry.id)) and again != entry:
        return "parked again", again.reason
    for query, change in intake.changes:
        if late := await reaction.parked.get(Parked.id_of_unapplied(query, change)):
            return "parked again", late.reason
    return "retried", None


async def _retry_change(reaction: Reaction, entry: Parked) -> tuple[Result, str | None]:
    if not (query := reaction.config.queries.get(entry.query or "")):
        return "kept", "unconfigured query: its query is no longer configured"
    if entry.generation != query.generation:
        return "kept", reasons.OVERTAKEN
    edit = partial(commands.retry, query, parked=entry.as_step(), token=f"{entry.id}-{entry.attempt}")
    decisions = await reaction.command(query, entry.key or "", edit)
    if parks := [decision for decision in decisions if decision.outcome == "park"]:
        return "parked again", parks[0].reason
    if decisions and all(decision.outcome == "skip" for decision in decisions):
        return "kept" if decisions[0].reason == reasons.OVERTAKEN else "skipped", decisions[0].reason
    return "retried", None
