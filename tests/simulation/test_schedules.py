import asyncio
import json
import logging
from collections import Counter

import pytest

from drasi_workflows.runtime.reaction import Reaction
from tests.simulation.scenario import FAULTS, HEAVY, TRANSPORTS, Scenario
from tests.simulation.source import STREAMS
from tests.simulation.verdict import Broken, simulate


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "drasi_workflows")


def test_the_promises_hold_under_every_mix_of_faults():
    totals = sum(map(simulate, range(1200)), Counter())
    assert all(totals[f"fault: {fault}"] >= 15 for fault in FAULTS.keys() - HEAVY)
    assert all(totals[f"transport: {transport}"] >= 30 for transport in TRANSPORTS)
    assert all(totals[f"stream: {stream}"] >= 30 for stream in STREAMS)
    assert all(totals[f"decision: {outcome}"] > 300 for outcome in ("start", "raise", "terminate", "cancel"))
    assert totals["crashed"] > 150
    assert totals["exact keys"] >= 0.95 * totals["keys"] > 2000
    held = "keys with Debounce or DeleteGrace"
    assert totals[f"exact {held}"] >= 0.95 * totals[held] > 200
    assert totals["exact keys of dense streams in time"] == totals["keys of dense streams in time"] > 800


@pytest.mark.parametrize(
    ("fault", "schedules"), [("large messages", 2), ("full records", 8), ("long history", 1)]
)
def test_a_heavy_load_makes_no_disorder(fault, schedules):
    totals = sum((simulate(seed, {fault, "replay"}) for seed in range(schedules)), Counter())
    assert totals["exact keys"] == totals["keys"] > 0
    assert totals["exact keys of large messages"] == totals["keys of large messages"]


def test_with_only_repeats_every_key_is_exact_and_prompt():
    totals = sum((simulate(seed, {"duplicates", "replay", "toggling"}) for seed in range(150)), Counter())
    assert totals["exact keys"] == totals["keys"] > 150


def test_the_promises_hold_with_a_crash_before_and_after_every_io():
    crashes, faults = 0, {"toggling", "crashes"}
    # The seeds whose transport returns a dead replica's messages soon, since the others are slow to simulate.
    seeds = (seed for seed in range(100) if Scenario(seed, faults).transport.hides_seconds <= 20)
    while crashes < 600:
        seed = next(seeds)
        for moment in range(1, simulate(seed, faults, crash_at=0)["moments"] + 1):
            assert simulate(seed, faults, crash_at=moment)["crashed"] == 1
            crashes += 1


def _passes(seed):
    try:
        simulate(seed)
    except Broken:
        return False
    return True


def _holds_an_update(body):
    event = json.loads(body)
    return bool(event.get("updatedResults")) or event.get("op") == "u"


def test_an_update_that_is_acknowledged_and_thrown_away_is_noticed(monkeypatch):
    sound_seeds = list(filter(_passes, range(200)))
    handle, updates = Reaction.handle, []

    async def dropping(reaction, body, **options):
        if body not in updates and _holds_an_update(body):
            updates.append(body)
        if body not in updates[1:2]:
            await handle(reaction, body, **options)

    monkeypatch.setattr(Reaction, "handle", dropping)
    noticed = []
    for seed in sound_seeds:
        updates.clear()
        failed = not _passes(seed)
        noticed += [failed] * (len(updates) > 1)
    assert sum(noticed) >= 0.95 * len(noticed) > 100


def test_an_acknowledgement_before_the_work_is_noticed(monkeypatch):
    handle, unfinished = Reaction.handle, []

    async def hasty(reaction, body, **options):
        unfinished.append(asyncio.create_task(handle(reaction, body, **options)))

    monkeypatch.setattr(Reaction, "handle", hasty)
    assert not any(map(_passes, range(20)))
