"""After a call with no definite answer, lets one call through at a time until one succeeds.

An engine in trouble takes events and then fails to say so, and each such raise is later repeated.
"""

import asyncio
from collections.abc import Awaitable, Callable

from drasi_workflows.errors import Unavailable, Unclear


class Breaker:
    def __init__(self) -> None:
        self._doubt: Unclear | None = None
        self._trial = asyncio.Lock()

    async def call(self, call: Callable[[], Awaitable[None]]) -> None:
        if doubt := self._doubt:
            async with self._trial:
                if self._doubt is doubt:
                    return await self._note(call)
            if self._doubt:
                raise Unavailable(str(self._doubt))
        return await self._note(call)

    async def _note(self, call: Callable[[], Awaitable[None]]) -> None:
        try:
            await call()
        except Unclear as error:
            self._doubt = error
            raise
        self._doubt = None
