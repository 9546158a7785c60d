"""`python -m tests.simulation COUNT [FIRST_SEED]` runs that many schedules on all cores."""

import logging
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.verdict import simulate


def attempt(seed):
    logging.disable()
    try:
        return simulate(seed)
    except AssertionError as error:
        print(error, flush=True)
        return Counter(failed=1)


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    began, totals = time.monotonic(), Counter()
    with ProcessPoolExecutor() as pool:
        for counts in pool.map(attempt, range(first, first + count), chunksize=100):
            totals.update(counts)
    print(", ".join(f"{number:,} {name}" for name, number in sorted(totals.items())))
    print(f"{count - totals['failed']} passed, {totals['failed']} failed in {time.monotonic() - began:.0f} s")
    sys.exit(bool(totals["failed"]))
