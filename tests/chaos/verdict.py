"""Compares what the workflows saw with the rows' histories."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from drasi_workflows.errors import SetupError
from drasi_workflows.local import wait_until

FAULTS = ("lost", "made up", "out of order", "wrong runs", "repeated in an inbox", "wrong ending", "parked")


@dataclass
class Verdict:
    faults: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in FAULTS})
    repeated_raises: Counter[str] = field(default_factory=Counter)
    """By query."""
    runs: int = 0

    @property
    def found(self):
        return {kind: cases for kind, cases in self.faults.items() if cases}

    def add(self, history, runs, status):
        """A plain workflow may see an event again at once, after a crash in mid-call. That is only counted."""
        due = [change for run in history.runs for change in run]
        seen = [change for run in runs for change in run]
        once = [change for run in runs for change, _ in groupby(run)]
        checks = {
            "lost": set(due) <= set(seen),
            "made up": set(seen) <= set(due),
            "out of order": once == sorted(once),
            "wrong runs": [run[0] for run in runs] == [run[0] for run in history.runs],
            "repeated in an inbox": history.kind == "plain" or seen == once,
            "wrong ending": status == history.ends_as,
        }
        for kind, holds in checks.items():
            if not holds:
                self.faults[kind].append(f"{history.instance} is {status} and saw {runs}, not {history.runs}")
        self.repeated_raises[history.query] += len(seen) - len(once)
        self.runs += len(runs)


def wait_for_endings(system, histories, seconds):
    open_ones = list(histories)

    def all_ended():
        system.runs()
        open_ones[:] = [each for each in open_ones if system.status(each.instance) != each.ends_as]
        return not open_ones

    with suppress(SetupError):
        wait_until(all_ended, "every workflow to end", seconds)


def judge(system, histories):
    verdict, runs = Verdict(), system.runs()
    for history in histories:
        verdict.add(history, runs.get(history.instance, []), system.status(history.instance))
    verdict.faults["parked"] = list(map(str, system.parked()))
    return verdict
