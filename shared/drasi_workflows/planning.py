"""What a set of messages would do, with no Dapr: as if all had arrived at once and workflows kept running."""

from collections import deque
from collections.abc import Iterable, Iterator

from drasi_workflows.changes.change import Change
from drasi_workflows.changes.intake import take_in
from drasi_workflows.config import Config, Query
from drasi_workflows.dapr.api import Status
from drasi_workflows.decision import Decision
from drasi_workflows.ledger import actions, positions, rules, steps
from drasi_workflows.ledger.record import FORMAT, Record, Step, Waiting

_LONG_AFTER_MS = 2**62
_RUNNING, _TERMINATED, _COMPLETED = (
    Status("RUNNING"),
    Status("TERMINATED", "past"),
    Status("COMPLETED", "past"),
)


def plan(config: Config, bodies: Iterable[bytes]) -> Iterator[Decision]:
    """In order per key."""
    by_key: dict[str, dict[str, list[Waiting]]] = {id: {} for id in config.queries}
    for number, body in enumerate(bodies, 1):
        intake = take_in(config, body)
        for query, change in intake.changes:
            by_key[query.id].setdefault(change.key, []).append(Waiting(change, 0, 0, rules.ROUNDS_TO_CROSS))
        for reject in intake.rejects:
            yield Decision(reject.query, reject.key, "park", reason=f"{reject.reason} (message {number})")
    instances: dict[str | None, Status] = {}
    # Queries that start instances go first, so that those which share them find them.
    for query in sorted(config.queries.values(), key=lambda query: not query.starts):
        plan_key = _plan_key if config.state_store else _plan_stateless_key
        for key, waiting in by_key.pop(query.id).items():
            yield from plan_key(query, Record(FORMAT, key), waiting, instances)


def _plan_key(
    query: Query, record: Record, waiting: list[Waiting], instances: dict[str | None, Status]
) -> Iterator[Decision]:
    distinct = {entry.change.id: entry for entry in waiting}
    copies: dict[str, int] = {}
    if len(distinct) < len(waiting):
        for entry in waiting:
            copies[entry.change.id] = copies.get(entry.change.id, -1) + 1
    duplicate = Decision(query.id, record.key, "skip", reason=positions.DUPLICATE)
    queue = deque(positions.arrange(query, record, list(distinct.values())))
    last: Change | None = None
    while queue:
        rules.advance(query, record, queue, _LONG_AFTER_MS, None)
        record.batch = []
        for step in _pretend(query, record, instances):
            if copies and last and step.change.id != last.id:
                yield from [duplicate] * copies.pop(last.id, 0)
            last = step.change
            yield steps.decision(query.id, step)
    yield from [duplicate] * sum(copies.values())


def _plan_stateless_key(
    query: Query, record: Record, waiting: list[Waiting], instances: dict[str | None, Status]
) -> Iterator[Decision]:
    for entry in positions.arrange(query, record, waiting):
        alone = Record(FORMAT, record.key)
        actions.act(query, alone, entry.change)
        for step in _pretend(query, alone, instances):
            yield steps.decision(query.id, step)


def _pretend(query: Query, record: Record, instances: dict[str | None, Status]) -> Iterator[Step]:
    """Does the record's steps against an engine in which every call succeeds."""
    while record.steps:
        step = record.steps[0]
        if not (step.done or step.kind == "park"):
            status = instances.get(step.instance)
            # An id that the query does not start belongs to the user's own app, which is taken to be running.
            if (
                status is None
                and step.instance
                and step.kind != "start"
                and not (query.starts or step.fallback)
            ):
                status = _RUNNING
            verdict = steps.judge([step], status)
            if isinstance(verdict, steps.Edit):
                steps.apply_edit(record, verdict)
                continue
            if verdict is steps.Verdict.WAIT:
                instances[step.instance] = _COMPLETED
                continue
            if step.kind != "raise":
                instances[step.instance] = _TERMINATED if step.kind == "terminate" else _RUNNING
        yield record.steps.pop(0)
