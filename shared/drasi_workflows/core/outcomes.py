"""What follows from the outcome of a call: which steps are done, and which take the place of the others."""

from collections.abc import Iterable
from itertools import dropwhile

from msgspec.structs import replace

from drasi_workflows.changes.keys import suffixed_id
from drasi_workflows.core import calls, sharing
from drasi_workflows.core.inputs_and_effects import (
    CallOutcome,
    Claim,
    Done,
    EndedByOther,
    Found,
    IdTaken,
    Moved,
    Outdated,
    Refused,
)
from drasi_workflows.core.record import Instance, Record
from drasi_workflows.core.steps import Call, Park, Raise, Skip, Start, Step, Target, Terminate
from drasi_workflows.dapr.api import STALLED_REASON, Status
from drasi_workflows.dapr.inbox_rules import never_read
from drasi_workflows.text import quoted

STILL_RUNNING = (
    "old run not ended: it outlasted WaitForEnd. End it and retry. "
    "If the workflow is meant to go on when its row leaves, set IfRunning: Update and retry"
)


def conclude(record: Record, count: int, outcome: CallOutcome) -> list[Step]:
    """Replaces the record's first steps with what follows from their outcome. Returns those that are done."""
    steps, step = record.steps[:count], record.steps[0]
    del record.steps[:count]
    done: list[Step] = []
    following: list[Step] = []
    match outcome:
        case Done():
            done = steps
            record.has_inbox = not isinstance(step, Start) and (record.has_inbox or count > 1)
        case Refused(reason):
            following = [_parked(each, reason) for each in steps]
        case Found(status) if status and status.state == "STALLED":
            following = [_parked(each, STALLED_REASON) for each in steps]
        case Moved(key_id, suffix) if isinstance(step, Call):
            record.steps[:0] = steps[1:]
            following = _moved(record, step, key_id=key_id, suffix=suffix)
        case Claim() | EndedByOther() | Outdated():
            following = [sharing.step_after(record, step, outcome)]
        case IdTaken() if isinstance(step, Start):
            following = [replace(step, decided=False, replaces=None, id_was_ours=False)]
        case Found(status) if isinstance(step, Start):
            # A start that was decided has happened if the run that it was to replace is gone.
            has_happened = step.decided and step.replaces is not None and status and not status.unregistered
            done, following = (steps, []) if has_happened else ([], _instead_of_start(record, step, outcome))
        case Found(status):
            done, following = _without_running_instance(record, steps, status)
    record.steps[:0] = following
    if isinstance(step, Start) and (done or (step.decided and isinstance(following[0], Skip))):
        record.last_starts[step.target.role] = step.ordinal, step.action
    for each in done:
        if not isinstance(each, Skip | Park):
            record.delivered_ordinal = max(record.delivered_ordinal, each.ordinal)
    return done


def _instead_of_start(record: Record, step: Start, found: Found) -> list[Step]:
    status = found.status
    if status and not status.finished:
        return _beside_running_instance(step)
    if step.after:
        return [replace(step, after=None)]
    if status is None:
        return [replace(step, decided=True)]
    if status.unregistered:
        if step.decided:
            name = quoted(step.target.workflow or "")
            return [_parked(step, f"workflow not registered: the app has none named {name}")]
    elif step.decided or not step.id_was_ours:
        return [_skipped(step, "adopted: an instance of this id has run already")]
    elif step.if_finished == "Skip" or (step.if_finished == "StartIfFailed" and status.state != "FAILED"):
        return [
            _skipped(step, f"instance finished: it is {status.state}, and IfFinished is {step.if_finished}")
        ]
    # Dapr would hand the results of the old run's activities to the new one.
    is_idle = status.state != "TERMINATED" if found.open_work == "unknown" else found.open_work == "none"
    if not is_idle:
        id = step.target.instance or ""
        old = next((each for each in record.instances.values() if each.id == id), Instance(id))
        return _moved(record, step, key_id=old.key_id or id, suffix=old.suffix + 1)
    # Dapr runs a finished id again, so which run this start replaces must be in the record before the call.
    return [replace(step, decided=True, replaces=status.created_at)]


def _beside_running_instance(step: Start) -> list[Step]:
    if step.after or (step.if_running == "Wait" and not step.decided):
        old = replace(step.target, instance=calls.instance_to_judge(step))
        return [_parked(replace(step, target=old), STILL_RUNNING)]
    if step.decided or step.if_running in ("UseExisting", "Update"):
        skip = _skipped(step, "instance running: the existing one is used")
        return [skip] if step.decided else [skip, *_update_or_start(step)]
    if step.if_running == "Park":
        return [_parked(step, "instance running: its id is in use, and IfRunning is Park")]
    end = Terminate(change=step.change, target=step.target, for_restart=True, frees_id=True)
    again = replace(step, id_was_ours=True, if_running="UseExisting", if_finished="StartAgain")
    return [_in_place_of(step, end), again]


def _update_or_start(start: Start) -> list[Step]:
    """The run can still end before the update reaches it, and the row needs its start after all."""
    match start.instead:
        case [Raise(fallback=None) as first, *rest]:
            return [replace(first, fallback=replace(start, instead=[])), *rest]
    return start.instead


def _moved(record: Record, step: Call, *, key_id: str, suffix: int) -> list[Step]:
    old, new = step.target, suffixed_id(key_id, suffix)
    for instance in record.instances.values():
        if instance.id == old.instance:
            instance.id, instance.key_id, instance.suffix = new, key_id, suffix
    _redirect([step, *record.steps], old, new)
    return [replace(step, has_moved=True) if isinstance(step, Start) else step]


def _without_running_instance(
    record: Record, steps: list[Step], status: Status | None
) -> tuple[list[Step], list[Step]]:
    """The steps that the instance received before it finished, and what IfMissing makes of the others."""
    first = steps[0]
    if isinstance(first, Terminate) and first.for_restart:
        return [], []
    unread = set(never_read(status if calls.uses_inbox(first, status) else None, [step.id for step in steps]))
    reason = (
        f"instance finished: it is {status.state}" if status else "no instance: none was started for this row"
    )
    received: list[Step] = []
    following: list[Step] = []
    for index, step in enumerate(steps):
        if isinstance(step, Skip | Park):
            (following or received).append(step)
        elif step.id not in unread:
            received.append(step)
        elif index and step.awaits_start:
            # Its wait is its own.
            return received, [*following, *steps[index:]]
        elif isinstance(step, Raise) and step.fallback and step.if_missing != "Start":
            # The start carries the row, so the rest of the update is void.
            later = [*steps[index + 1 :], *record.steps]
            record.steps[:] = dropwhile(lambda each: each.is_instead, later)
            return received, [*following, step.fallback]
        elif isinstance(step, Raise) and step.fallback:
            return received, [*following, *_start_first(record, step, step.fallback, steps[index + 1 :])]
        elif isinstance(step, Raise) and step.if_missing == "Park":
            following.append(_parked(step, f"{reason}, and IfMissing is Park"))
        else:
            following.append(_skipped(step, reason))
    return received, following


def _start_first(record: Record, step: Raise, start: Start, rest: list[Step]) -> list[Step]:
    """The row gets a new instance, which the steps that were planned for the old one now mean."""
    old, new = step.target, start.target
    assert new.instance
    stored = record.instances.setdefault(new.role, Instance(new.instance))
    if stored.id in (old.instance, new.instance):
        stored.id, stored.workflow, stored.current = new.instance, new.workflow, True
        stored.sent_bytes = len(start.payload)
    again = replace(step, fallback=None, if_missing="Skip")
    _redirect([again, *rest, *record.steps], old, new.instance)
    return [_in_place_of(step, replace(start, decided=start.decided and not step.attempt)), again, *rest]


def _redirect(steps: Iterable[Step], old: Target, instance: str) -> None:
    """Makes the steps that mean the old instance go to this one."""
    for step in steps:
        if isinstance(step, Skip | Park):
            continue
        if step.target == old or (old.instance and step.target.instance == old.instance):
            step.target, step.may_have_suffix = replace(step.target, instance=instance), False
        if isinstance(step, Start):
            step.after = instance if step.after and step.after == old.instance else step.after
            _redirect(step.instead, old, instance)
        elif isinstance(step, Raise) and step.fallback:
            _redirect([step.fallback], old, instance)


def _in_place_of(step: Call, other: Step) -> Step:
    place = ("ordinal", "action", "attempt", "is_instead", "shared_prefix")
    return replace(other, **{name: getattr(step, name) for name in place})


def _skipped(step: Call, reason: str) -> Skip:
    return Skip(change=step.change, reason=reason)


def _parked(step: Step, reason: str) -> Step:
    if isinstance(step, Skip | Park):
        return step
    return _in_place_of(step, Park(change=step.change, reason=reason, target=step.target))
