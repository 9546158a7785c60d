"""Compares a query's result set with the ledger and the engine, and mends the differences."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NamedTuple

from drasi_workflows.config import Query
from drasi_workflows.core import commands
from drasi_workflows.core.record import Record
from drasi_workflows.decision import Decision
from drasi_workflows.errors import Damaged
from drasi_workflows.operations.result_set import ResultSet
from drasi_workflows.rows import Row
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.ledger import record_name
from drasi_workflows.timing import Pacer
from drasi_workflows.transports.pump import pump

_IN_FLIGHT = 256


@dataclass(frozen=True)
class Remedies:
    """With none, it only looks."""

    apply: bool = False
    adopt: bool = False
    retry_failed: bool = False
    per_second: float = 200


class Finding(NamedTuple):
    key: str
    state: str
    """A `Difference`, or "failed", "no instance", "not unique" or "damaged"."""
    done: list[Decision]


class _Job(NamedTuple):
    name: str
    key: str
    row: Row | None


class Reconciler:
    """Each row is mended in its own record, by the rules that live traffic uses. So running it again resumes."""

    def __init__(self, reaction: Reaction, query: Query, result: ResultSet, remedies: Remedies) -> None:
        self._reaction = reaction
        self._query = query
        self._result = result
        self._remedies = remedies
        self._pacer = Pacer(remedies.per_second, longest_seconds=float("inf"))

    async def run(self, report: Callable[[Finding], None]) -> None:
        async def examine(job: _Job) -> None:
            if finding := await self._examine(job):
                report(finding)

        await pump(self._jobs(), examine, in_flight=_IN_FLIGHT)

    async def _jobs(self) -> AsyncIterator[_Job]:
        for key, row in self._result.rows():
            yield _Job(record_name(self._query, key), key, row)
        examined = self._result.names
        async for name in self._reaction.ledger.names(self._query):
            if name not in examined:
                examined.add(name)
                yield _Job(name, "", None)

    async def _examine(self, job: _Job) -> Finding | None:
        if job.row is not None and job.key in self._result.repeated:
            return Finding(job.key, "not unique", [])
        try:
            record, _ = await self._reaction.ledger.load(job.name, job.key)
        except Damaged:
            return Finding(job.key, "damaged", [])
        state = self._difference(record, job.row)
        if state == "in step":
            return None if job.row is None else await self._examine_instances(record)
        adopting = self._remedies.adopt and state == "missing"
        # Steps that a dead handler left are finished by whoever touches the record.
        mending = self._remedies.apply and (state in ("missing", "changed", "gone") or bool(record.steps))
        if not (adopting or mending):
            return Finding(record.key, state, [])

        def mend(current: Record) -> None:
            if self._difference(current, job.row) in (
                ("missing", "changed", "gone") if mending else ("missing",)
            ):
                commands.take_row(
                    self._query, current, job.row, self._result.snapshot, adopt=self._remedies.adopt
                )

        if not adopting:
            await self._pacer.take_turn()
        return Finding(record.key, state, await self._reaction.command(self._query, record.key, mend))

    async def _examine_instances(self, record: Record) -> Finding:
        state, failed = "in step", {}
        for role, instance in record.instances.items():
            if instance.current:
                status = await self._reaction.status(self._query, instance.id)
                if status is None:
                    state = "no instance"
                elif status.state == "FAILED":
                    failed[role] = instance.id

        def start_again(current: Record) -> None:
            commands.start_again(self._query, current, failed, self._reaction.services.clock())

        if failed and self._remedies.retry_failed:
            await self._pacer.take_turn()
            return Finding(
                record.key, "failed", await self._reaction.command(self._query, record.key, start_again)
            )
        return Finding(record.key, "failed" if failed else state, [])

    def _difference(self, record: Record, row: Row | None) -> commands.Difference:
        return commands.difference(
            self._query, record, row, self._result.snapshot, source_ms=self._result.source_ms
        )
