"""Several queries, one instance: what a step learns from the other queries' records of its key.

Each query's messages travel by themselves, so a raise can come before the start that it depends on, and a
terminate before the raise that it follows. A step therefore *waits for the start* if it finds no instance, and
lets an earlier step go first if one of the two begins or ends the run. The caller bounds both waits.

An ending can also come after a later start, whose run it must leave alone. So a start *claims* the id in its record
before it begins a run or takes one over. Each of the two is stored before it reads the other's record, so at least
one sees the other: either the ending gives way to the claim, or the start waits for the ending.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Literal

from msgspec.structs import replace

from drasi_workflows.changes.keys import key_id, suffixed_id
from drasi_workflows.config import Query
from drasi_workflows.core import calls
from drasi_workflows.core.inputs_and_effects import (
    CallOutcome,
    Claim,
    EndedByOther,
    Found,
    Moved,
    Outdated,
    SharingOutcome,
)
from drasi_workflows.core.record import Instance, Record
from drasi_workflows.core.steps import Call, Cancel, Raise, Skip, Start, Step, Terminate
from drasi_workflows.envelope import MAX_BATCH

# An ending may happen a little before the row's first start, and still mean that run. A start that happened so
# much later is of another stay of the row.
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
                step.decided = step.decided and not others_start
            elif not own and not (isinstance(step, Raise) and step.fallback):
                step.awaits_start = others_start and query.wait_for_start_ms != 0
            if _ends_stay(query, step):
                record.ended_ms[prefix] = max(record.ended_ms.get(prefix, 0), _time_ms(step))


def queries_to_ask(query: Query, step: Call) -> tuple[str, ...]:
    """None, for most steps of the only query that starts the instance."""
    sharing = query.sharing.get(step.shared_prefix) if step.shared_prefix is not None else None
    if sharing and (_ends(step) or (isinstance(step, Start) and not step.decided)):
        return sharing.queries
    return sharing.starters if sharing and sharing.starters != (query.id,) else ()


def before_call(query: Query, step: Call, records: Records) -> SharingOutcome | None:
    """The outcome, if the records alone give it."""
    id = key_id(step.shared_prefix or "", step.change.key)
    suffix = max((each.suffix for each in _instances(step, *records.values())), default=0)
    may_move = not (isinstance(step, Start) and (step.decided or step.has_moved))
    if suffix and may_move and step.target.instance != suffixed_id(id, suffix):
        return Moved(id, suffix)
    if isinstance(step, Start):
        if ended := _ended_by_other(query, step, records):
            return ended
        takes_run = step.decided or step.if_running in ("UseExisting", "Update")
        return Claim() if takes_run and not step.has_claimed else None
    return Outdated() if _is_outdated(query, step, records) else None


def step_after(record: Record, step: Step, outcome: Claim | EndedByOther | Outdated) -> Step:
    """The step that takes this one's place."""
    if isinstance(outcome, Outdated):
        return Skip(change=step.change, reason="no instance: the run belongs to a later stay of the row")
    assert isinstance(step, Start)
    if isinstance(outcome, EndedByOther):
        return replace(step, id_was_ours=True, if_running="Wait" if outcome.must_wait else step.if_running)
    for own in _instances(step, record):
        own.started_ms, own.follows_run = max(own.started_ms, _time_ms(step)), step.id_was_ours
    return replace(step, has_claimed=True)


def source_order(step: Step) -> tuple[int, int]:
    """Sorts the steps of different queries, which have only the source's time in common."""
    return step.change.time_ms, 0 if isinstance(step, Start) else 2 if _ends(step) else 1


def is_behind(query: Query, step: Call, records: Records) -> bool:
    """Whether another query has a step in hand that this one must not overtake while the instance runs."""
    others = [record.steps for id, record in records.items() if id != query.id]
    if isinstance(step, Start):
        ahead = [] if step.decided else [each for steps in others for each in steps if _ends(each)]
    elif query.wait_for_start_ms == 0:
        return False
    else:
        # What a query has in hand counts only if its first step is earlier, so no two wait for each other.
        earlier = (steps for steps in others if steps and source_order(steps[0]) < source_order(step))
        in_hand = (each for steps in earlier for each in (steps[:1] if _ends(step) else steps))
        ahead = [each for each in in_hand if isinstance(each, Start) or _ends(each) or _ends(step)]
    return any(
        each.shared_prefix == step.shared_prefix and source_order(each) < source_order(step) for each in ahead
    )


def may_travel_together(query: Query, steps: Sequence[Step], records: Records) -> Sequence[Step]:
    """The first step, and those after it up to one that may be meant for another run."""
    later = takewhile(
        lambda each: not (isinstance(each, Raise) and is_behind(query, each, records)), steps[1:MAX_BATCH]
    )
    return [steps[0], *later]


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


def _ended_by_other(query: Query, step: Start, records: Records) -> EndedByOther | None:
    """None if the step has taken that in already."""
    others = [record for id, record in records.items() if id != query.id]
    endings = (record.ended_ms.get(step.shared_prefix or "", 0) for record in others)
    ended_ms = max((each for each in endings if each <= _time_ms(step)), default=0)
    started_ms = max((each.started_ms for each in _instances(step, *records.values())), default=0)
    if step.decided or not (ended_ms and started_ms):
        return None
    action = query.starts.get(step.target.role)
    is_default = step.if_running in ("UseExisting", "Update") and not (action and action.if_running)
    must_wait = is_default and started_ms <= ended_ms and not step.has_claimed
    is_ours = step.id_was_ours or not any(each.started_ms for each in _instances(step, *others))
    return EndedByOther(must_wait) if must_wait or not is_ours else None


def _is_outdated(query: Query, step: Call, records: Records) -> bool:
    if not (step.change.time_ms and _ends_stay(query, step)):
        return False
    others = _instances(step, *(record for id, record in records.items() if id != query.id))
    claims = [each for each in others if each.started_ms]
    may_be_early = step.awaits_start and len(claims) == 1 and not claims[0].follows_run
    margin_ms = max(_ANOTHER_STAY_MS, query.wait_for_start_ms or 0) if may_be_early else 0
    return any(each.started_ms > step.change.time_ms + margin_ms for each in claims)


def _instances(step: Call, *records: Record) -> list[Instance]:
    """What each of these records knows of the step's instance."""
    id = key_id(step.shared_prefix or "", step.change.key)
    return [each for record in records for each in record.instances.values() if each.has_id(id)]


def _time_ms(step: Step) -> int:
    """Never 0, which in a record means that nothing has happened."""
    return max(step.change.time_ms, 1)


def _ends_stay(query: Query, step: Step) -> bool:
    """A delete's event counts only if it is from a query that starts the instance."""
    if type(step) is not Raise:
        return isinstance(step, Cancel | Terminate)
    sharing = query.sharing.get(step.shared_prefix or "")
    return _ends(step) and not step.fallback and sharing is not None and query.id in sharing.starters


def _ends(step: Step) -> bool:
    return isinstance(step, Cancel | Terminate) or (step.change.after is None and not isinstance(step, Start))


def _is_starting(record: Record) -> bool:
    """Not if it waits for a start itself, which may be ours."""
    if record.steps and record.steps[0].awaits_start:
        return False
    has_add = any(entry.change and entry.change.before is None for entry in record.waiting)
    return has_add or any(isinstance(step, Start) for step in record.steps)
