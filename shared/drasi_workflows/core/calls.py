"""What a step needs, given its instance's status: a call, a wait, or neither."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Literal

from drasi_workflows.core.inputs_and_effects import Found, Refused
from drasi_workflows.core.steps import Call, Cancel, Raise, Skip, Start, Step, Terminate
from drasi_workflows.dapr.api import Status
from drasi_workflows.dapr.inbox_rules import never_read, reads_inbox
from drasi_workflows.envelope import MAX_BATCH, read_status

_NO_INBOX = "no inbox: it is not a kit workflow. Remove Inbox: true, and retry"
_NO_CANCEL = "no inbox: only a kit workflow can be cancelled. Use TerminateWorkflow or RaiseEvent, and retry"

Verdict = Literal["call", "wait", "wait for end"] | Found | Refused
"""WaitForEnd limits the second kind of wait. After that, the outcome is the status that was `Found`."""


def instance_to_judge(step: Call) -> str | None:
    return (isinstance(step, Start) and step.after) or step.target.instance


def judge(step: Call, status: Status | None) -> Verdict:
    if isinstance(step, Start):
        return _judge_start(step, status)
    if not (status and status.is_live):
        return Found(status)
    if isinstance(step, Raise) and step.inbox is not False:
        if status.state == "PENDING":
            return "wait"
        if step.inbox and not reads_inbox(status):
            return Refused(_NO_CANCEL if isinstance(step, Cancel) else _NO_INBOX)
    return "call"


def _judge_start(step: Start, status: Status | None) -> Verdict:
    if step.decided and not step.after:
        if status is None or (status.finished and status.created_at == step.replaces):
            return "call"
        # It may be our own start, whose workflow name is still to prove known.
        return "wait for end" if status.state == "PENDING" else Found(status)
    if not (status and status.is_live):
        return Found(status)
    if step.if_running == "Wait":
        # An operator who retries it is told at once.
        return Found(status) if step.attempt else "wait for end"
    is_shared = step.shared_prefix is not None
    takes_over = step.if_running == "Update" or (is_shared and step.if_running == "UseExisting")
    return "wait for end" if takes_over and _may_be_ending(step, status) else Found(status)


def _may_be_ending(step: Start, status: Status) -> bool:
    """By itself, or by the hand of another query, whose terminate begins with a pause."""
    inbox = read_status(status.custom_status)
    events = ["", *(each.event or "" for each in step.instead if isinstance(each, Raise))]
    return status.state == "SUSPENDED" or any(map(inbox.has_closed, events))


def is_halting(step: Call, status: Status | None) -> bool:
    """A terminate whose run is paused must go through with it: nobody else would end the pause."""
    return isinstance(step, Terminate) and status is not None and status.state == "SUSPENDED"


def meets_pause(step: Call, status: Status) -> bool:
    """Whether another query may be terminating the run, which would then never see this event."""
    return type(step) is Raise and step.shared_prefix is not None and status.state == "SUSPENDED"


def would_replace(step: Call, status: Status | None) -> bool:
    """Whether a start may take the id of this run, which depends on the work that the run left open."""
    is_undecided = isinstance(step, Start) and step.id_was_ours and not (step.decided or step.after)
    return is_undecided and status is not None and status.finished


def uses_inbox(step: Step, status: Status | None) -> bool:
    """Of an instance that has ended, it is enough that it may have."""
    if not isinstance(step, Raise) or step.inbox is False:
        return False
    return status is None or not status.is_live or reads_inbox(status)


def has_missed(step: Step, status: Status | None) -> bool:
    """Whether the instance is missing, or has finished without receiving the step."""
    is_over = status is None or status.finished
    return is_over and bool(never_read(status if uses_inbox(step, status) else None, [step.id]))


def first_call(steps: Sequence[Step], status: Status | None) -> Sequence[Step]:
    """The first step, and those after it that can travel in the same raise."""
    first = steps[0]
    # A cancel travels alone. In the same raise it would overtake the events before it.
    if type(first) is not Raise or not uses_inbox(first, status):
        return steps[:1]

    def joins(step: Step) -> bool:
        if type(step) is Raise:
            return step.inbox is not False and step.target.instance == first.target.instance
        return isinstance(step, Skip)

    return list(takewhile(joins, islice(steps, MAX_BATCH)))
