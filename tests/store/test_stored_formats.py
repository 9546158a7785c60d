"""What a release stored must open in every later one. Never edit a fixture: add one for a new format."""

import asyncio
import json
from pathlib import Path

import pytest

from drasi_workflows.changes.intake import take_in
from drasi_workflows.core import actions
from drasi_workflows.core.record import Record
from drasi_workflows.dapr.state import Stored
from drasi_workflows.operations.explain import explain
from drasi_workflows.operations.retry import retry
from drasi_workflows.store import codec
from drasi_workflows.store.documents import Document
from tests.support.fakes import Run
from tests.support.messages import EPOCH_MS, document, history, packed, row, signal
from tests.support.planned import Bench
from tests.support.virtual_time import in_virtual_time

FIXTURE, FIXTURE_2, FIXTURE_3 = (
    json.loads((Path(__file__).parents[1] / "fixtures" / f"ledger-v{version}.json").read_text())
    for version in (1, 2, 3)
)


def opened(fixture=FIXTURE):
    bench = Bench(fixture["configuration"])
    bench.state.stored = {key: Stored(text, "from the fixture") for key, text in fixture["state"].items()}
    for instance, state in fixture["instances"].items():
        bench.engine.latest[instance] = Run(instance, "Follow", state=state, created_at="run 2")
    return bench


def seen(bench):
    return {id: [value["v"] for value in run.seen] for id, run in bench.engine.latest.items() if run.seen}


@in_virtual_time
async def test_its_applied_changes_stay_applied_and_its_unfinished_work_is_finished():
    bench = opened()
    await bench.deliver(*(body.encode() for body in FIXTURE["applied"]))
    assert set(bench.causes) == {"duplicate"} and seen(bench) == {}
    await bench.deliver(*(body.encode() for body in FIXTURE["unacknowledged"]))
    assert seen(bench) == {"v1-waiting": [1, 2], "v1-mid-restart": [1], "v1-forgotten": [1]}


@in_virtual_time
async def test_its_records_can_be_listed_and_explained():
    bench = opened()
    assert len({name async for name in bench.reaction.ledger.names(bench.query)}) == 7
    explained = await explain(bench.reaction, bench.query, "live")
    assert explained["row"] == {"id": "live", "v": 1, "big": 9007199254740993}
    assert [decision["outcome"] for decision in explained["decisions"]] == ["start", "raise", "skip"]


@in_virtual_time
async def test_its_parked_entries_can_be_read_and_retried():
    bench = opened()
    message, step = await bench.parked()
    assert message.content == b"no event \xff"
    bench.engine.latest["v1-parked"].state = "RUNNING"
    assert await retry(bench.reaction, step) == ("retried", None)
    assert seen(bench) == {"v1-parked": [1]}


@in_virtual_time
async def test_format_2_goes_on_with_its_frontier_and_its_waiting_held_and_parked_changes():
    bench = opened(FIXTURE_2)
    await bench.deliver(*(body.encode() for body in FIXTURE_2["applied"]))
    assert set(bench.causes) == {"duplicate"}
    await bench.deliver(*(body.encode() for body in FIXTURE_2["unacknowledged"]))
    bench.engine.latest["v2-parked"].state = "RUNNING"
    assert [await retry(bench.reaction, entry) for entry in await bench.parked()] == [("retried", None)]
    assert seen(bench) == {"v2-waiting": [1, 0, 2], "v2-paused": [1], "v2-forgotten": [1], "v2-parked": [1]}
    assert bench.engine.latest["v2-held"].state == "TERMINATED"


@in_virtual_time
async def test_format_3_goes_on_with_its_returning_rows_its_suffix_and_its_wait_for_another_query():
    bench = opened(FIXTURE_3)
    await bench.deliver(*(body.encode() for body in FIXTURE_3["applied"]))
    assert bench.causes.count("duplicate") == len(FIXTURE_3["applied"])
    for instance in ("v3-waiting", "v3-parked"):
        bench.engine.latest[instance].state = "COMPLETED"
    later = [
        packed(15, None, row("early")),
        packed(16, None, row("left", 1)),
        packed(17, row("suffix", 1), row("suffix", 2)),
    ]
    await bench.deliver(*(body.encode() for body in FIXTURE_3["unacknowledged"]), *later)
    assert [await retry(bench.reaction, entry) for entry in await bench.parked()] == [("retried", None)]
    assert seen(bench) == {
        **{f"v3-{key}": [1] for key in ("left", "paused", "waiting", "parked")},
        "v3-early": [0, "paid"],
        "v3-suffix-r1-35916c42": [2],
    }


def left_before_format_3(version, outcome):
    """A row that has left, as its release stored it. The delete's step had this outcome."""
    notes = [
        [EPOCH_MS, "a" * 32, 1, "added", "start", "test-1", None],
        [EPOCH_MS, "d" * 32, 2, "deleted", outcome, "test-1" if outcome == "raise" else None, None],
    ]
    record = {"key": "1", "instances": {"": {"id": "test-1", "workflow": "Follow"}}, "notes": notes}
    if version == 1:
        return record | {"v": 1, "sequence": 2, "time_ms": EPOCH_MS + 20, "turn": 2, "added_turn": 1}
    return {"v": 2, "record": record | {"position": [0, 2, EPOCH_MS + 20], "ordinal": 2, "added_ordinal": 1}}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("outcome", "expected"), [("raise", [[0], [1]]), ("skip", [[0, 1]])])
@in_virtual_time
async def test_a_row_that_left_before_format_3_returns_as_its_delete_calls_for(version, outcome, expected):
    options = document(DeletedAction={"Action": "RaiseEvent", "EventName": "Left", "When": "v > `0`"})
    bench = Bench(options)
    add, _, back = history(row(1), None, row(1, 1))
    await bench.deliver(add)
    (key,) = (key for key in bench.state.stored if key.startswith("drasi-record-"))
    bench.state.stored[key] = Stored(json.dumps(left_before_format_3(version, outcome)), "earlier")
    asyncio.get_running_loop().call_later(120, bench.engine._finish, bench.engine.runs[0], "COMPLETED")
    await Bench(options, bench.connection).deliver(back)
    assert bench.seen == expected


@in_virtual_time
async def test_a_bootstrap_may_be_the_first_thing_that_a_migrated_record_meets():
    bench, changed = opened(), {"id": "live", "v": 7}
    bootstrap = [
        signal(1, "bootstrapStarted", time_ms=EPOCH_MS + 60_000),
        packed(2, None, changed, time_ms=0),
    ]
    await bench.one_by_one(*bootstrap, *(body.encode() for body in FIXTURE["applied"]))
    assert seen(bench) == {"v1-live": [7]}


def test_a_large_row_stands_in_its_record_once_and_comes_back_everywhere():
    query, record = Bench(document()).query, Record("1")
    rows = [row(1, version, note=str(version) * 5000) for version in range(2)]
    for body in history(*rows):
        actions.act(query, record, take_in(Bench(document()).reaction.config, body).changes[0][1])
    text = codec.encode_record(record)
    assert text.count(rows[1]["note"]) == 1
    assert codec.decode_record("key", Document(text, None)) == record
