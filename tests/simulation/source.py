"""One query as Drasi runs it: its rows, what happens to them, and the messages that say so."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support import messages

DENSE, SPARSE, LOG_POSITIONS, NO_SEQUENCE = STREAMS = ("dense", "sparse", "log positions", "no sequence")
# About where a new PostgreSQL database's log stands.
_FIRST_LOG_POSITION = 22_000_000


class Row(NamedTuple):
    v: int
    ending: str | None = None
    """A column, "last" or "fail", on which the workflow named Follow completes or fails."""

    def __repr__(self):
        return f"{self.v}{f' ({self.ending})' if self.ending else ''}"


@dataclass(eq=False)
class Message:
    query: str
    number: int
    time_ms: int
    epoch: int
    seconds: float
    """When it is sent."""
    body: bytes = b""
    changes: list = field(default_factory=list)
    remark: str = ""
    bad_part: str | None = None
    """A text that only the part of it which must be parked contains."""
    punctual: bool = False
    """It is neither lost nor held up for long."""
    lost: bool = False
    deliveries: list = field(default_factory=list)
    absences: list = field(default_factory=list)
    """From when to when it was on its way to the queue, or hidden there after its replica's death."""

    def __str__(self):
        parts = [f"{self.query} #{self.number}" + "'" * self.epoch, f"t={short_time(self.time_ms)}"]
        parts += [str(change) for change in self.changes[:3]]
        parts += [f"and {len(self.changes) - 3} more"] * (len(self.changes) > 3)
        return " ".join(filter(None, [*parts, self.remark]))


@dataclass(eq=False)
class Change:
    key: str
    before: Row | None
    after: Row | None
    message: Message | None = None
    """None if it happened while nobody listened."""
    made_up_before: bool = False
    """As in an aggregate's first event: the row is new, and yet this is an update."""
    twin_of: "Change | None" = None
    """An earlier change whose message is the same, byte for byte."""

    @property
    def was_sent(self):
        return self.message is not None and not self.message.lost

    def __str__(self):
        return f"[{self.key}: {self.before} -> {self.after}]"


class Reconciled(NamedTuple):
    """A place in a key's history at which `reconcile` may bring the workflow to this row, or must."""

    row: Row | None
    required: bool


def short_time(time_ms):
    return time_ms and time_ms - messages.EPOCH_MS


class Source:
    def __init__(self, query, stream, draw):
        self.query, self.stream, self._draw = query, stream, draw
        self.is_packed = stream in (DENSE, SPARSE)
        self.rows = {}
        self.history = defaultdict(list)
        self.messages = []
        self.number = _FIRST_LOG_POSITION if stream == LOG_POSITIONS else 0
        self.epoch = 0
        self.seconds = 0.0
        self.padding = ""

    def change(self, key, after):
        """Changes a row. Nobody hears of it until it is given to `emit`."""
        change = Change(key, self.rows.get(key), after)
        self.rows[key] = after
        self.history[key].append(change)
        return change

    def emit(self, *changes, time_ms=None, bad_part=None):
        message = self._next_message(time_ms)
        message.changes, message.bad_part = list(changes), bad_part
        pairs = [
            (self.columns(each.key, each.before), self.columns(each.key, each.after)) for each in changes
        ]
        for change in changes:
            change.message = message
        if bad_part:
            pairs.insert(self._draw.randint(0, len(pairs)), (None, {"no key": bad_part}))
            message.remark = "with a bad row"
        message.body = self._packed(message, pairs) if self.is_packed else self._unpacked(message, *pairs)
        return message

    def emit_signal(self, signal):
        message = self._next_message(None)
        event = {"kind": "control", "queryId": self.query, "sequence": message.number}
        event |= {"sourceTimeMs": message.time_ms, "metadata": None, "controlSignal": {"kind": signal}}
        message.body, message.remark, message.punctual = json.dumps(event).encode(), signal, True

    def begin_again(self):
        self.number, self.epoch = 0, self.epoch + 1

    def columns(self, key, row):
        if row is None:
            return None
        extra = ({row.ending: True} if row.ending else {}) | ({"text": self.padding} if self.padding else {})
        return messages.row(key, row.v, **extra)

    def _next_message(self, time_ms):
        steps = {DENSE: [1], SPARSE: [1, 1, 2, 3], LOG_POSITIONS: [40, 56, 312], NO_SEQUENCE: [0]}
        is_first = self.is_packed and not self.number
        self.number += 1 if is_first else self._draw.choice(steps[self.stream])
        self.seconds += 0.002
        time_ms = messages.EPOCH_MS + int(self.seconds * 1000) if time_ms is None else time_ms
        self.messages.append(Message(self.query, self.number, time_ms, self.epoch, self.seconds))
        return self.messages[-1]

    def _packed(self, message, pairs):
        return messages.packed(
            message.number,
            query=self.query,
            time_ms=message.time_ms,
            addedResults=[after for before, after in pairs if not before],
            updatedResults=[
                {"before": before, "after": after} for before, after in pairs if before and after
            ],
            deletedResults=[before for before, after in pairs if not after],
        )

    def _unpacked(self, message, pair):
        body = messages.unpacked(message.time_ms, *pair, query=self.query)
        return json.dumps(json.loads(body) | {"seq": message.number}).encode() if message.number else body
