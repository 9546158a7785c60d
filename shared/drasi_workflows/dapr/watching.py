"""Dapr accepts most calls before they take effect. Only the status shows what became of them."""

import asyncio
from collections.abc import Callable

from drasi_workflows.dapr.api import Engine, Status
from drasi_workflows.errors import RetryLater, Unavailable
from drasi_workflows.timing import pauses, stopwatch


async def watch(
    engine: Engine,
    instance: str,
    *,
    until: Callable[[Status | None], bool],
    seconds: float,
    otherwise: str = "It has not reacted yet.",
) -> Status | None:
    """Reads the status until it meets the condition. After `seconds` this raises a plain RetryLater."""
    deadline, waits = stopwatch() + seconds, pauses(0.01, 0.25)
    while True:
        try:
            if until(status := await engine.status(instance)):
                return status
            obstacle = otherwise
        except Unavailable as error:
            obstacle = str(error)
        if stopwatch() >= deadline:
            raise RetryLater(f"It is not known what became of a call to a workflow. {obstacle}")
        await asyncio.sleep(next(waits))
