"""Starting an instance under an id that may have been used before."""

import asyncio
import itertools
import json
from contextlib import suppress
from typing import Any, Literal, get_args

from drasi_workflows.authoring.client.connection import PatientEngine
from drasi_workflows.authoring.errors import Rejected
from drasi_workflows.dapr.api import InstanceExists
from drasi_workflows.errors import Unavailable

Reuse = Literal["never", "after_failure", "when_finished", "terminate_running"]
_READS_WHILE_PENDING = 40


async def start(
    engine: PatientEngine,
    name: str,
    instance_id: str,
    *,
    input: Any,
    reuse: Reuse,
    exist_ok: bool,
    request_id: str | None,
) -> None:
    if reuse not in get_args(Reuse):
        raise ValueError(f"{reuse!r} is not a reuse policy. Use one of {', '.join(get_args(Reuse))}.")
    payload = b"" if input is None else json.dumps(input).encode()
    for pause in engine.deadline.pauses():
        await asyncio.sleep(pause)
        # Dapr runs a finished id again, so a start is never the test for whether it exists.
        found = await engine.describe(instance_id)
        if request_id and found.is_pending:
            continue
        if request_id and found.published.get("request") == request_id:
            return
        if found.is_running and reuse == "terminate_running":
            await engine.terminate(instance_id, None)
            continue
        is_free = found.outcome not in ("running", "held", "stalled") and reuse != "never"
        if found.outcome == "missing" or (
            is_free and (reuse, found.outcome) != ("after_failure", "completed")
        ):
            with suppress(InstanceExists):
                await engine.start(name, instance_id, payload)
                return
        elif exist_ok:
            return
        else:
            raise Rejected(
                f"The id {instance_id!r} is taken by an instance ({found.outcome}), and reuse is {reuse!r}. "
                "Use another id or another reuse policy, or pass exist_ok=True."
            )
    raise Unavailable(
        f"The id {instance_id!r} was still busy after {engine.deadline.seconds:g} s. Try again."
    )


async def run_id(engine: PatientEngine, instance_id: str) -> str | None:
    """A workflow publishes it in its first turn. The start has happened, so a failure to learn it is no error."""
    with suppress(Unavailable):
        for pause in itertools.islice(engine.deadline.pauses(), _READS_WHILE_PENDING):
            await asyncio.sleep(pause)
            if not (found := await engine.describe(instance_id)).is_pending:
                return found.run_id
    return None
