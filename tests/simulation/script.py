"""What happens to the rows in a schedule. Each act begins when the queue is empty, and returns its messages."""

import random

from tests.simulation.configurations import MAIN, SAME_ID
from tests.simulation.scenario import RESETS
from tests.simulation.source import DENSE, NO_SEQUENCE, Row, Source
from tests.support.messages import EPOCH_MS

SHARED_KEY = "s"
"""Of the row that two queries have. Its last stay begins about when the second query's changes do, and never ends."""
BUSY_KEY = "a"
MANY_KEYS = dict.fromkeys(f"k{index}" for index in range(1100))
"""The rows of a large message."""

_WARM_UP_MESSAGES = 40
# Each is clearly inside or outside Debounce, and DeleteGrace.
_SPACINGS = [0, 0, 0, 0.05, 0.05, 1, 1, 12]
_HOUR_MS = 3_600_000


class Script:
    def __init__(self, scenario):
        self._scenario, self._faults = scenario, scenario.faults
        draw = self._draw = random.Random(f"script {scenario.seed}")
        self.sources = {query: Source(query, scenario.stream, draw) for query in scenario.options}
        self.main = self.sources[MAIN]
        self._keys = {query: [SHARED_KEY] if query == SAME_ID else ["x", "y"] for query in self.sources}
        self._keys[MAIN] = [*"abc"[: draw.randint(1, 3)], *self._keys.get(SAME_ID, ())]
        self._values = draw.choice([(1, 2), (1, 2, 3)])
        self._version = 3
        self._sent = dict.fromkeys(self.sources, 0)
        self.waits_midway = bool(self._faults & RESETS and "odd times" in self._faults) or (
            bool(self._faults & {*RESETS, "forget"}) and draw.random() < 0.5
        )
        """Whether the queue runs empty between the two halves."""
        if "full records" in self._faults and draw.random() < 0.8:
            self.main.padding = "x" * 20_000

    def opening(self, now):
        self._begin(now)
        if "late attach" in self._faults:
            self.main.number += 0 if self.main.stream == NO_SEQUENCE else 40
            for key in self._keys[MAIN][:2]:
                if key != SHARED_KEY:
                    self.main.change(key, Row(1))
        for source in self.sources.values():
            for _ in range(_WARM_UP_MESSAGES if self._scenario.warms_up else 0):
                source.emit()
        for row in (Row(1), None) * self._scenario.earlier_shared_stays:
            self.main.seconds += 0.01
            self.main.emit(self.main.change(SHARED_KEY, row))
        return self._new_messages()

    def first_half(self, now):
        self._begin(now)
        if SAME_ID in self.sources:
            self.main.seconds += self._draw.choice([0, 0.001, 1, 3])
            self.main.emit(self.main.change(SHARED_KEY, Row(2))).punctual = True
        self._change_rows()
        if "odd times" in self._faults:
            self._change_at_an_odd_time()
        if "same millisecond" in self._faults:
            self._flip_within_a_millisecond()
        if "large messages" in self._faults:
            self._flip_many_rows()
        if "full records" in self._faults:
            self._flip_often(40 if self.main.padding else 280)
        if "long history" in self._faults:
            self._flip_often(1050)
        return self._new_messages(may_be_lost=True)

    def second_half(self, now):
        self._begin(now)
        if self._faults & RESETS:
            self._restart_query()
        self._change_rows()
        return self._new_messages(may_be_lost=True)

    def last_changes(self, now):
        """One more change of each row, which must repair whatever was missed."""
        self._begin(now)
        for query, source in self.sources.items():
            for key in self._keys[query]:
                source.emit(source.change(key, Row(9999)))
        return self._new_messages()

    def _begin(self, now):
        for source in self.sources.values():
            source.seconds = max(source.seconds, now)

    def _new_messages(self, may_be_lost=False):
        new = []
        for query, source in self.sources.items():
            new += source.messages[self._sent[query] :]
            self._sent[query] = len(source.messages)
        for message in new:
            message.punctual |= not may_be_lost
            if "lost messages" in self._faults and not message.punctual:
                message.lost = self._draw.random() < 0.15
        return new

    def _change_rows(self):
        draw = self._draw
        for query, source in self.sources.items():
            for _ in range(draw.randint(2, 6 if query == MAIN else 3)):
                source.seconds += draw.choice(_SPACINGS)
                keys = [key for key in self._keys[query] if self._may_change(source, key)]
                count = min(len(keys), draw.choice([1, 1, 1, 1, 3]) if source.is_packed else 1)
                changes = [self._change_row(source, key) for key in draw.sample(keys, count)]
                bad_part = None
                if "bad rows" in self._faults and draw.random() < 0.3:
                    bad_part = f"bad-{query}-{len(source.messages)}-row"
                if source.is_packed:
                    source.emit(*changes, bad_part=bad_part)
                    continue
                if changes:
                    source.emit(*changes)
                if bad_part:
                    source.emit(bad_part=bad_part)
            if source.stream == DENSE and draw.random() < 0.3:
                source.emit()

    def _may_change(self, source, key):
        has_left = key in source.rows and source.rows[key] is None
        return "toggling" in self._faults or not has_left

    def _change_row(self, source, key):
        draw, row, is_new = self._draw, source.rows.get(key), key not in source.rows
        leaves_often = "DeleteGrace" in self._scenario.options[source.query] and "toggling" in self._faults
        if row and key != SHARED_KEY and draw.random() < (0.5 if leaves_often else 0.17):
            return source.change(key, None)
        ends = key != SHARED_KEY and draw.random() < self._likelihood_of_an_ending(source)
        change = source.change(
            key, Row(self._next_value(row), draw.choice(["last", "fail"]) if ends else None)
        )
        if is_new and "aggregate" in self._faults:
            change.before, change.made_up_before = Row(0), True
        return change

    def _next_value(self, row):
        if "toggling" in self._faults:
            return self._draw.choice([v for v in self._values if not row or row.v != v])
        self._version += 1
        return self._version

    def _likelihood_of_an_ending(self, source):
        options = self._scenario.options[source.query]
        actions = [action for op in ("Added", "Updated", "Deleted") for action in options[f"{op}Action"]]
        # A plain raise that ends its workflow, and is then repeated, meets IfMissing. The manual says so.
        may_repeat = not options["reads inbox"] and self._faults & {
            "crashes",
            "unclear replies",
            "store outage",
        }
        if may_repeat and any(action.get("IfMissing") in ("Start", "Park") for action in actions):
            return 0
        return 0.25 if self._faults & {"parked retry", "closing workflow"} else 0.07

    def _change_at_an_odd_time(self):
        main, key = self.main, self._draw.choice(self._keys[MAIN])
        if not main.rows.get(key):
            return
        now_ms = EPOCH_MS + int(main.seconds * 1000)
        time_ms = self._draw.choice(
            [0, now_ms + _HOUR_MS, now_ms + _HOUR_MS, now_ms - 1501, now_ms - _HOUR_MS]
        )
        main.emit(main.change(key, Row(self._next_value(main.rows[key]))), time_ms=time_ms)
        if main.stream == NO_SEQUENCE:
            # Behind a gap, nothing would be left to place it by.
            for message in main.messages:
                message.punctual = True

    def _flip_within_a_millisecond(self):
        main = self.main
        main.emit(main.change("a", Row(5000))).punctual = True
        there = main.change("a", Row(5001))
        time_ms = main.emit(there).time_ms
        main.emit(main.change("a", Row(5000)), time_ms=time_ms).punctual = there.message.punctual = True
        if self._draw.random() < 0.6:
            main.seconds += self._draw.choice([0, 1, 1])
            again = main.change("a", Row(5001))
            again.twin_of = there
            main.emit(again, time_ms=time_ms).punctual = True

    def _flip_many_rows(self):
        main, keys = self.main, list(MANY_KEYS)
        main.emit(*(main.change(key, Row(1)) for key in keys))
        main.seconds += 10
        for value in (2, 1):
            main.emit(*(main.change(key, Row(value)) for key in keys))
        main.emit(main.change(keys[-1], Row(3)))

    def _flip_often(self, count):
        for index in range(count):
            self.main.seconds += 0.01
            self.main.emit(self.main.change(BUSY_KEY, Row(5000 + index % 2)))

    def _restart_query(self):
        draw, main = self._draw, self.main
        main.seconds += draw.choice([1, 6, 40])
        main.begin_again()
        if "re-bootstrap" not in self._faults:
            return
        for key in self._keys[MAIN]:
            if self._may_change(main, key) and key in main.rows and draw.random() < 0.4:
                self._change_row(main, key)
        time_ms = draw.choice([0, None]) if main.is_packed else None
        if main.is_packed:
            main.emit_signal("bootstrapStarted")
        for key, row in main.rows.items():
            if row:
                add = main.change(key, row)
                add.before = None
                main.emit(add, time_ms=time_ms)
        if main.is_packed:
            main.emit_signal("bootstrapCompleted")
