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
        self._doubt: Unclear | None = None
        self._doubted: str | None = None
        self._trial: asyncio.Future[None] | None = None
        """Done when the one call that was let through has ended, or has taken too long to wait for."""

    @property
    def is_blocked(self) -> bool:
        return self._trial is not None and self._trial.done()

    async def call(self, instance: str, call: Callable[[], Awaitable[T]]) -> T:
        # An instance that hangs by itself must not be what all others wait for.
        if not self._doubt or instance == self._doubted:
            return await self._note(instance, call)
        if self._trial:
            await asyncio.shield(self._trial)
            if self._doubt:
                raise Unavailable(str(self._doubt))
            return await self._note(instance, call)
        loop = asyncio.get_running_loop()
        trial = self._trial = loop.create_future()

        def stop_waiting() -> None:
            if not trial.done():
                trial.set_result(None)

        timer = loop.call_later(_TRIAL_SECONDS, stop_waiting)
        try:
            return await self._note(instance, call)
        finally:
            self._trial = None
            timer.cancel()
            stop_waiting()

    async def _note(self, instance: str, call: Callable[[], Awaitable[T]]) -> T:
        try:
            result = await call()
        except Unclear as error:
            self._doubt, self._doubted = error, instance
            raise
        self._doubt = None
        return result
