"""The goals, as ratios of medians from one run."""

from benchmarks.contenders import AGENTS, HOLES, INBOX, LIMIT, OURS, SERIAL, THREADED
from benchmarks.race import BURSTS, HOT, REPLAY, SCATTERED, STARTS, VERY_HOT
from benchmarks.singles import COLD, COMMAND, JSON_LOADS, LATENCY

_PLAN = "plan, 1,000,000"
# Ours, the others of whom the highest counts, and the ratio wanted: at least that, or if negative at most.
_GOALS = [
    ((BURSTS, INBOX), [(BURSTS, SERIAL), (BURSTS, THREADED)], 2.5),
    ((HOT, INBOX), [(HOT, SERIAL)], 10),
    ((VERY_HOT, INBOX), [(HOT, INBOX)], 0.9),
    ((SCATTERED, OURS), [(SCATTERED, SERIAL)], 2),
    ((SCATTERED, OURS), [(SCATTERED, LIMIT)], 0.85),
    ((SCATTERED, HOLES), [(SCATTERED, LIMIT)], 0.85),
    ((STARTS, OURS), [(STARTS, AGENTS)], 2),
    ((STARTS, OURS), [(STARTS, SERIAL)], 2),
    ((STARTS, OURS), [(STARTS, LIMIT)], 0.85),
    ((REPLAY, OURS), [(SCATTERED, LIMIT)], 10),
    ((LATENCY, OURS), [(LATENCY, SERIAL)], -2),
    ((COLD, OURS), [(COLD, SERIAL)], -1),
    ((COLD, COMMAND), [(COLD, SERIAL)], -1),
    ((_PLAN, OURS), [(_PLAN, JSON_LOADS)], -8),
]


def table(results):
    yield "| Store | Ours | Against | Ratio | Goal | |"
    yield "|---|---|---|--:|---|---|"
    for store in dict.fromkeys(key[0] for key in results.values):
        for ours, others, wanted in _GOALS:
            values = [results.median(store, *each) for each in (ours, *others)]
            if None not in values:
                best = others[values[1:].index(max(values[1:]))]
                ratio = values[0] / max(values[1:])
                goal = f"at least {wanted}" if wanted > 0 else f"at most {-wanted}"
                met = "met" if (ratio >= wanted if wanted > 0 else ratio <= -wanted) else "not met"
                yield f"| {store} | {': '.join(ours)} | {': '.join(best)} | {ratio:.2f} | {goal} | {met} |"
