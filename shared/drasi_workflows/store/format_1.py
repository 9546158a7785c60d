"""The record as format 1 stored it, and its migration. A record is migrated whenever it is read."""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from drasi_workflows.changes.change import Change
from drasi_workflows.config.resolved import IfFinished, IfMissing, IfRunning
from drasi_workflows.core import record as current
from drasi_workflows.core import steps
from drasi_workflows.core.record import Gap, Instance, Lease, Memory, Note, Position, Snapshot
from drasi_workflows.decision import NO_PAYLOAD, Outcome
from drasi_workflows.rows import Row


class _Waiting(Struct):
    change: Change
    seen_ms: int


class _Step(Struct):
    kind: Outcome
    change: Change
    turn: int = 0
    action: int = 0
    done: bool = False
    reason: str | None = None
    slot: str = ""
    workflow: str | None = None
    instance: str | None = None
    event: str | None = None
    payload: Raw = NO_PAYLOAD
    inbox: bool = False
    if_missing: IfMissing = "Skip"
    if_running: IfRunning = "UseExisting"
    if_finished: IfFinished = "StartAgain"
    fallback: "_Step | None" = None
    known: bool = False
    armed: bool = False
    replaces: str | None = None
    restarting: bool = False
    attempt: int = 0
    after_is_row: bool = False
    payload_is_after: bool = False


class Record(Struct):
    v: int
    key: str
    row: Row | None = None
    forgotten: bool = False
    sequence: int = 0
    time_ms: int = -1
    ids: list[str] = []
    high_ms: int = -1
    floor_ms: int = 0
    stretches: list[
        tuple[Literal["chained", "absent", "gap", "reset"], tuple[int, int], tuple[int, int]]
    ] = []
    snapshot: Snapshot | None = None
    waiting: list[_Waiting] = []
    instances: dict[str, Instance] = {}
    turn: int = 0
    added_turn: int = 0
    delivered_turn: int = 0
    touched_ms: int = 0
    retried: list[str] = []
    steps: list[_Step] = []
    batch: list[str] = []
    progress: int = 0
    owner: str | None = None
    lease_ms: int = 0
    notes: list[Note] = []


def migrate(old: Record) -> current.Record:
    position = Position(0, old.sequence, old.time_ms)
    memory = Memory(page_since=position, complete_since=position, reset_ms=old.floor_ms)
    never_applied = {note.change for note in old.notes if (note.reason or "").startswith("superseded")}
    for id in dict.fromkeys([*(note.change for note in old.notes), *old.batch, *old.ids]):
        memory.add(id, position, late=id in never_applied)
    waiting = _waiting(old, position)
    return current.Record(
        key=old.key,
        row=old.row,
        forgotten="" if old.forgotten else None,
        position=position,
        previous_ms=old.stretches[-1][1][1]
        if old.stretches and old.stretches[-1][2][1] == old.time_ms
        else old.time_ms,
        memory=memory,
        gaps=[
            Gap(Position(0, *start), Position(0, *end), chained=kind != "gap")
            for kind, start, end in old.stretches
            if kind != "reset"
        ],
        snapshot=old.snapshot,
        # A call that is `done` has been made, and lacks only its report.
        steps=[_step(step, old.row) for step in old.steps if step.kind == "skip" or not step.done],
        waiting=waiting,
        # Its renewals tell whether a replica of the first release is still at work.
        lease=Lease(old.owner, old.lease_ms) if old.owner and old.lease_ms else None,
        progress=old.progress,
        instances=old.instances,
        ordinal=old.turn,
        added_ordinal=old.added_turn,
        delivered_ordinal=old.delivered_turn,
        retried=old.retried,
        touched_ms=old.touched_ms,
        notes=old.notes,
    )


def _waiting(old: Record, previous: Position) -> list[current.Waiting]:
    """They were stored in order, so a number that falls begins an epoch."""
    waiting = []
    for entry in old.waiting:
        change = entry.change
        epoch = previous.epoch + (0 < change.sequence < previous.sequence)
        previous = Position(epoch, change.sequence or previous.sequence, change.time_ms)
        waiting.append(current.Waiting(change.id, previous, entry.seen_ms, change))
    return waiting


def _step(old: _Step, row: Row | None) -> steps.Step:
    if old.after_is_row:
        old.change.after = row
    if old.payload_is_after:
        old.payload = Raw(msgspec.json.encode(old.change.after))
    target = steps.Target(old.slot, old.workflow, old.instance)
    match old.kind:
        case "skip":
            return steps.Skip(change=old.change, reason=old.reason or "")
        case "park":
            return steps.Park(**_place(old), reason=old.reason or "", target=target if old.workflow else None)
        case "start":
            return _start(old)
        case "terminate":
            return steps.Terminate(
                **_place(old), target=target, payload=old.payload, for_restart=old.restarting
            )
    signal: dict[str, Any] = {"event": old.event, "payload": old.payload, "if_missing": old.if_missing}
    if old.kind == "cancel":
        return steps.Cancel(**_place(old), **signal, target=target)
    fallback = _start(old.fallback) if old.fallback else None
    return steps.Raise(**_place(old), **signal, target=target, inbox=old.inbox, fallback=fallback)


def _start(old: _Step) -> steps.Start:
    return steps.Start(
        **_place(old),
        target=steps.Target(old.slot, old.workflow, old.instance),
        payload=old.payload,
        if_running=old.if_running,
        if_finished=old.if_finished,
        id_was_ours=old.known,
        decided=old.armed,
        replaces=old.replaces,
    )


def _place(old: _Step) -> dict[str, Any]:
    return {"change": old.change, "ordinal": old.turn, "action": old.action, "attempt": old.attempt}
