"""Stored values as text. Each is a JSON object whose `v` is the version of its format."""

from contextlib import suppress
from typing import Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from drasi_workflows.core.record import Record
from drasi_workflows.core.steps import Park, Skip, Step
from drasi_workflows.decision import NO_PAYLOAD
from drasi_workflows.errors import Damaged, LaterFormat
from drasi_workflows.store import format_1
from drasi_workflows.store.documents import Document

FORMAT = 3

_LARGE_BYTES = 2048
_encode = msgspec.json.Encoder().encode


class _HasVersion(Protocol):
    v: int


T = TypeVar("T", bound=_HasVersion)


class _Versioned(msgspec.Struct, gc=False):
    v: int


class _StoredRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """A large row would stand in its record three times. The lists name the steps whose copy is left out."""

    v: int
    record: Record
    after_is_row: list[int] = []
    payload_is_after: list[int] = []


def encode(value: object) -> str:
    return _encode(value).decode()


def decode(kind: type[T], key: str, document: Document) -> T:
    """Refuses what a later release wrote, rather than overwrite what it does not understand."""
    with suppress(msgspec.DecodeError):
        if (value := msgspec.json.decode(document.text, type=kind)).v <= FORMAT:
            return value
    with suppress(msgspec.DecodeError):
        if msgspec.json.decode(document.text, type=_Versioned).v > FORMAT:
            raise LaterFormat(f"A later release wrote the state store's {key}. Upgrade this one.")
    raise _damaged(key, document)


def _damaged(key: str, document: Document) -> Damaged:
    return Damaged(f"The state store's {key} is not in the format that we wrote.", document)


def encode_record(record: Record) -> str:
    stored = _StoredRecord(FORMAT, record)
    if any(step.change.size > _LARGE_BYTES for step in record.steps):
        row = _encode(record.row)
        steps = [_without_copies(stored, index, step, row) for index, step in enumerate(record.steps)]
        stored.record = replace(record, steps=steps)
    return encode(stored)


def decode_record(key: str, document: Document) -> Record:
    try:
        stored = decode(_StoredRecord, key, document)
    except Damaged:
        if decode(_Versioned, key, document).v != 1:
            raise
        return _with_events_of_delete(format_1.migrate(decode(format_1.Record, key, document)))
    steps = stored.record.steps
    try:
        for index in stored.after_is_row:
            steps[index].change.after = stored.record.row
        for index in stored.payload_is_after:
            steps[index] = replace(steps[index], payload=msgspec.Raw(_encode(steps[index].change.after)))
    except (IndexError, TypeError):
        raise _damaged(key, document) from None
    return stored.record if stored.v >= 3 else _with_events_of_delete(stored.record)


def _with_events_of_delete(record: Record) -> Record:
    """Formats 1 and 2 lack `told_of_delete`. It shows in the last thing that was, or will be, done to a run."""
    if record.row is None and record.forgotten is None:
        last = {note.instance: (note.op, note.outcome) for note in record.notes}
        for step in record.steps:
            if not isinstance(step, Skip) and step.target:
                last[step.target.instance] = step.change.op, step.outcome
        for instance in record.instances.values():
            instance.told_of_delete = last.get(instance.id) in (("deleted", "raise"), ("deleted", "park"))
    return record


def _without_copies(stored: _StoredRecord, index: int, step: Step, row: bytes) -> Step:
    if step.change.after is None:
        return step
    after = _encode(step.change.after)
    if not isinstance(step, Park | Skip) and bytes(step.payload) == after:
        step = replace(step, payload=NO_PAYLOAD)
        stored.payload_is_after.append(index)
    if after == row:
        step = replace(step, change=replace(step.change, after=None))
        stored.after_is_row.append(index)
    return step
