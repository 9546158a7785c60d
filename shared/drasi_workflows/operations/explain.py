"""Everything that the ledger and the engine know of one row."""

from contextlib import aclosing
from typing import Any

from drasi_workflows.changes.keys import key_id
from drasi_workflows.config import Query
from drasi_workflows.core.reasons import DUPLICATE
from drasi_workflows.core.record import Instance, Record
from drasi_workflows.core.steps import Step
from drasi_workflows.errors import Damaged
from drasi_workflows.runtime.decisions import decision_of
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.store.ledger import DAMAGE_REMEDY, record_name
from drasi_workflows.timing import iso_time

_PARKED_SEARCHED = 2_000


async def explain(reaction: Reaction, query: Query, key: str) -> dict[str, Any]:
    damage = None
    try:
        record, document = await reaction.ledger.load(record_name(query, key), key)
    except Damaged as error:
        record, document, damage = Record(key), error.document, f"{error} {DAMAGE_REMEDY}"
    # An id made from the key may be in use although the ledger did not start it.
    by_key = {
        key_id(a.id_prefix, key): a.workflow for a in query.all_actions if a.by_key and a.kind != "None"
    }
    instances = list(record.instances.values()) or [Instance(id, workflow) for id, workflow in by_key.items()]
    instances += [Instance(id, each.workflow) for each in instances for id in reversed(each.earlier_ids)]
    described = [await _instance(reaction, query, instance) for instance in instances]
    parked = await _parked(reaction, query, key)
    return {
        "query": query.id,
        "key": key,
        "known": document is not None,
        "summary": damage or _summary(record, document is not None, described, parked),
        "row": record.row,
        "sequence": record.position.sequence,
        "instances": described,
        "waiting": _waiting(record),
        "steps": [_step(query, step) for step in record.steps],
        "decisions": [
            {
                "at": iso_time(note.at_ms),
                "change": note.change,
                "sequence": note.sequence,
                "op": note.op,
                "outcome": note.outcome,
                "instanceId": note.instance,
                "reason": note.reason,
            }
            for note in record.notes
        ],
        "gaps": [
            {"after": gap.start.sequence, "before": gap.end.sequence}
            for gap in record.gaps
            if not gap.chained
        ],
        "parked": parked,
    }


async def _instance(reaction: Reaction, query: Query, instance: Instance) -> dict[str, Any]:
    status = await reaction.status(query, instance.id)
    failed = status and status.failure_type
    return {
        "instanceId": instance.id,
        "workflow": instance.workflow,
        "status": status.state if status else "NOT_FOUND",
        "failure": f"{status.failure_type}: {status.failure_message}" if status and failed else None,
        "terminateOutput": instance.output,
    }


async def _parked(reaction: Reaction, query: Query, key: str) -> list[dict[str, str]]:
    """Among the oldest entries: the list has no index by key."""
    found, searched = [], 0
    async with aclosing(reaction.parked.entries()) as entries:
        async for entry in entries:
            if (entry.query, entry.key) == (query.id, key):
                found.append({"id": entry.id, "reason": entry.reason})
            if (searched := searched + 1) == _PARKED_SEARCHED:
                break
    return found


def _waiting(record: Record) -> list[dict[str, Any]]:
    held = (
        [(record.held.change.id, record.held.change, record.position, record.held.since_ms)]
        if record.held
        else []
    )
    return [
        {"change": id, "op": change and change.op, "sequence": position.sequence, "since": iso_time(since_ms)}
        for id, change, position, since_ms in held
        + [(w.id, w.change, w.position, w.arrived_ms) for w in record.waiting]
    ]


def _step(query: Query, step: Step) -> dict[str, Any]:
    decision = decision_of(query.id, step)
    return {"change": step.change.id, "outcome": decision.outcome, "instanceId": decision.instance_id}


def _summary(
    record: Record, known: bool, instances: list[dict[str, Any]], parked: list[dict[str, str]]
) -> str:
    if parked:
        return f"{len(parked)} of its changes are parked. The first: {parked[0]['reason']}"
    if record.steps:
        return "A handler is making its workflow calls. If that one has died, the next message finishes them."
    if record.waiting or record.held:
        return "Its changes are waiting: for an earlier one, for Settle, or for Debounce or DeleteGrace."
    if not known:
        return (
            "No change of this row has reached the ledger. Its message may still be queued, or parked with no "
            "usable key (`parked list`). If it was lost, `reconcile` starts what is missing."
        )
    present = record.row is not None or record.forgotten is not None
    where = "The row is in the result" if present else "The row has left the result"
    if found := [instance for instance in instances if instance["status"] != "NOT_FOUND"]:
        return f"{where}. " + " ".join(
            f"Its workflow {each['instanceId']} is {each['status']}." for each in found
        )
    last = next(
        (
            note.reason
            for note in reversed(record.notes)
            if note.op == "added" and note.reason not in (None, DUPLICATE)
        ),
        None,
    )
    return f"{where}, and Dapr has no workflow for it" + (f": {last}." if last else ".")
