"""Gathers what many tasks ask at about the same time into few calls."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from drasi_workflows.errors import Stopping, Unavailable
from drasi_workflows.tasks import Tasks

Ask = TypeVar("Ask")
Answer = TypeVar("Answer")

_MAX_COUNT = 128
_MAX_BYTES = 512 * 1024
_GATHER_SECONDS = 0.05

_Asked = tuple[Ask, int, asyncio.Future[Answer]]
"""With its size."""


class Batcher(Generic[Ask, Answer]):
    """Asks pile up while earlier calls are under way, and for a moment more if `has_slack` says that is free."""

    def __init__(
        self,
        call: Callable[[list[Ask]], Awaitable[Sequence[Answer]]],
        calls_at_once: int,
        has_slack: Callable[[], bool] = lambda: False,
    ) -> None:
        self._call = call
        self._calls_at_once = calls_at_once
        self._has_slack = has_slack
        self._asks: deque[_Asked[Ask, Answer]] = deque()
        self._senders = Tasks()
        self._gathering = self._is_closed = False

    def ask(self, ask: Ask, size: int = 0) -> Awaitable[Answer]:
        if self._is_closed:
            raise Stopping
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._asks.append((ask, size, answer))
        self._add_sender()
        return answer

    async def close(self) -> None:
        """Whoever still waits for an answer gets Stopping."""
        self._is_closed = True
        _fail(self._take_all(), Stopping())
        await self._senders.close()

    def _add_sender(self) -> None:
        if self._asks and not self._gathering and len(self._senders) < self._calls_at_once:
            self._gathering = True
            self._senders.start(self._send()).add_done_callback(self._sent)

    def _sent(self, sender: asyncio.Task[None]) -> None:
        if not sender.cancelled():
            self._add_sender()

    async def _send(self) -> None:
        if len(self._asks) < _MAX_COUNT and self._has_slack():
            await asyncio.sleep(_GATHER_SECONDS)
        batch, self._gathering = self._take(), False
        self._add_sender()
        try:
            answers = await self._call([ask for ask, _, _ in batch]) if batch else []
        except asyncio.CancelledError:
            _fail(batch, Stopping())
            raise
        except Exception as error:
            # In an outage, those in line would only wait for one time-out after another.
            _fail(batch + self._take_all() if isinstance(error, Unavailable) else batch, error)
        else:
            for (_, _, future), answer in zip(batch, answers, strict=True):
                if not future.done():
                    future.set_result(answer)

    def _take(self) -> list[_Asked[Ask, Answer]]:
        batch: list[_Asked[Ask, Answer]] = []
        size = 0
        while self._asks and len(batch) < _MAX_COUNT:
            size += self._asks[0][1]
            if batch and size > _MAX_BYTES:
                break
            batch.append(self._asks.popleft())
        return batch

    def _take_all(self) -> list[_Asked[Ask, Answer]]:
        batch, self._asks = list(self._asks), deque()
        return batch


def _fail(batch: list[_Asked[Ask, Answer]], error: Exception) -> None:
    for _, _, future in batch:
        if not future.done():
            future.set_exception(error)
