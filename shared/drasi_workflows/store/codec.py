"""Stored values as text. A large row would stand in its record three times, so it is written once."""

from typing import TypeVar

import msgspec
from msgspec.structs import replace

from drasi_workflows.decision import NO_PAYLOAD
from drasi_workflows.errors import Unavailable
from drasi_workflows.ledger.record import FORMAT, Record, Step

T = TypeVar("T")

_LARGE_BYTES = 2048
_encode = msgspec.json.Encoder().encode


def encode(value: object) -> str:
    return _encode(value).decode()


def decode(kind: type[T], key: str, text: str) -> T:
    """Refuses what a later release wrote, rather than overwrite what it does not understand."""
    try:
        value = msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        value = None
    if value is None or getattr(value, "v", FORMAT) > FORMAT:
        raise Unavailable(
            f"The state store's {key} is damaged, or a later release wrote it. Upgrade, or restore it."
        )
    return value


def encode_record(record: Record) -> str:
    if any(step.change.size > _LARGE_BYTES for step in record.steps):
        row = _encode(record.row)
        record = replace(record, steps=[_without_copies(step, row) for step in record.steps])
    return encode(record)


def decode_record(key: str, text: str) -> Record:
    record = decode(Record, key, text)
    for step in record.steps:
        if step.after_is_row:
            step.change.after, step.after_is_row = record.row, False
        if step.payload_is_after:
            step.payload, step.payload_is_after = msgspec.Raw(_encode(step.change.after)), False
    return record


def _without_copies(step: Step, row: bytes) -> Step:
    if step.change.after is None:
        return step
    after = _encode(step.change.after)
    if bytes(step.payload) == after:
        step = replace(step, payload=NO_PAYLOAD, payload_is_after=True)
    return replace(step, change=replace(step.change, after=None), after_is_row=True) if after == row else step
