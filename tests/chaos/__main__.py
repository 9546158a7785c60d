"""Replicas and function apps work while every part is killed in turn. Exits with 1 if a promise was broken."""

import argparse
import signal
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from tests.chaos.run import run
from tests.chaos.system import System
from tests.host.launcher import REAL_LEASE_SECONDS

_CASES_SHOWN = 10

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--changes", type=int, default=5000)
parser.add_argument("--rounds", type=int, default=4, help="how often each kind of process is killed")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument(
    "--host-lease",
    type=int,
    default=45,
    metavar="SECONDS",
    help=f"how long a killed Functions host hides its messages; the real one takes {REAL_LEASE_SECONDS}",
)
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to keep the logs in")
options = parser.parse_args()
signal.signal(signal.SIGTERM, signal.default_int_handler)

with System(options.keep, host_lease_seconds=options.host_lease) as system:
    result = run(
        system,
        changes=options.changes,
        rounds=options.rounds,
        seed=options.seed,
        say=partial(print, flush=True),
    )

verdict, queued = result.verdict, [kill.queued for kill in result.kills]
changes = sum(len(history.rows) for history in result.histories)
figures = {
    "changes": f"{changes:,} of {len(result.histories):,} keys, in {result.messages:,} messages",
    "seconds": f"{result.seconds:.0f}",
    "kills": ", ".join(f"{n} {kind}" for kind, n in Counter(kill.kind for kill in result.kills).items()),
    "hung sidecars killed": system.hung_sidecars,
    "scheduler crashes": system.dapr.scheduler_restarts,
    "unfinished at a kill": f"{min(queued):,} to {max(queued):,} messages",
    "calls by replica": ", ".join(f"{count:,}" for count in result.calls_by_replica),
    "workflow runs": f"{verdict.runs:,}",
    "returns": f"{sum(bool(history.away_at) for history in result.histories):,}",
    "ids with a suffix": sum(key_id != id for key_id, id in system.last_ids.items()),
    "repeated raises": ", ".join(f"{n} {query}" for query, n in verdict.repeated_raises.items()),
    **{kind: len(cases) for kind, cases in verdict.faults.items()},
}
print(f"\nSeed {options.seed}")
for label, value in figures.items():
    print(f"  {label:<22}{value}")
problems = [f"{kind}: {case}" for kind, cases in verdict.found.items() for case in cases[:_CASES_SHOWN]]
sys.exit("\n".join(problems + result.stalls) or 0)
