"""Runs a range of seeds on all cores and groups the failures, or tells the whole story of one seed."""

import argparse
import gc
import json
import logging
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.simulation.configurations import PAYLOAD
from tests.simulation.scenario import FAULTS
from tests.simulation.verdict import Broken, judge, play, simulate

_SEEDS_SHOWN = 20
_SEEDS_PER_LINE = 5000


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="how many seeds")
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("--story", type=int, metavar="SEED", help="print all that happens in this schedule")
    parser.add_argument("--faults", type=_faults, help=f"these instead of the seed's own: {','.join(FAULTS)}")
    parser.add_argument("--crash-at", type=int, metavar="MOMENT", help="with --story, kill a replica then")
    parser.add_argument("--jobs", type=int, help="how many processes (default: one for each core)")
    arguments = parser.parse_args()
    logging.disable()
    if arguments.story is not None:
        return _tell(play(arguments.story, arguments.faults, arguments.crash_at))
    return _survey(
        range(arguments.first, arguments.first + arguments.count), arguments.faults, arguments.jobs
    )


def _faults(text):
    faults = {name.strip() for name in text.split(",")} - {""}
    if unknown := faults - FAULTS.keys():
        raise argparse.ArgumentTypeError(f"unknown: {', '.join(sorted(unknown))}")
    return faults


def _tell(world):
    print(world.scenario)
    print(json.dumps(world.scenario.options).replace(f', "InputTransform": "{PAYLOAD}"', ""))
    for seconds, words in world.story:
        print(f"{seconds:9.3f}", *words)
    for entry in world.operator.parked.elements():
        print("parked:", *entry[:-1], entry.content[:200] or "")
    try:
        _print_counts(judge(world))
    except Broken as broken:
        print(broken)
        return 1
    return 0


def _attempt(faults, seed):
    logging.disable()
    try:
        return simulate(seed, faults), [], ""
    except Broken as broken:
        return broken.counts, broken.kinds, str(broken)


def _collect_garbage_seldom():
    gc.freeze()
    gc.set_threshold(50_000)


def _survey(seeds, faults, jobs):
    began, totals, failed = time.monotonic(), Counter(), 0
    seeds_by_kind, examples = defaultdict(list), {}
    with ProcessPoolExecutor(jobs, initializer=_collect_garbage_seldom) as pool:
        results = pool.map(partial(_attempt, faults), seeds, chunksize=25)
        for seed, (counts, kinds, text) in zip(seeds, results, strict=True):
            totals.update(counts)
            failed += bool(kinds)
            if kinds or (seed + 1 - seeds.start) % _SEEDS_PER_LINE == 0:
                print(f"seed {seed}:", ", ".join(kinds) or f"{failed} failed so far", file=sys.stderr)
            for kind in kinds:
                seeds_by_kind[kind].append(seed)
                examples.setdefault(kind, text)
    _print_counts(totals)
    for kind, failing in sorted(seeds_by_kind.items(), key=lambda item: -len(item[1])):
        print(f"\n{len(failing):,} x {kind}. Seeds:", *failing[:_SEEDS_SHOWN])
        print(examples[kind])
    exact = totals["exact keys"] / max(totals["keys"], 1)
    seconds = time.monotonic() - began
    print(
        f"\n{len(seeds) - failed:,} passed, {failed:,} failed, {exact:.1%} of keys exact, in {seconds:.0f} s"
    )
    return int(bool(failed))


def _print_counts(counts):
    for name, number in sorted(counts.items()):
        print(f"{number:12,} {name}")


if __name__ == "__main__":
    sys.exit(main())
