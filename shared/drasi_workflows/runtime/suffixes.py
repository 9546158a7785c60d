"""Finds a row's latest run in Dapr, where the ledger does not know which suffix its id has."""

from drasi_workflows.changes.keys import suffixed_id
from drasi_workflows.core.inputs_and_effects import Moved
from drasi_workflows.core.steps import Call
from drasi_workflows.dapr.api import ReactionEngine, Status
from drasi_workflows.timing import retried


async def later_run(engine: ReactionEngine, step: Call, status: Status | None) -> Moved | None:
    """Only a finished run can have been followed by one with a suffix. Suffixes count up from 1."""
    if not (step.may_have_suffix and status and status.finished and (id := step.target.instance)):
        return None

    async def exists(suffix: int) -> bool:
        return await retried(lambda: engine.status(suffixed_id(id, suffix))) is not None

    used, unused = 0, 1
    while await exists(unused):
        used, unused = unused, unused * 2
    while unused - used > 1:
        middle = (used + unused) // 2
        used, unused = (middle, unused) if await exists(middle) else (used, middle)
    return Moved(id, used) if used else None
