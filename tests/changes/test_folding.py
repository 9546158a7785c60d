"""One event that holds a key several times."""

import json
import time

import pytest

from drasi_workflows.changes.change import new_change
from drasi_workflows.changes.intake import take_in
from drasi_workflows.config import load_text
from tests.support.messages import EPOCH_MS, document, packed, row
from tests.support.planned import Bench, outcomes
from tests.support.virtual_time import in_virtual_time

A, B, C, D = (row(1, v) for v in range(4))
CONFIG = load_text(json.dumps(document()))


def in_order(sequence, *pairs):
    """As drasi-lib sends it."""
    results = [
        {"type": "UPDATE", "before": before, "after": after}
        if before and after
        else {"type": "DELETE" if before else "ADD", "data": before or after}
        for before, after in pairs
    ]
    event = {"query_id": "orders", "sequence": sequence, "timestamp": f"2027-01-02T12:00:0{sequence}Z"}
    return json.dumps(event | {"results": results}).encode()


def by_kind(sequence, *pairs):
    return packed(
        sequence,
        addedResults=[after for before, after in pairs if not before],
        updatedResults=[{"before": before, "after": after} for before, after in pairs if before and after],
        deletedResults=[before for before, after in pairs if not after],
    )


both_formats = pytest.mark.parametrize("event", [in_order, by_kind])


@both_formats
@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(A, B), (A, B), (A, B)], ("raise", B)),
        ([(A, None), (A, None)], ("terminate", A)),
        ([(A, B), (B, C)], ("raise", C)),
        ([(A, B), (B, None), (B, None)], ("terminate", A)),
        ([(A, None), (None, B), (None, B), (B, C)], ("raise", C)),
        ([(A, B), (A, B), (B, None), (B, None), (B, None)], ("terminate", A)),
        ([(A, B), (B, A), (A, B)], ("raise", B)),
        ([(A, B), (B, A)], ("skip", "unchanged")),
        ([(A, B), (B, None)], ("terminate", A)),
        ([(A, None), (None, B), (B, None)], ("terminate", A)),
        ([(A, B), (B, None), (None, C), (C, D)], ("raise", D)),
        ([(None, B), (B, C), (A, None)], ("raise", C)),
        ([(A, None), (None, A)], ("skip", "unchanged")),
        ([(A, None), (None, row(1, False))], ("raise", row(1, False))),
        ([(A, B), (B, None), (None, A)], ("skip", "unchanged")),
    ],
)
def test_the_diffs_of_a_row_are_one_change(event, pairs, expected):
    steps = outcomes(document(), event(1, (None, A)), event(2, *pairs))
    steps.remove(("start", A))
    assert steps == [expected]


@both_formats
@pytest.mark.parametrize(
    "pairs",
    [
        [(None, C), (None, C)],
        [(None, A), (A, B), (B, C)],
        [(None, A), (A, None), (None, C)],
        [(None, A), (None, A), (A, C)],
    ],
)
def test_a_new_row_starts_from_its_last_value(event, pairs):
    assert outcomes(document(), event(1, *pairs)) == [("start", C)]


@both_formats
@pytest.mark.parametrize("pairs", [[(None, A), (A, None)], [(None, A), (A, B), (B, None)]])
@in_virtual_time
async def test_a_row_that_comes_and_goes_within_one_event_starts_nothing(event, pairs):
    bench = Bench(document())
    assert await bench.one_by_one(event(1, *pairs), event(2, (None, C))) < 1
    assert (bench.seen, bench.causes) == ([[2]], ["unchanged"])


@both_formats
@pytest.mark.parametrize(
    "pairs",
    [
        [(None, A), (None, B)],
        [(A, None), (B, None)],
        [(A, B), (C, D)],
        [(A, C), (B, C)],
        [(A, B), (None, C)],
        [(A, B), (C, None)],
    ],
)
def test_two_rows_at_once_are_parked_and_stop_no_other_key(event, pairs):
    steps = outcomes(document(), event(1, *pairs, (None, row(2))))
    assert steps == [("park", "key not unique"), ("start", row(2))]


@pytest.mark.parametrize(
    ("signatures", "expected"), [((7, 7), ("start", A)), ((7, 8), ("park", "key not unique"))]
)
def test_signatures_tell_a_repeated_add_from_two_equal_rows(signatures, expected):
    results = [{"type": "ADD", "data": A, "row_signature": each} for each in signatures]
    body = json.dumps(json.loads(in_order(1)) | {"results": results}).encode()
    assert outcomes(document(), body) == [expected]


def test_where_the_order_is_known_it_shows_a_second_row():
    assert outcomes(document(), in_order(1, (A, B), (None, A))) == [("park", "key not unique")]


@both_formats
def test_ignored_columns_do_not_break_the_chain(event):
    pairs = [(None, row(1, 0, dice=1)), (row(1, 0, dice=2), row(1, 1, dice=3))]
    assert outcomes(document(IgnoreFields="dice"), event(1, *pairs)) == [("start", row(1, 1, dice=3))]


def test_a_stored_time_that_moves_on_is_a_change():
    old, new = row(1, at=EPOCH_MS + 10), row(1, at=EPOCH_MS + 20)
    bodies = by_kind(1, (None, old)), by_kind(2, (old, None), (None, new))
    assert outcomes(document(), *bodies) == [("start", old), ("raise", new)]


@both_formats
@pytest.mark.parametrize("added", [A, B, row(1, 0.0)])
@pytest.mark.parametrize("step", [1, -1])
def test_a_delete_and_an_add_have_the_id_of_their_update(event, added, step):
    ((_, change),) = take_in(CONFIG, event(1, *[(A, None), (None, added)][::step])).changes
    assert change.id == new_change("orders", "1", 1, change.time_ms, A, added, True).id


def test_fifty_thousand_diffs_of_one_key_are_folded_quickly():
    stays = [pair for v in range(25_000) for pair in ((None, row(1, v)), (row(1, v), None))]
    began = time.process_time()
    ((_, change),) = take_in(CONFIG, by_kind(1, *stays, (None, row(1, "last")))).changes
    assert (change.before, change.after) == (None, row(1, "last"))
    assert time.process_time() - began < 5
