"""What the first step needs, given its instance's status, and how its result enters the record. Pure."""

from enum import Enum
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from drasi_workflows.changes.change import Change
from drasi_workflows.dapr.api import STALLED_REASON, Status
from drasi_workflows.dapr.inbox_rules import must_wait, never_read
from drasi_workflows.decision import NO_PAYLOAD, Decision
from drasi_workflows.ledger.positions import DUPLICATE
from drasi_workflows.ledger.record import Instance, Note, Record, Step
from drasi_workflows.text import quoted

_MAX_NOTES = 10


class Edit(NamedTuple):
    """Replaces the first `replaced` steps."""

    replaced: int
    steps: list[Step]


class Verdict(Enum):
    CALL = "call"
    WAIT = "wait"


def group(steps: list[Step]) -> list[Step]:
    """The first step, and those after it that can travel in the same raise."""
    first = steps[0]
    if not first.inbox or first.kind == "cancel":
        return [first]

    def joins(step: Step) -> bool:
        # A cancel travels alone. In the same raise it would overtake the events before it.
        return step.done or (step.inbox and step.kind == "raise" and step.instance == first.instance)

    return list(takewhile(joins, steps))


def judge(steps: list[Step], status: Status | None) -> Edit | Verdict:
    """`steps` is a `group`."""
    step = steps[0]
    if step.kind == "start":
        return _judge_armed(step, status) if step.armed else _judge_start(step, status)
    if status is None or status.finished:
        return not_running(steps, status)
    if status.state == "STALLED":
        return parked(steps, STALLED_REASON)
    messages = [{"kind": "message", "name": each.event or ""} for each in steps if not each.done]
    if step.inbox and step.kind == "raise" and must_wait(status, messages):
        return Verdict.WAIT
    return Verdict.CALL


def _judge_start(step: Step, status: Status | None) -> Edit | Verdict:
    if status is None:
        return Edit(1, [replace(step, armed=True)])
    if not status.finished:
        if step.if_running == "UseExisting":
            return _left_alone(step, status)
        if status.state == "STALLED":
            return parked([step], STALLED_REASON)
        if step.if_running == "Wait":
            return Verdict.WAIT
        if step.if_running == "Park":
            return parked([step], "instance running: its id is in use, and IfRunning is Park")
        end = replace(step, kind="terminate", payload=NO_PAYLOAD, restarting=True)
        return Edit(1, [end, replace(step, known=True, if_running="UseExisting", if_finished="StartAgain")])
    if not status.unregistered:
        if not step.known:
            return _left_alone(step, status)
        if step.if_finished == "Skip" or (step.if_finished == "StartIfFailed" and status.state != "FAILED"):
            reason = f"instance finished: it is {status.state}, and IfFinished is {step.if_finished}"
            return Edit(1, [_skipped(step, reason)])
    # Dapr runs a finished id again, so which run this start replaces must be in the record before the call.
    return Edit(1, [replace(step, armed=True, replaces=status.created_at)])


def _judge_armed(step: Step, status: Status | None) -> Edit | Verdict:
    if status is None or (status.finished and status.created_at == step.replaces):
        return Verdict.CALL
    if status.unregistered or step.replaces is not None:
        return started(step, status)
    return _left_alone(step, status)


def started(step: Step, status: Status | None) -> Edit:
    if status and status.unregistered:
        reason = f"workflow not registered: the app has none named {quoted(step.workflow or '')}"
        return parked([step], reason)
    return delivered([step])


def _left_alone(step: Step, status: Status) -> Edit:
    if status.finished:
        return Edit(1, [_skipped(step, "adopted: an instance of this id has run already")])
    return Edit(1, [_skipped(step, "instance running: the existing one is used")])


def delivered(steps: list[Step]) -> Edit:
    return Edit(len(steps), [replace(step, done=True) for step in steps])


def parked(steps: list[Step], reason: str) -> Edit:
    return Edit(len(steps), [step if step.done else _to_park(step, reason) for step in steps])


def not_running(steps: list[Step], status: Status | None) -> Edit:
    """Applies IfMissing to the steps that the instance did not receive before it finished."""
    if steps[0].restarting:
        return Edit(1, [])
    unread = never_read(status if steps[0].inbox else None, [step.id for step in steps])
    reason = (
        f"instance finished: it is {status.state}" if status else "no instance: none was started for this row"
    )
    result = []
    for index, step in enumerate(steps):
        if step.done or step.id not in unread:
            result.append(replace(step, done=True))
        elif step.fallback:
            again = replace(step, fallback=None, if_missing="Skip", instance=step.fallback.instance)
            return Edit(index + 1, [*result, step.fallback, again])
        elif step.if_missing == "Park" and step.kind != "terminate":
            result.append(_to_park(step, f"{reason}, and IfMissing is Park"))
        else:
            result.append(_skipped(step, reason))
    return Edit(len(steps), result)


def _skipped(step: Step, reason: str) -> Step:
    return replace(step, kind="skip", done=True, reason=reason, event=None, payload=NO_PAYLOAD, fallback=None)


def _to_park(step: Step, reason: str) -> Step:
    return replace(
        step, kind="park", reason=reason, event=None, payload=NO_PAYLOAD, fallback=None, inbox=False
    )


def apply_edit(record: Record, edit: Edit) -> None:
    last = record.steps[edit.replaced - 1]
    record.steps[: edit.replaced] = edit.steps
    record.progress += 1
    if last.fallback and any(step.kind == "start" for step in edit.steps):
        _follow_fallback(record, last, last.fallback)


def _follow_fallback(record: Record, raised: Step, start: Step) -> None:
    """The row has a new instance, which the steps planned for the old one now mean."""
    assert start.instance
    stored = record.instances.get(start.slot)
    if stored is None or stored.id == raised.instance:
        record.instances[start.slot] = Instance(start.instance, start.workflow)
    for step in record.steps:
        if (
            step.kind != "start"
            and not step.done
            and (step.slot, step.instance) == (raised.slot, raised.instance)
        ):
            step.instance = start.instance


def take_done(record: Record) -> list[Step]:
    """Removes the steps at the front that are done."""
    steps, count = record.steps, 0
    for step in steps:
        if not step.done:
            break
        count += 1
        if step.turn > record.delivered_turn and step.kind not in ("skip", "park"):
            record.delivered_turn = step.turn
    done, record.steps = steps[:count], steps[count:]
    return done


def note(record: Record, done: list[Step], now_ms: int) -> None:
    """Keeps the latest decisions for `explain`."""
    for step in done:
        change = step.change
        record.notes.append(
            Note(now_ms, change.id, change.sequence, change.op, step.kind, step.instance, step.reason)
        )
    if len(record.notes) > _MAX_NOTES:
        # What became of the row's add is why it has a workflow or none, so that note stays longest.
        adds = [each for each in record.notes if each.op == "added" and each.reason != DUPLICATE]
        latest = record.notes[-_MAX_NOTES:]
        record.notes = latest if not adds or adds[-1] in latest else [adds[-1], *latest[1:]]


def duplicate(change: Change) -> Step:
    return Step("skip", change, done=True, reason=DUPLICATE)


def decision(query: str, step: Step) -> Decision:
    if step.kind == "skip":
        return Decision(query, step.change.key, "skip", reason=step.reason)
    return Decision(
        query, step.change.key, step.kind, step.workflow, step.instance, step.event, step.payload, step.reason
    )
