"""Every contender on the same loads, interleaved, each on a fresh Dapr."""

from collections import Counter

from benchmarks import agents
from benchmarks.contenders import AGENTS, FEEDS, HOLES, INBOX, LIMIT, OURS, SERIAL, THREADED
from benchmarks.loads import disordered, load
from benchmarks.track import track, undisturbed

BURSTS = "bursts of 10"
HOT = "one hot key, 500"
VERY_HOT = "one hot key, 10,000"
SCATTERED = "scattered"
STARTS = "starts"
REPLAY = "replay"
DISORDER = "shuffled and doubled"
RATE = "changes/s"

PEERS = [LIMIT, SERIAL, THREADED]


def _races(store, scale):
    # The goals are set on Redis. The slower stores get fewer keys.
    rows = int((10_000 if store == "redis" else 1_000) * scale)
    hot, scattered = int(10_000 * scale), int(600 * scale)
    return {
        BURSTS: (
            {"keys": int((200 if store == "redis" else 100) * scale), "per_key": 10, "bursts": True},
            [*PEERS, OURS, INBOX],
        ),
        HOT: ({"keys": 1, "per_key": 500}, [SERIAL, INBOX]),
        VERY_HOT: ({"keys": 1, "per_key": hot}, [INBOX]),
        SCATTERED: (
            {"keys": scattered, "per_key": 4},
            [*PEERS, OURS, *([HOLES] if store == "redis" else [])],
        ),
        STARTS: ({"keys": rows, "per_key": 1}, [*PEERS, OURS, AGENTS]),
    }


def race(results, store, round, scale, only=None):
    for name, (shape, contenders) in _races(store, scale).items():
        if only and not any(word in name for word in only):
            continue
        # Each round begins with another contender, so that none always meets the same state of the machine.
        shift = round % len(contenders)
        for contender in contenders[shift:] + contenders[:shift]:
            stream = load(**shape, step=2 if contender == HOLES else 1)
            if contender == AGENTS:
                results.add(store, name, contender, RATE, undisturbed(agents.run, store, stream)[0])
            else:
                undisturbed(_measure, results, store, name, contender, stream)


def _measure(results, store, name, contender, stream):
    def timed(label):
        calls = Counter()
        rate = running.rate(stream, lambda: calls.update(FEEDS[contender](running, stream)))
        results.add(store, label, contender, RATE, rate)
        if contender not in PEERS and store == "redis":
            for kind in ("engine", "status", "store read", "store write"):
                results.add(store, label, contender, f"{kind} calls per change", calls[kind] / stream.changes)

    with track(store) as running:
        timed(name)
        if (name, contender) == (SCATTERED, OURS):
            timed(REPLAY)


def disorder(results, store):
    stream = disordered(load(200, 5))
    for contender in [*PEERS, OURS, INBOX]:
        with track(store) as running:
            FEEDS[contender](running, stream)
            running.wait_for_lines(2 * stream.changes, quiet_seconds=2)
            results.add(store, DISORDER, contender, "% of histories exact", 100 * running.exact_share(stream))
    results.add(
        store,
        DISORDER,
        AGENTS,
        "% of rows started once",
        100 * undisturbed(agents.run, store, disordered(load(200, 1)))[1],
    )
