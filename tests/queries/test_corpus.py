"""Real queries on random data in drasi-lib: each workflow sees what Drasi's result held, and nothing else.

Set CORPUS_SEEDS to a number to try that many seeds.
"""

import asyncio
import json
import os
import random
from collections import defaultdict
from datetime import datetime

import pytest

from tests.queries import oracle
from tests.queries.corpus import CORPUS
from tests.queries.recording import record
from tests.support.messages import document, packed
from tests.support.planned import FIRST, Bench
from tests.support.virtual_time import in_virtual_time

SEEDS = range(int(os.environ.get("CORPUS_SEEDS", "2")))
LONGEST_DELAY_SECONDS = 15


@pytest.fixture(scope="module", params=SEEDS)
def recorded(request, tmp_path_factory):
    return record(request.param, tmp_path_factory.mktemp("corpus"))


def as_sent(event, sequence):
    return json.dumps(event | {"query_id": "orders", "sequence": sequence}).encode()


def as_packed(event, sequence):
    """As Drasi's platform would pack it: by kind, and so without the order of its diffs."""
    pairs = [oracle.rows_of(diff) for diff in event["results"]]
    return packed(
        sequence,
        time_ms=int(datetime.fromisoformat(event["timestamp"]).timestamp() * 1000),
        addedResults=[diff["data"] for diff in event["results"] if diff["type"] == "ADD"],
        updatedResults=[
            {"before": before, "after": after}
            for diff, (before, after) in zip(event["results"], pairs, strict=True)
            if diff["type"] in ("UPDATE", "aggregation")
        ],
        deletedResults=[diff["data"] for diff in event["results"] if diff["type"] == "DELETE"],
    )


def assert_follows_drasi(bench, case, recording, *, overtaken=()):
    seen = defaultdict(list)
    for run in bench.engine.runs:
        seen[oracle.key_in(case, run.seen[0])].append(run.seen)
    assert dict(seen) == oracle.stays(case, oracle.without(case, recording["events"], overtaken))

    last_rows = oracle.canonical(run.seen[-1] for run in bench.engine.runs if run.state == "RUNNING")
    *_, replayed = oracle.results_over_time(case, recording["events"])
    assert last_rows == oracle.canonical(replayed.values())
    if not case.keeps_stale_rows:
        assert last_rows == oracle.canonical(recording["result"])


@pytest.mark.parametrize("format", [as_sent, as_packed])
@pytest.mark.parametrize("name", CORPUS)
@in_virtual_time
async def test_in_order(recorded, name, format):
    case, events = CORPUS[name], recorded[name]["events"]
    assert len(events) >= 10
    bench = Bench(document(KeyField=case.key))
    seconds = await bench.one_by_one(*(format(event, event["sequence"]) for event in events))
    assert await bench.parked() == []
    assert_follows_drasi(bench, case, recorded[name])
    assert seconds < 0.25 * len(events), "changes waited for others that were not missing"


@pytest.mark.parametrize("format", [as_sent, as_packed])
@pytest.mark.parametrize("name", CORPUS)
@in_virtual_time
async def test_shuffled_and_partly_repeated(recorded, name, format):
    case, events, chance = CORPUS[name], recorded[name]["events"], random.Random(name)
    bench = Bench(document(KeyField=case.key))
    # A stream's first numbers cannot show that it is dense, and are a stated limit.
    await bench.warm_up()
    bodies = [format(event, event["sequence"] + FIRST - 1) for event in events]

    async def deliver_late(body):
        await asyncio.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))
        await bench.deliver(body)

    await asyncio.gather(*map(deliver_late, bodies + chance.sample(bodies, len(bodies) // 10)))
    # Around a timer, Drasi may add a row twice, or delete one that it never added. Such a change can be
    # overtaken by one that chains, which is a stated limit.
    parked = await bench.parked()
    assert {entry.reason.partition(":")[0] for entry in parked} <= ({"late"} if case.has_timers else set())
    overtaken = {(each.change.sequence - FIRST + 1, oracle.key_in(case, each.change.row)) for each in parked}
    assert_follows_drasi(bench, case, recorded[name], overtaken=overtaken)
