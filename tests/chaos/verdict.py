"""Compares what the workflows saw with the rows' histories."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from drasi_workflows.errors import SetupError
from drasi_workflows.local import wait_until

FAULTS = ("lost", "out of order", "run twice", "wrong ending", "uncounted", "parked", "repeated in an inbox")


@dataclass
class Verdict:
    faults: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in FAULTS})
    repeated_raises: Counter[str] = field(default_factory=Counter)
    """By query."""
    runs: int = 0

    @property
    def found(self):
        return {kind: cases for kind, cases in self.faults.items() if cases}


def wait_for_endings(system, histories, seconds):
    open_ones = list(histories)

    def all_ended():
        open_ones[:] = [each for each in open_ones if system.read_back(each.instance)[0] != each.ends_as]
        return not open_ones

    with suppress(SetupError):
        wait_until(all_ended, "every workflow to end", seconds)


def judge(system, histories):
    verdict, runs = Verdict(), system.runs()
    faults = verdict.faults
    for history in histories:
        status, seen = system.read_back(history.instance)
        case = f"{history} is {status} and saw {seen}"
        distinct = [version for version, _ in groupby(seen)]
        verdict.repeated_raises[history.query] += len(seen) - len(distinct)
        checks = {
            "lost": set(history.last_run) <= set(seen),
            "out of order": distinct == [version for version in history.last_run if version in seen],
            "wrong ending": status == history.ends_as,
            "repeated in an inbox": history.query != "inbox" or seen == distinct,
            "uncounted": (history.instance, history.last_run[0]) in runs,
        }
        for kind, holds in checks.items():
            if not holds:
                faults[kind].append(case)
    verdict.runs = sum(map(len, runs.values()))
    faults["run twice"] = [f"{run} began at {sorted(began)}" for run, began in runs.items() if len(began) > 1]
    faults["parked"] = list(map(str, system.parked()))
    return verdict
