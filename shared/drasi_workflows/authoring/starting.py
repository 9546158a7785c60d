"""Starting an instance under an id that may have been used before."""

from typing import Any, Literal, get_args

from drasi_workflows.authoring.connection import Connection, Deadline
from drasi_workflows.authoring.errors import Rejected
from drasi_workflows.errors import Unavailable

Reuse = Literal["never", "after_failure", "when_finished", "terminate_running"]


def start(
    connection: Connection,
    name: str,
    instance_id: str,
    input: Any,
    *,
    reuse: Reuse,
    exist_ok: bool,
    request_id: str | None,
    deadline: Deadline,
) -> None:
    if reuse not in get_args(Reuse):
        raise ValueError(f"{reuse!r} is not a reuse policy. Use one of {', '.join(get_args(Reuse))}.")
    for _ in deadline.ticks():
        # Dapr runs a finished id again, so a start is never the test for whether it exists.
        found = connection.describe(instance_id, deadline)
        if request_id and found.is_pending:
            continue
        if request_id and found.published.get("request") == request_id:
            return
        if found.is_running and reuse == "terminate_running":
            connection.terminate(instance_id, deadline)
            continue
        is_free = not found.is_running and reuse != "never"
        if found.outcome == "missing" or (
            is_free and (reuse, found.outcome) != ("after_failure", "completed")
        ):
            if connection.start(name, instance_id, input, deadline):
                return
        elif exist_ok:
            return
        else:
            raise Rejected(
                f"The id {instance_id!r} is taken by an instance ({found.outcome}), and reuse is {reuse!r}. "
                "Use another id or another reuse policy, or pass exist_ok=True."
            )
    raise Unavailable(f"The id {instance_id!r} was still busy after {deadline.seconds:g} s. Try again.")
