"""Prints JSON and tables. Whatever comes from users is printed as text, never as markup or control codes."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import msgspec

from drasi_workflows.decision import Decision
from drasi_workflows.text import printable

DECISION_HEADINGS = ("QUERY", "KEY", "OUTCOME", "WORKFLOW", "INSTANCE", "EVENT", "PAYLOAD OR REASON")

_ROWS_MEASURED = 1000
_LONGEST_CELL = 64
_LONGEST_LAST_CELL = 600
_encoder = msgspec.json.Encoder()


def print_json(*values: Any) -> None:
    """One line each."""
    sys.stdout.flush()
    sys.stdout.buffer.write(_encoder.encode_lines(values))
    sys.stdout.buffer.flush()


def as_json(value: Any) -> str:
    return _encoder.encode(value).decode()


class Table:
    """Printed a part at a time, so that a million rows need no more memory than a thousand."""

    def __init__(self, headings: Sequence[str]) -> None:
        self._headings: Sequence[str] | None = headings
        self._widths = [0] * len(headings)

    def print(self, rows: Iterable[Sequence[object]]) -> None:
        from rich.cells import cell_len

        rows = iter(rows)
        while part := list(islice(rows, _ROWS_MEASURED)):
            cells = [_cells(row) for row in ([self._headings, *part] if self._headings else part)]
            self._headings = None
            sizes = [[len(cell) if cell.isascii() else cell_len(cell) for cell in row] for row in cells]
            self._widths = [max(column) for column in zip(self._widths, *sizes, strict=True)]
            for row, size in zip(cells, sizes, strict=True):
                padded = (
                    cell + " " * (w - s) for cell, s, w in zip(row[:-1], size, self._widths, strict=False)
                )
                sys.stdout.write("  ".join([*padded, row[-1]]).rstrip() + "\n")
            sys.stdout.flush()


def _cells(row: Sequence[object]) -> list[str]:
    texts = ["" if cell is None else str(cell) for cell in row]
    return [
        *(printable(text, _LONGEST_CELL) for text in texts[:-1]),
        printable(texts[-1], _LONGEST_LAST_CELL),
    ]


def decision_row(decision: Decision) -> tuple[object, ...]:
    payload = bytes(decision.payload).decode()
    detail = decision.reason or (None if payload == "null" else payload[:100] + "..." * (len(payload) > 100))
    names = (decision.workflow, decision.instance_id, decision.event)
    return (decision.query, decision.key, decision.outcome, *names, detail)


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "nothing"
