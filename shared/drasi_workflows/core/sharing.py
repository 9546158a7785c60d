"""Several queries, one instance: what a step learns from the other queries' records of its key.

Each query's messages travel by themselves, so a raise can come before the start that it depends on, and a
terminate before the raise that it follows. A step therefore *waits for the start* if it finds no instance, and
lets an earlier step go first if one of the two begins or ends the run. The caller bounds both waits.
"""

from collections.abc import Mapping
from typing import Literal

from drasi_workflows.changes.keys import key_id, suffixed_id
from drasi_workflows.config import Query
from drasi_workflows.core import calls
from drasi_workflows.core.record import Record
from drasi_workflows.core.signals import CallOutcome, Found, Moved
from drasi_workflows.core.steps import Call, Cancel, Raise, Start, Step, Terminate

# A transport can keep a start away for minutes. One that *happened* so much later is of another stay of the row,
# which a cancel or terminate that has waited must not end.
_ANOTHER_STAY_MS = 30_000

Records = Mapping[str, Record]
"""By query."""


def mark(query: Query, record: Record, step: Call) -> None:
    """Notes in a new step whether other queries address its instance."""
    own = next((each for each in record.instances.values() if each.id == step.target.instance), None)
    id = (own and own.key_id) or step.target.instance
    for prefix, sharing in query.sharing.items():
        if key_id(prefix, record.key) == id:
            step.shared_prefix, others_start = prefix, sharing.starters != (query.id,)
            if isinstance(step, Start) and own:
                own.started_ms, step.decided = step.change.time_ms, step.decided and not others_start
            elif not own and not (isinstance(step, Raise) and step.fallback):
                step.awaits_start = others_start and query.wait_for_start_ms != 0


def queries_to_ask(query: Query, step: Call) -> tuple[str, ...]:
    """None, for most steps of the only query that starts the instance."""
    sharing = query.sharing.get(step.shared_prefix) if step.shared_prefix is not None else None
    if sharing and _ends(step):
        return sharing.queries
    return sharing.starters if sharing and sharing.starters != (query.id,) else ()


def before_call(query: Query, step: Call, records: Records, *, has_waited: bool) -> Moved | Found | None:
    """The outcome, if the records alone give it."""
    id = key_id(step.shared_prefix or "", step.change.key)
    instances = [each for record in records.values() for each in record.instances.values() if each.has_id(id)]
    suffix = max((each.suffix for each in instances), default=0)
    may_move = not (isinstance(step, Start) and (step.decided or step.has_moved))
    if suffix and may_move and step.target.instance != suffixed_id(id, suffix):
        return Moved(id, suffix)
    if has_waited and step.awaits_start and isinstance(step, Cancel | Terminate) and step.change.time_ms:
        latest_ms = step.change.time_ms + max(_ANOTHER_STAY_MS, query.wait_for_start_ms or 0)
        if any(each.started_ms > latest_ms for each in instances):
            return Found(None)
    return None


def turn(step: Step) -> tuple[int, int]:
    """Different queries have only the source's time in common."""
    return step.change.time_ms, 0 if isinstance(step, Start) else 2 if _ends(step) else 1


def is_behind(query: Query, step: Call, records: Records) -> bool:
    """Whether another query is at a step that this one must not overtake while the instance runs."""
    if isinstance(step, Start) or query.wait_for_start_ms == 0:
        return False
    firsts = (record.steps[0] for id, record in records.items() if record.steps and id != query.id)
    return any(
        first.shared_prefix == step.shared_prefix
        and turn(first) < turn(step)
        and (isinstance(first, Start) or _ends(first) or _ends(step))
        for first in firsts
    )


def start_to_await(
    query: Query, step: Call, outcome: CallOutcome, records: Records
) -> Literal["under way", "possible"] | None:
    """Whether the step found no instance to reach, and another query's start of one is still to be expected."""
    may_wait = step.awaits_start and not step.attempt
    if not (may_wait and isinstance(outcome, Found) and calls.has_missed(step, outcome.status)):
        return None
    sharing = query.sharing.get(step.shared_prefix or "")
    starters = [records[id] for id in (sharing.starters if sharing else ()) if id != query.id]
    if any(map(_is_starting, starters)):
        return "under way"
    is_past = (
        0 < step.change.time_ms <= each.position.time_ms and not (each.waiting or each.held)
        for each in starters
    )
    return None if all(is_past) else "possible"


def _ends(step: Step) -> bool:
    return isinstance(step, Cancel | Terminate) or (step.change.after is None and not isinstance(step, Start))


def _is_starting(record: Record) -> bool:
    """Not if it waits for a start itself, which may be ours."""
    if record.steps and record.steps[0].awaits_start:
        return False
    has_add = any(entry.change and entry.change.before is None for entry in record.waiting)
    return has_add or any(isinstance(step, Start) for step in record.steps)
