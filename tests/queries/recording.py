"""Runs the corpus in drasi-lib, and records each query's events and its own result.

It has a process of its own, because drasi-lib prints to standard output and may abort when Python exits.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.queries.corpus import CORPUS
from tests.queries.shop import JOINS, UNWIND_PARCELS, Shop
from tests.support.installs import ROOT

WRITES = 300
_DEADLINE_SECONDS = 120


def record(seed, folder):
    """By query: `events` and `result`."""
    file = folder / f"{seed}.json"
    command = [sys.executable, "-m", __name__, str(seed), file]
    env = os.environ | {"RUST_LOG": "error"}
    subprocess.run(
        command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL, check=True, timeout=_DEADLINE_SECONDS
    )
    return json.loads(file.read_text())


async def _run(seed, file):
    from drasi import Drasi

    drasi = await Drasi.create("corpus")
    await drasi.start()
    await drasi.add_python_source("shop")
    for id, case in CORPUS.items():
        middleware = [UNWIND_PARCELS] if ":Parcel" in case.cypher else []
        source = {"id": "shop", "pipeline": [each["name"] for each in middleware]}
        joins = [join for join in JOINS if join["id"] in case.cypher]
        await drasi.add_query(id, case.cypher, [source], joins=joins, middleware=middleware)
        await drasi.wait_for_query(id)
    events = {id: [] for id in CORPUS}
    await drasi.add_python_reaction("recorder", list(CORPUS), lambda e: events[e["query_id"]].append(e))
    shop = Shop(seed)
    for _ in range(WRITES):
        await drasi.push_change("shop", shop.write(time.time_ns() // 1_000_000))
        # The pace lets timers fire between the writes.
        await asyncio.sleep(0.004)
    recorded = await asyncio.gather(*(_at_rest(drasi, id, events[id]) for id in CORPUS))
    Path(file).write_text(json.dumps(dict(zip(CORPUS, recorded, strict=True))))
    os._exit(0)


async def _at_rest(drasi, id, events):
    """A result, with exactly the events that led to it."""
    while True:
        so_far, result = list(events), await drasi.get_query_results(id)
        await asyncio.sleep(0.3)
        if so_far and so_far[-1]["sequence"] == (await drasi.get_query_metrics(id))["outbox_latest_seq"]:
            return {"events": so_far, "result": result}


if __name__ == "__main__":
    asyncio.run(_run(int(sys.argv[1]), sys.argv[2]))
