"""Draws a configuration, a history and a set of faults from a seed."""

import json
import random
from dataclasses import dataclass
from functools import cache

from drasi_workflows.changes.intake import take_in
from drasi_workflows.config import load_text
from tests.support import messages

# What a workflow sees names its change, so that a repeat or a reordering shows even where rows toggle.
PAYLOAD = "{id: id, t: sourceTimeMs, op: op, v: v, last: last, fail: fail}"
FAULTS = (
    "duplicates",
    "reordering",
    "lost messages",
    "long delays",
    "downtime",
    "backlog",
    "reset",
    "re-bootstrap",
    "replay",
    "late attach",
    "toggling",
    "crashes",
    "unclear replies",
    "outages",
)


@dataclass(eq=False)
class Sent:
    key: str
    before: dict | None
    after: dict | None
    seconds: float
    epoch: int
    sequence: int
    bodies: list
    """Two, where an unpacked update travels as an add and a delete."""
    ids: list
    lost: bool = False

    @property
    def time_ms(self):
        return messages.EPOCH_MS + int(self.seconds * 1000)


@cache
def _configuration(index):
    """There are a fixed few hundred, since reading one takes longer than running it."""
    draw = random.Random(index)

    def action(kinds):
        kind = draw.choice(kinds)
        chosen = {"Action": kind, "EventName": "Changed", "InputTransform": PAYLOAD}
        if kind in ("StartWorkflow", "RestartWorkflow"):
            chosen["IfRunning"] = draw.choice([None, None, "UseExisting", "Restart", "Park"])
            chosen["IfFinished"] = draw.choice([None, "StartAgain", "StartIfFailed", "Skip"])
        if kind in ("RaiseEvent", "CancelWorkflow"):
            chosen["IfMissing"] = draw.choice(
                [None, "Skip", "Park", "Start" if kind == "RaiseEvent" else None]
            )
        return chosen | ({"When": "v > `1`"} if draw.random() < 0.15 else {})

    every = ["None", "StartWorkflow", "RaiseEvent", "RestartWorkflow", "TerminateWorkflow", "CancelWorkflow"]
    usual = {"Added": ["StartWorkflow"] * 12, "Updated": ["RaiseEvent"] * 8, "Deleted": every[4:] * 3}
    query = {
        f"{op}Action": [action(likely + every) for _ in range(1 + (draw.random() < 0.15))]
        for op, likely in usual.items()
    }
    if query["DeletedAction"][-1]["Action"] == "CancelWorkflow" and "When" not in query["DeletedAction"][-1]:
        query["AddedAction"][0]["IfRunning"] = draw.choice([None, "Wait"])
    query |= {"Inbox": draw.random() < 0.4, "InstanceIdStrategy": draw.choice(["ResultKey", "Random"])}
    query |= draw.choice([{}] * 14 + [{"Debounce": "400ms"}, {"DeleteGrace": "8s"}])
    return query, load_text(json.dumps(messages.document("sim", **query)))


class Scenario:
    def __init__(self, seed, faults=None):
        draw = self.draw = random.Random(seed)
        self.seed = seed
        self.options, self.config = _configuration(draw.randrange(400))
        likelihood = draw.choice([0.1, 0.25, 0.5])
        self.faults = (
            {fault for fault in FAULTS if draw.random() < likelihood} if faults is None else set(faults)
        )
        self.replicas = draw.randint(1, 3)
        self.in_flight = draw.choice([1, 2] if "backlog" in self.faults else [4, 32, 512])
        self.is_packed = draw.random() < 0.8
        self.sent = []
        self._sequence, self._seconds, self._epoch = draw.choice([0, 0, 40]), 1.0, 0
        self._draw_history()

    def actions(self, op):
        return self.options[f"{op.capitalize()}Action"]

    @property
    def cancels_slowly(self):
        """Only where the next thing to reach a cancelled instance is a start that waits for it."""
        added, deleted = self.actions("added"), self.actions("deleted")
        waits = added[0]["Action"] == "StartWorkflow" and added[0]["IfRunning"] in (None, "Wait")
        others = [*added, *self.actions("updated"), *deleted[:-1]]
        return waits and "When" not in added[0] and all(each["Action"] != "CancelWorkflow" for each in others)

    def _draw_history(self):
        draw, rows = self.draw, dict.fromkeys("abc"[: self.draw.randint(1, 3)])
        count, gone = draw.randint(4, 14), set()
        restart_at = draw.randrange(1, count) if self.faults & {"reset", "re-bootstrap"} else None
        for version in range(1, count + 1):
            if version == restart_at:
                self._restart_query(rows)
            key = draw.choice(list(rows))
            if key in gone and "toggling" not in self.faults:
                continue
            leaves = rows[key] is not None and draw.random() < 0.2
            after = None if leaves else self._row(key, version, rows[key])
            gone |= {key} if leaves else set()
            self._send(key, rows[key], after)
            rows[key] = after
        for sent in self.sent[: draw.randrange(3)] if "late attach" in self.faults else ():
            sent.lost = True
        # Long after all else, one more change of each row, which must repair whatever was missed.
        self._seconds += 3000
        self.last_changes_from = self._seconds
        for key, row in rows.items():
            self._send(key, row, messages.row(key, 99), may_be_lost=False)

    def _row(self, key, version, previous):
        if "toggling" in self.faults:
            version = self.draw.choice([v for v in (1, 2, 3) if not previous or previous["v"] != v])
        ending = self.draw.choice(["last", "fail"]) if self.draw.random() < 0.15 and self._may_end() else None
        return messages.row(key, version, **({ending: True} if ending else {}))

    def _may_end(self):
        """A plain raise that ends its workflow and is then repeated after a crash meets IfMissing: a stated limit."""
        reacts = any(
            a.get("IfMissing") in ("Start", "Park")
            for op in ("added", "updated", "deleted")
            for a in self.actions(op)
        )
        return (
            self.options["Inbox"] or not reacts or not self.faults & {"crashes", "unclear replies", "outages"}
        )

    def _restart_query(self, rows):
        self._seconds += self.draw.choice([6, 60])
        if "reset" in self.faults:
            self._sequence, self._epoch = 0, 1
        for key, row in rows.items():
            if row and "re-bootstrap" in self.faults:
                self._send(key, None, row)

    def _send(self, key, before, after, may_be_lost=True):
        draw = self.draw
        self._sequence += draw.choice([1, 1, 1, 1, 1, 2])
        self._seconds += draw.choice([0.002, 0.002, 0.05, 1, 20])
        sent = Sent(key, before, after, self._seconds, self._epoch, self._sequence, [], [])
        if self.is_packed:
            sent.bodies = [messages.packed(self._sequence, before, after, time_ms=sent.time_ms)]
        else:
            halves = before and after and may_be_lost and draw.random() < 0.1
            pairs = [(None, after), (before, None)] if halves else [(before, after)]
            sent.bodies = [messages.unpacked(sent.time_ms, *pair) for pair in pairs]
        sent.ids = [take_in(self.config, body).changes[0][1].id for body in sent.bodies]
        sent.lost = may_be_lost and "lost messages" in self.faults and draw.random() < 0.15
        self.sent.append(sent)
