"""After a call with no definite answer, lets one call through at a time until one succeeds.

An engine in trouble takes events and then fails to say so, and each such raise is later repeated.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from drasi_workflows.errors import Unavailable, Unclear

T = TypeVar("T")

_TRIAL_SECONDS = 0.5


class Breaker:
    def __init__(self) -> None:
        self.doubt: Unclear | None = None
        self._trial: asyncio.Future[None] | None = None
        """Done when the one call that was let through has ended, or has taken too long to wait for."""

    async def call(self, call: Callable[[], Awaitable[T]]) -> T:
        if not self.doubt:
            return await self._note(call)
        if self._trial:
            await asyncio.shield(self._trial)
            if self.doubt:
                raise Unavailable(str(self.doubt))
            return await self._note(call)
        loop = asyncio.get_running_loop()
        trial = self._trial = loop.create_future()

        def stop_waiting() -> None:
            if not trial.done():
                trial.set_result(None)

        timer = loop.call_later(_TRIAL_SECONDS, stop_waiting)
        try:
            return await self._note(call)
        finally:
            self._trial = None
            timer.cancel()
            stop_waiting()

    async def _note(self, call: Callable[[], Awaitable[T]]) -> T:
        try:
            result = await call()
        except Unclear as error:
            self.doubt = error
            raise
        self.doubt = None
        return result
