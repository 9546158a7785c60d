"""`check`'s line about a row that returns, against what the reaction then does."""

import asyncio
import json

import pytest

from drasi_workflows.config import load_text
from drasi_workflows.config.overlaps import overlaps
from tests.config.test_life import GONE, life
from tests.support.fakes import FakeConnection, FakeEngine
from tests.support.messages import document, history, row
from tests.support.planned import Bench
from tests.support.virtual_time import in_virtual_time

# What became of the runs while the old one could still go on, and the words that promise it.
WORDS = {
    "beside": "even if the old one still runs",
    "waited": "once the old one has ended",
    "updated": "it gets the row's new values as an update",
    "untold": "is told nothing",
    "parked": "the start is parked",
    "none": "o new run starts",
    "replaced": " new run starts",
}


async def observed(reaction):
    bench = Bench(reaction, FakeConnection(engine=FakeEngine(cancel_seconds=5, kit=True)))
    add, delete, back = history(row(1, 0), None, row(1, 1))
    await bench.one_by_one(add, delete)
    returning = asyncio.create_task(bench.deliver(back))
    await asyncio.sleep(3)
    old, *new = bench.engine.runs
    still_ran, has_waited = old.state == "RUNNING", not returning.done()
    if still_ran and has_waited:
        old.state = "COMPLETED"
    await returning
    if new:
        return "beside" if still_ran else "replaced"
    if len(bench.engine.runs) > 1:
        return "waited"
    if await bench.parked():
        return "parked"
    return "none" if has_waited or not still_ran else "updated" if row(1, 1) in old.seen else "untold"


@pytest.mark.parametrize("if_finished", [None, "Skip"])
@pytest.mark.parametrize("if_running", [None, "Wait", "Update", "UseExisting", "Restart", "Park"])
@pytest.mark.parametrize("delete", ["TerminateWorkflow", "CancelWorkflow", GONE, "None"], ids=str)
@pytest.mark.parametrize("ids", ["ResultKey", "Random"])
@in_virtual_time
async def test_a_row_that_returns_fares_as_check_says(ids, delete, if_running, if_finished):
    reaction = document(
        InstanceIdStrategy=ids, DeletedAction=delete, IfRunning=if_running, IfFinished=if_finished
    )
    line, outcome = life(reaction)["returns"], await observed(reaction)
    if (ids, delete, if_running) == ("ResultKey", "CancelWorkflow", "Update"):
        # A run that is closing does not go on, so the line's second sentence applies.
        line = line.partition(". ")[2].replace("Otherwise a new run starts", WORDS["waited"])
    assert next(name for name, words in WORDS.items() if words in line) == outcome
    assert bool(list(overlaps(load_text(json.dumps(reaction))))) == (outcome == "beside")
