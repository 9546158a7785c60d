"""Runs the benchmarks and prints their figures, then the goals' ratios."""

import argparse
import logging
import signal
from pathlib import Path

from benchmarks import breadth, chart, goals, kit, race, singles
from benchmarks.results import Results
from tests.support.servers import STORE_KINDS

PARTS = ["race", "disorder", "latency", "cold", "plan", "memory", "kit", "breadth"]

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--stores", nargs="+", choices=STORE_KINDS, default=["redis", "sqlite", "postgresql"])
parser.add_argument(
    "--loads", nargs="+", help="of the race, only those with one of these words in their name"
)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--scale", type=float, default=1, help="0.1 gives a quick look")
parser.add_argument("--save", type=Path, help="a folder for results.json and the chart")
options = parser.parse_args()
logging.disable(logging.WARNING)
# So that the servers are stopped, as on Ctrl-C.
signal.signal(signal.SIGTERM, signal.default_int_handler)

results, first_store = Results(), options.stores[0]
for round in range(options.rounds):
    for store in options.stores if "race" in options.parts else ():
        race.race(results, store, round, options.scale, options.loads)
    if "latency" in options.parts:
        singles.latency(results, first_store)
    if "cold" in options.parts:
        singles.cold_start(results, first_store)
    if "plan" in options.parts:
        singles.plan(results, options.scale)
if "disorder" in options.parts:
    race.disorder(results, first_store)
if "memory" in options.parts:
    singles.memory(results, first_store, options.scale)
if "kit" in options.parts:
    for measured in kit.measure(first_store, options.rounds):
        for value in measured["values"]:
            results.add(first_store, measured["load"], measured["contender"], measured["unit"], value)
if "breadth" in options.parts:
    breadth.breadth(results, first_store, options.scale)

print("\n".join([*results.table(), "", *goals.table(results)]))
if options.save:
    options.save.mkdir(parents=True, exist_ok=True)
    results.save(options.save / "results.json")
    (options.save / "performance.svg").write_text(chart.draw(results, first_store))
