"""Reads and swaps single values. Many keys share a call, and each gets an answer of its own."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from drasi_workflows.dapr.state import Found, Garbled, State, Stored, Write, WriteFailure
from drasi_workflows.errors import Unavailable
from drasi_workflows.store.batching import Batcher
from drasi_workflows.timing import retried

_LONE_WRITES_AT_ONCE = 8
# When the store takes no writes at all, every key lines up for a lone write, and waiting helps none of them.
_LONE_WRITE_WAIT_SECONDS = 2

_Outcome = bool | WriteFailure


class _NotTaken(Unavailable):
    """A write failed, though nobody else has written its key."""


class Values:
    def __init__(self, state: State, has_slack: Callable[[], bool]) -> None:
        self._state = state
        self._reads = Batcher(self._read_batch, calls_at_once=2, has_slack=has_slack)
        self._writes = Batcher(self._write_batch, calls_at_once=2, has_slack=has_slack)
        self._lone_writes = asyncio.Semaphore(_LONE_WRITES_AT_ONCE)

    async def read(self, key: str, expected_size: int = 0) -> Stored | Garbled | None:
        found = await self._reads.ask(key, expected_size)
        if isinstance(found, Unavailable):
            raise found
        return found

    async def swap(self, write: Write) -> bool:
        """False if another has written the key since its ETag was read; this write may have come first."""
        if await self._write_with_others(write):
            return True
        try:
            return await retried(partial(self._settle, write, self._write_with_others))
        except _NotTaken as failure:
            # Dapr refuses a whole request for some faults of one key, so the last try goes alone.
            with suppress(TimeoutError):
                return await self._settle(write, self._write_alone)
            raise failure from None

    async def close(self) -> None:
        await self._reads.close()
        await self._writes.close()

    async def _settle(self, write: Write, send: Callable[[Write], Awaitable[_Outcome]]) -> bool:
        """A bulk write can fail in part, and a conflict can look like an outage. Only a read tells."""
        found = await self.read(write.key)
        if isinstance(found, Stored) and found.text == write.text:
            return True
        if (found.etag if found else None) != write.etag:
            return False
        if outcome := await send(write):
            return True
        if isinstance(outcome, WriteFailure):
            raise _NotTaken(outcome.reason())
        raise _NotTaken("The state store takes no writes. Check that it is up and has room.")

    def _write_with_others(self, write: Write) -> Awaitable[_Outcome]:
        return self._writes.ask(write, len(write.text))

    async def _write_alone(self, write: Write) -> _Outcome:
        async with asyncio.timeout(_LONE_WRITE_WAIT_SECONDS):
            await self._lone_writes.acquire()
        try:
            return await self._state.write([write])
        finally:
            self._lone_writes.release()

    async def _read_batch(self, keys: list[str]) -> list[Found | None]:
        found = await retried(lambda: self._state.read(list(dict.fromkeys(keys))))
        return [found.get(key) for key in keys]

    async def _write_batch(self, writes: list[Write]) -> list[_Outcome]:
        return [await self._state.write(writes)] * len(writes)
