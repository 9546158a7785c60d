"""Gathers what many tasks ask at about the same time into few calls."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from drasi_workflows.errors import Unavailable

Ask = TypeVar("Ask")
Answer = TypeVar("Answer")

_MAX_COUNT = 128
_MAX_BYTES = 512 * 1024


class Batcher(Generic[Ask, Answer]):
    """It never waits for a batch to fill: asks pile up only while earlier calls are under way."""

    def __init__(self, call: Callable[[list[Ask]], Awaitable[Sequence[Answer]]], calls_at_once: int) -> None:
        self._call = call
        self._calls_at_once = calls_at_once
        self._asks: deque[tuple[Ask, int, asyncio.Future[Answer]]] = deque()
        self._senders: set[asyncio.Task[None]] = set()
        self._sending = 0
        self._starting = False

    def ask(self, ask: Ask, size: int = 0) -> Awaitable[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._asks.append((ask, size, answer))
        self._add_sender()
        return answer

    def _add_sender(self) -> None:
        if self._asks and not self._starting and self._sending < self._calls_at_once:
            self._sending, self._starting = self._sending + 1, True
            sender = asyncio.create_task(self._send())
            self._senders.add(sender)
            sender.add_done_callback(self._senders.discard)

    async def _send(self) -> None:
        self._starting = False
        try:
            while self._asks:
                batch = self._take()
                self._add_sender()
                try:
                    answers = await self._call([ask for ask, _, _ in batch])
                except Exception as error:
                    if isinstance(error, Unavailable):
                        # In an outage, those in line would only wait for one time-out after another.
                        batch += self._asks
                        self._asks.clear()
                    for _, _, future in batch:
                        if not future.done():
                            future.set_exception(error)
                else:
                    for (_, _, future), answer in zip(batch, answers, strict=True):
                        if not future.done():
                            future.set_result(answer)
        finally:
            self._sending -= 1

    def _take(self) -> list[tuple[Ask, int, asyncio.Future[Answer]]]:
        batch = [self._asks.popleft()]
        size = batch[0][1]
        while self._asks and len(batch) < _MAX_COUNT and (size := size + self._asks[0][1]) <= _MAX_BYTES:
            batch.append(self._asks.popleft())
        return batch
