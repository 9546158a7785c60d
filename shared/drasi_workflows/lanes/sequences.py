"""Which of a query's sequence numbers this process has seen. It only saves waiting: losing it harms nothing."""

from bisect import bisect_right
from dataclasses import dataclass

from drasi_workflows.ledger.rules import Run

_MAX_RUNS = 64


@dataclass(slots=True)
class _Run:
    first: int
    last: int
    first_time_ms: int
    last_time_ms: int
    since_ms: int
    last_seen_ms: int


class Sequences:
    def __init__(self, clock_skew_ms: int) -> None:
        self._skew_ms = clock_skew_ms
        self._runs: list[_Run] = []
        self._high_ms = 0
        self._floor_ms = 0

    def see(self, sequence: int, time_ms: int, now_ms: int) -> None:
        """Call it once every change under that number is in its lane."""
        if time_ms < self._floor_ms:
            return
        if self._runs and sequence <= self._runs[-1].last and time_ms > self._high_ms:
            # The sequence was reset, so these numbers now mean other events.
            self._runs, self._floor_ms = [], self._high_ms + 1
        self._high_ms = max(self._high_ms, time_ms)
        at = self._index(sequence)
        if at and sequence <= self._runs[at - 1].last:
            return
        self._runs.insert(at, _Run(sequence, sequence, time_ms, time_ms, now_ms, now_ms))
        self._join(at + 1)
        self._join(at)
        del self._runs[:-_MAX_RUNS]

    def unsee(self, sequence: int, now_ms: int) -> None:
        """A change under that number was handed back, so it may be in neither a lane nor a record."""
        at = self._index(sequence)
        if at and sequence <= (run := self._runs[at - 1]).last:
            later = _Run(sequence + 1, run.last, run.last_time_ms, run.last_time_ms, now_ms, run.last_seen_ms)
            run.last = sequence - 1
            self._runs[at - 1 : at] = [part for part in (run, later) if part.first <= part.last]

    def run_of(self, sequence: int) -> Run | None:
        at = self._index(sequence)
        if at and sequence <= (run := self._runs[at - 1]).last:
            return Run(run.first, run.first_time_ms, run.since_ms)
        return None

    def _index(self, sequence: int) -> int:
        return bisect_right(self._runs, sequence, key=lambda run: run.first)

    def _join(self, at: int) -> None:
        if not 0 < at < len(self._runs):
            return
        earlier, later = self._runs[at - 1], self._runs[at]
        # Neighbours further apart at the source than they were here may belong to different epochs.
        apart_here_ms = max(later.since_ms - earlier.last_seen_ms, 0)
        apart_at_source_ms = later.first_time_ms - earlier.last_time_ms
        if (
            earlier.last + 1 == later.first
            and -self._skew_ms <= apart_at_source_ms <= apart_here_ms + self._skew_ms
        ):
            earlier.last, earlier.last_time_ms = later.last, later.last_time_ms
            earlier.last_seen_ms = later.last_seen_ms
            del self._runs[at]
