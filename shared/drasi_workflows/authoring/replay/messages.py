"""Taking messages from the inbox, and closing a name without losing one."""

from contextlib import suppress
from typing import Any

from drasi_workflows.authoring import sdk
from drasi_workflows.authoring.errors import Cancelled, InvalidValue
from drasi_workflows.authoring.replay import waiting
from drasi_workflows.authoring.replay.inbox import Message, with_type
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps, Wait


def receive(run: Run, name: str, *, type: Any, timeout: waiting.Timeout) -> Steps[Message[Any]]:
    return (yield from receive_all(run, name, type=type, limit=1, timeout=timeout))[0]


def receive_all(
    run: Run, name: str, *, type: Any, limit: int | None, timeout: waiting.Timeout
) -> Steps[list[Message[Any]]]:
    if limit is not None and limit < 1:
        raise ValueError("The limit of receive_all must be 1 or more. Leave it out to take all.")
    queue = run.inbox.queue(name)
    run.inbox.reopen(name)
    yield from waiting.until(run, queue.__len__, timeout, f"the message {name!r}")
    taken = [with_type(queue.take_message(name), type)]
    # A message that does not fit is left for the next call, so that its error costs no other.
    with suppress(InvalidValue):
        while queue and len(taken) != limit:
            taken.append(with_type(queue.first_message(name), type))
            queue.take()
    return taken


def close(run: Run, name: str) -> Steps[bool]:
    queue = run.inbox.queue(name)
    run.scheduler.raise_if_cancelled()
    if not queue:
        run.inbox.reopen(name)
        run.inbox.closed.append(name)
        try:
            yield from await_accepted_events(run)
        except Cancelled:
            run.inbox.reopen(name)
            raise
    if queue:
        run.inbox.reopen(name)
    return name in run.inbox.closed


def await_accepted_events(run: Run) -> Steps[None]:
    """A timer's event queues behind every event that Dapr accepted before senders could see "closing"."""
    barrier = sdk.create_barrier(run.context)
    run.history.add_step()
    yield Wait(lambda: barrier.is_complete, task=barrier)
