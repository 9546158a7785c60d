"""Does a step whose instance other queries address too: reads their records, and times the waits for them."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from drasi_workflows.config import Query
from drasi_workflows.core import calls, sharing
from drasi_workflows.core.inputs_and_effects import CallOutcome, Claim, Outdated
from drasi_workflows.core.record import Record
from drasi_workflows.core.steps import Call, Step
from drasi_workflows.errors import Damaged
from drasi_workflows.runtime.executor import MayCall
from drasi_workflows.runtime.redelivery import Transport
from drasi_workflows.timing import stopwatch

if TYPE_CHECKING:
    from drasi_workflows.runtime.services import Services


async def perform(
    services: "Services", query: Query, steps: Sequence[Step], *, may_call: MayCall
) -> tuple[int, CallOutcome] | None:
    """As `Caller.perform`."""
    step, caller = steps[0], services.callers[query.route]
    assert isinstance(step, Call)
    if step.shared_prefix is None:
        return await caller.perform(query, steps, may_call)
    ids, instance = sharing.queries_to_ask(query, step), step.target.instance or ""
    loaded = await asyncio.gather(*(_load(services, services.queries[id], step.change.key) for id in ids))
    records = dict(zip(ids, loaded, strict=True))
    outcome = sharing.before_call(query, step, records)
    if isinstance(outcome, Outdated) and calls.is_halting(step, await caller.status(instance)):
        outcome = None
    # A claim would make the earlier ending give way, so it waits for that too.
    if outcome and not isinstance(outcome, Claim):
        return 1, outcome
    if sharing.is_behind(query, step, records) and not caller.has_outwaited(query, step, "earlier step"):
        status = await caller.status(instance)
        if status and status.is_live and not calls.is_halting(step, status):
            return None
    if outcome:
        return 1, outcome
    done = await caller.perform(query, sharing.may_travel_together(query, steps, records), may_call)
    start = sharing.start_to_await(query, step, done[1], records) if done else None
    if not start:
        return done
    # The row's later changes wait along with this one, so that their waits do not add up.
    names = [*(await _load(services, query, step.change.key)).unfinished_ids(), ("command", step.change.key)]
    stopwatches = services.waits[query.id].for_start
    for name in names:
        stopwatches.start(name, stopwatch())
    is_overdue = any(map(stopwatches.has_run_out, names))
    return (
        done if is_overdue and (start == "possible" or caller.has_outwaited(query, step, "start")) else None
    )


def note_delivery(services: "Services", query: Query, name: Hashable, *, transport: Transport) -> None:
    """As for a missing change, the wait for a start is over only once the queue has gone round."""
    others = (id for each in query.sharing.values() for id in each.starters if id != query.id)
    has_all = transport.has_ended and not any(services.frontiers[id].in_flight for id in others)
    window_ms = query.wait_for_start_ms or (0 if has_all else transport.reorder_window_ms)
    stopwatches = services.waits[query.id].for_start
    stopwatches.has_gone_round(name, window_ms / 1000, not_before=services.outage.rounds_count_from)


async def _load(services: "Services", query: Query, key: str) -> Record:
    try:
        return await services.storage(query, key).load()
    except Damaged:
        # That is its own query's trouble.
        return Record(key)
