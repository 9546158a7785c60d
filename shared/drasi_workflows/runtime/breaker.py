"""After a call with no definite answer, lets calls through singly until one is answered.

An engine in trouble takes events and then fails to say so, and each such raise is later repeated.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from drasi_workflows.errors import DrasiWorkflowsError, RetryLater, Unavailable, Unclear

T = TypeVar("T")

_TRIAL_SECONDS = 0.5


class Breaker:
    def __init__(self) -> None:
        self._doubt = ""
        self._suspects: set[str] = set()
        """The instances whose calls got no definite answer, since any call last got one."""
        self._trials: dict[bool, asyncio.Task[None]] = {}
        """Each ends when the call that was let through has ended, or has taken too long to wait for.

        Suspects have a trial of their own, so that those which hang by themselves hold up no other instance.
        """

    @property
    def is_blocked(self) -> bool:
        return False in self._trials and self._trials[False].done()

    async def call(self, instance: str, call: Callable[[], Awaitable[T]]) -> T:
        if not self._suspects:
            return await self._note(instance, call)
        is_suspect = instance in self._suspects
        if trial := self._trials.get(is_suspect):
            await asyncio.wait([trial])
            if self._suspects:
                raise Unavailable(self._doubt)
            return await self._note(instance, call)
        self._trials[is_suspect] = asyncio.create_task(asyncio.sleep(_TRIAL_SECONDS))
        try:
            return await self._note(instance, call)
        finally:
            self._trials.pop(is_suspect).cancel()

    async def _note(self, instance: str, call: Callable[[], Awaitable[T]]) -> T:
        try:
            result = await call()
        except Unclear as error:
            self._doubt = str(error)
            self._suspects.add(instance)
            raise
        except DrasiWorkflowsError as error:
            # A refusal is a definite answer too.
            if not isinstance(error, RetryLater):
                self._suspects.clear()
            raise
        self._suspects.clear()
        return result
