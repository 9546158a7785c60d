"""What waits in a lane: changes whose messages are in flight, and operators' repairs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from drasi_workflows.changes.change import Change
from drasi_workflows.decision import Decision
from drasi_workflows.errors import DrasiWorkflowsError
from drasi_workflows.ledger.record import Record
from drasi_workflows.telemetry import Span

Answer = asyncio.Future[DrasiWorkflowsError | None]
"""Resolves to None when the work is finished, or to the reason for handing it back."""


@dataclass(slots=True)
class Offer:
    change: Change
    arrived_ms: int
    span: Span
    answers: list[Answer]
    """One for each copy of its message."""
    in_order: bool = False
    serial: bool = False
    entered: bool = False
    """Whether the record has taken it in, so that finding it old later is no news."""


@dataclass(slots=True)
class Repair:
    edit: Callable[[Record], object]
    answer: Answer
    made: bool = False
    decisions: list[Decision] = field(default_factory=list)


def settle(answer: Answer, error: DrasiWorkflowsError | None) -> None:
    if not answer.done():
        answer.set_result(error)
