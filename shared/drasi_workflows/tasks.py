"""Background tasks that end with their owner."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def close(self, grace_seconds: float = 0) -> None:
        """Cancels those that have not ended within the grace, and returns when none is left."""
        if self._running and grace_seconds:
            await asyncio.wait(self._running, timeout=grace_seconds)
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)
