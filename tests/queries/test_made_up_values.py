"""Drasi makes up an aggregate's first `before`, and reads a clock in `before` again. No workflow sees either."""

import json
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from drasi_workflows.errors import RetryLater
from drasi_workflows.local.drasi import local_query
from drasi_workflows.operations.explain import explain
from tests.queries.test_corpus import as_packed
from tests.support import virtual_time
from tests.support.messages import EPOCH_MS, document, history, packed, row, unpacked
from tests.support.planned import Bench, outcomes, planned
from tests.support.virtual_time import in_virtual_time
from tests.test_docs import block


def as_sent(event):
    return json.dumps(event).encode()


def joined_late(event):
    return as_sent(event | {"sequence": event["sequence"] + 100_000})


def without_sequence(event):
    return as_packed(event, 0)


def as_unpacked(event):
    (diff,) = event["results"]
    time_ms = json.loads(without_sequence(event))["sourceTimeMs"] + event["sequence"]
    before, after = diff.get("before"), diff.get("after", diff.get("data"))
    return unpacked(time_ms, *((after, None) if diff["type"] == "DELETE" else (before, after)))


async def real_events(cypher, *writes):
    """Each write is a node's id and its `v`. None deletes it."""
    async with local_query("orders", cypher, "Order") as query:
        for node, v in writes:
            await (query.delete(node) if v is None else query.write(node, row(1, v)))
        return [json.loads(event) for event in await query.take(len(writes))]


@pytest.fixture
async def counts():
    return await real_events("MATCH (o:Order) RETURN o.id AS id, count(o) AS v", ("a", 5), ("b", 5))


@pytest.fixture
async def readings():
    cypher = "MATCH (o:Order) RETURN o.id AS id, o.v AS v, datetime() AS at"
    return await real_events(cypher, *(("a", v) for v in (0, 1, 2, 3, None)))


def delivered(reaction, bodies):
    """The bench after it has had them in order, and the seconds that the slowest took."""

    async def deliver():
        bench = Bench(reaction)
        return bench, max([await bench.deliver(body) for body in bodies])

    return virtual_time.run(deliver())


@pytest.mark.parametrize(
    ("format", "options"),
    [
        (as_sent, {}),
        (joined_late, {}),
        (as_unpacked, {"Aggregate": True}),
        (without_sequence, {"Aggregate": True}),
    ],
)
def test_an_aggregate_starts_at_once_from_its_first_real_row(counts, format, options):
    bench, slowest = delivered(document(**options), map(format, counts))
    assert bench.seen == [[1, 2]]
    assert slowest < 1


@pytest.mark.parametrize("name", ["grouping_keys", "groupingKeys"])
def test_a_packed_update_that_names_its_group_is_an_aggregate(name):
    first = {"before": row(1, 0, mean=None, all=[]), "after": row(1, 1, mean=5, all=[5]), name: ["id"]}
    bench, slowest = delivered(document(), [packed(100_000, updatedResults=[first])])
    assert (bench.seen, slowest < 1) == ([[1]], True)


def test_a_group_that_was_emptied_goes_on_in_its_workflow():
    values = [row(1, v) for v in (0, 1, 0, 1)]
    bodies = [unpacked(EPOCH_MS + n, *pair) for n, pair in enumerate(pairwise(values))]
    assert delivered(document(Aggregate=True), bodies)[0].seen == [[1, 0, 1]]


@in_virtual_time
async def test_an_aggregates_second_change_waits_for_its_first():
    bench = Bench(document(Aggregate=True))
    first, second = unpacked(EPOCH_MS, row(1, 0), row(1, 1)), unpacked(EPOCH_MS + 1, row(1, 1), row(1, 2))
    with pytest.raises(RetryLater):
        await bench.reaction.handle(second)
    await bench.deliver(first, second)
    assert bench.seen == [[1, 2]]


@pytest.mark.parametrize("format", [as_sent, joined_late, without_sequence, as_unpacked])
def test_a_clock_adds_no_event(readings, format):
    # Rows that wait for no earlier change are acknowledged within `Settle`.
    bench, slowest = delivered(document(), map(format, readings))
    assert bench.seen == [[0, 1, 2, 3]]
    assert (bench.engine.runs[0].state, slowest < 1) == ("TERMINATED", True)


@in_virtual_time
async def test_a_stored_time_still_shows_that_a_change_is_missing():
    def at(ms):
        return row(1, at=datetime.fromtimestamp((EPOCH_MS + ms) / 1000, UTC).isoformat())

    bench = Bench(document())
    add, second, third = (unpacked(EPOCH_MS + ms, at(ms - 20) if ms else None, at(ms)) for ms in (0, 20, 40))
    await bench.deliver(add)
    with pytest.raises(RetryLater):
        await bench.reaction.handle(third)
    await bench.deliver(second, third)
    assert bench.engine.runs[0].seen == [at(0), at(20), at(40)]


@pytest.mark.parametrize("sequence", [1, 0])
@in_virtual_time
async def test_a_row_that_returns_within_its_grace_shows_no_gap(sequence):
    bench = Bench(document(DeleteGrace="2s"))
    bodies = history(row(1, 0), None, row(1, 1))
    await bench.deliver(
        *(json.dumps(e | {"sequence": e["sequence"] * sequence}).encode() for e in map(json.loads, bodies))
    )
    assert bench.seen == [[0, 1]]
    assert (await explain(bench.reaction, bench.query, "1"))["gaps"] == []


@pytest.mark.parametrize(("prefix", "instance"), [("", "orders"), ("sum-", "sum-orders")])
def test_a_query_with_no_key_column_has_one_workflow_under_its_own_id(prefix, instance):
    bodies = history({"total": 1}, {"total": 2}, None)
    steps = planned(document(KeyField=[], InstanceIdPrefix=prefix), *bodies)
    assert [(step["outcome"], step["key"], step["instanceId"]) for step in steps] == [
        (outcome, "orders", instance) for outcome in ("start", "raise", "terminate")
    ]


def test_a_query_with_no_key_column_parks_two_rows_and_what_is_no_row():
    bodies = packed(1, addedResults=[{"total": 1}, {"total": 2}]), packed(2, addedResults=[5])
    assert outcomes(document(KeyField=[]), *bodies) == [("park", "key not unique"), ("park", "bad row")]


def test_the_manuals_total_has_the_instance_that_it_names():
    steps = planned(block("docs/queries.md", "yaml"), *history({"total": 1}, {"total": 2}, query="takings"))
    assert [(step["outcome"], step["instanceId"]) for step in steps] == [
        ("start", "takings"),
        ("raise", "takings"),
    ]
