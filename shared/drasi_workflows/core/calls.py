"""What a step needs, given its instance's status, and what follows from the outcome of its call."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Literal

from msgspec.structs import replace

from drasi_workflows.core.record import Instance, Record
from drasi_workflows.core.signals import CallOutcome, Done, Found, IdTaken, Refused
from drasi_workflows.core.steps import Call, Cancel, Park, Raise, Skip, Start, Step, Terminate
from drasi_workflows.dapr.api import STALLED_REASON, Status
from drasi_workflows.dapr.inbox_rules import must_wait, never_read
from drasi_workflows.envelope import MAX_BATCH, Envelope, envelope
from drasi_workflows.text import quoted


def first_call(steps: Sequence[Step]) -> Sequence[Step]:
    """The first step, and those after it that can travel in the same raise."""
    first = steps[0]
    if not (isinstance(first, Raise) and first.inbox):
        return steps[:1]

    def joins(step: Step) -> bool:
        # A cancel travels alone. In the same raise it would overtake the events before it.
        if isinstance(step, Raise):
            return step.inbox and step.target.instance == first.target.instance
        return isinstance(step, Skip)

    return list(takewhile(joins, islice(steps, MAX_BATCH)))


def envelopes(query: str, steps: Sequence[Step]) -> list[Envelope]:
    return [_envelope(query, step) for step in steps if isinstance(step, Raise | Cancel)]


def _envelope(query: str, step: Raise | Cancel) -> Envelope:
    change = step.change
    meta = {"query": query, "key": change.key, "op": change.op, "sequence": change.sequence}
    kind: Literal["cancel", "message"] = "cancel" if isinstance(step, Cancel) else "message"
    return envelope(step.id, kind, step.event or "", step.payload, meta, sender=f"{query}/{change.key}")


def judge(steps: Sequence[Step], status: Status | None) -> Literal["call", "wait"] | Found:
    """What to do about a `first_call`, having read its instance's status."""
    step = steps[0]
    if isinstance(step, Start):
        if step.decided:
            is_free = status is None or (status.finished and status.created_at == step.replaces)
            return "call" if is_free else Found(status)
        is_running = status is not None and not status.finished and not _is_stalled(status)
        return "wait" if is_running and step.if_running == "Wait" else Found(status)
    if status is None or status.finished or _is_stalled(status):
        return Found(status)
    return (
        "wait"
        if isinstance(step, Raise) and step.inbox and must_wait(status, envelopes("", steps))
        else "call"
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
        case Refused(reason):
            following = [_parked(each, reason) for each in steps]
        case Found(status) if status and _is_stalled(status):
            following = [_parked(each, STALLED_REASON) for each in steps]
        case IdTaken() if isinstance(step, Start):
            following = [replace(step, decided=False, replaces=None, id_was_ours=False)]
        case Found(status) if isinstance(step, Start):
            # A start that was decided has happened if the run that it was to replace is gone.
            has_happened = step.decided and step.replaces is not None and status and not status.unregistered
            done, following = (steps, []) if has_happened else ([], _instead_of_start(step, status))
        case Found(status):
            done, following = _without_running_instance(record, steps, status)
    record.steps[:0] = following
    for each in done:
        if not isinstance(each, Skip | Park):
            record.delivered_ordinal = max(record.delivered_ordinal, each.ordinal)
    return done


def unregistered(step: Start) -> str:
    return f"workflow not registered: the app has none named {quoted(step.target.workflow or '')}"


def _instead_of_start(step: Start, status: Status | None) -> list[Step]:
    if status is None:
        return [replace(step, decided=True)]
    if not status.finished:
        if step.decided or step.if_running == "UseExisting":
            return [
                _skipped(step, "instance running: the existing one is used"),
                *([] if step.decided else step.instead),
            ]
        if step.if_running == "Park":
            return [_parked(step, "instance running: its id is in use, and IfRunning is Park")]
        end = Terminate(change=step.change, ordinal=step.ordinal, target=step.target, for_restart=True)
        end.action, end.attempt = step.action, step.attempt
        return [end, replace(step, id_was_ours=True, if_running="UseExisting", if_finished="StartAgain")]
    if status.unregistered:
        if step.decided:
            return [_parked(step, unregistered(step))]
    elif step.decided or not step.id_was_ours:
        return [_skipped(step, "adopted: an instance of this id has run already")]
    elif step.if_finished == "Skip" or (step.if_finished == "StartIfFailed" and status.state != "FAILED"):
        return [
            _skipped(step, f"instance finished: it is {status.state}, and IfFinished is {step.if_finished}")
        ]
    # Dapr runs a finished id again, so which run this start replaces must be in the record before the call.
    return [replace(step, decided=True, replaces=status.created_at)]


def _without_running_instance(
    record: Record, steps: list[Step], status: Status | None
) -> tuple[list[Step], list[Step]]:
    """The steps that the instance received before it finished, and what IfMissing makes of the others."""
    first = steps[0]
    if isinstance(first, Terminate) and first.for_restart:
        return [], []
    uses_inbox = isinstance(first, Cancel) or (isinstance(first, Raise) and first.inbox)
    unread = set(never_read(status if uses_inbox else None, [step.id for step in steps]))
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
        elif isinstance(step, Raise) and step.fallback:
            rest = steps[index + 1 :]
            return received, [*following, *_start_first(record, step, step.fallback, rest), *rest]
        elif isinstance(step, Raise | Cancel) and step.if_missing == "Park":
            following.append(_parked(step, f"{reason}, and IfMissing is Park"))
        else:
            following.append(_skipped(step, reason))
    return received, following


def _start_first(record: Record, step: Raise, start: Start, rest: list[Step]) -> list[Step]:
    """The row gets a new instance, which the steps that were planned for the old one now mean."""
    old, new = step.target, start.target
    assert new.instance
    stored = record.instances.get(new.role)
    if stored is None or stored.id == old.instance:
        record.instances[new.role] = Instance(new.instance, new.workflow, sent_bytes=len(start.payload))
    again = replace(step, fallback=None, if_missing="Skip")
    for each in (again, *rest, *record.steps):
        if isinstance(each, Raise | Cancel | Terminate) and each.target == old:
            each.target = replace(old, instance=new.instance)
    start = replace(start, ordinal=step.ordinal, action=step.action, attempt=step.attempt)
    return [replace(start, decided=False) if step.attempt else start, again]


def _is_stalled(status: Status) -> bool:
    return status.state == "STALLED"


def _skipped(step: Call, reason: str) -> Skip:
    return Skip(change=step.change, reason=reason)


def _parked(step: Step, reason: str) -> Step:
    if isinstance(step, Skip | Park):
        return step
    place = {"ordinal": step.ordinal, "action": step.action, "attempt": step.attempt}
    return Park(change=step.change, reason=reason, target=step.target, **place)
