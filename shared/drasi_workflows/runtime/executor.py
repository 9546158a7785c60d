"""Runs the core for one key: load, decide, store, report, perform. `plan` and production differ only in adapters."""

from collections.abc import Callable, Sequence
from typing import Protocol

from drasi_workflows.config import Query
from drasi_workflows.core.inputs_and_effects import (
    CallOutcome,
    Effect,
    Input,
    Moment,
    Perform,
    Report,
    Result,
)
from drasi_workflows.core.machine import decide
from drasi_workflows.core.record import Record
from drasi_workflows.core.steps import Step

MayCall = Callable[[], bool]
"""Whether the lease is sure to outlast a call that begins now."""


class Storage(Protocol):
    """Of one record."""

    async def load(self) -> Record: ...

    async def save(self) -> bool:
        """Stores the record that was loaded last. False if another handler has written it since."""


class Performer(Protocol):
    async def perform(
        self, query: Query, steps: Sequence[Step], may_call: MayCall
    ) -> tuple[int, CallOutcome] | None:
        """Does the first step, or several. Returns how many, and their outcome; or None if they must wait."""


class InMemory:
    def __init__(self, key: str) -> None:
        self.record = Record(key)

    async def load(self) -> Record:
        return self.record

    async def save(self) -> bool:
        return True


class Executor:
    def __init__(
        self, query: Query, storage: Storage, performer: Performer, report: Callable[[Step], object]
    ) -> None:
        self.result: Result | None = None
        """Of the last call, until it is stored."""
        self._query = query
        self._storage = storage
        self._performer = performer
        self._report = report
        self._in_doubt: list[Effect] = []
        """The effects of a write that carried the result, and that may have landed although it seemed to fail."""

    async def advance(
        self, gather: Callable[[Record], tuple[Sequence[Input], Moment]]
    ) -> tuple[Record, list[Effect]]:
        """`gather` is asked after each load, so that no input that has arrived by then is left out."""
        while True:
            record = await self._storage.load()
            if self.result and record.progress > self.result.progress:
                self._report_all(self._in_doubt)
                self.result = None
            inputs, moment = gather(record)
            result = self.result
            effects = decide(self._query, record, [result, *inputs] if result else inputs, moment)
            self._in_doubt = effects if result else []
            if await self._storage.save():
                if self.result is result:
                    self.result = None
                self._report_all(effects)
                return record, effects

    async def perform(self, effect: Perform, may_call: MayCall) -> bool:
        """False if the steps must wait. Otherwise the next `advance` stores their result."""
        if done := await self._performer.perform(self._query, effect.steps, may_call):
            self.result = Result(effect.progress, *done)
        return done is not None

    def _report_all(self, effects: list[Effect]) -> None:
        self._in_doubt = []
        for effect in effects:
            if isinstance(effect, Report):
                self._report(effect.step)
