"""A value that cannot be read stops only its own row, and no reason repeats a value."""

import base64
import json

import pytest

from drasi_workflows.changes.intake import take_in
from tests.changes.test_events import CONFIG
from tests.changes.test_formats import as_debezium, as_packed, as_server, as_unpacked, cloud_event
from tests.support.messages import document, packed, row
from tests.support.planned import planned

HOLE = b'"<hole>"'
UNREADABLE = {
    "out of range": b"1e999",
    "NaN": b"NaN",
    "minus infinity": b"-Infinity",
    "a huge integer": b"9" * 5000,
    "a lone high surrogate": rb'"a\ud800"',
    "a lone low surrogate": rb'"\udc00 ]}"',
    "Latin-1": b'"caf\xe9"',
    "a tab in text": b'"a\tb"',
    "an unknown escape": rb'"C:\data"',
    "a bad name": b'{"caf\xe9":1}',
    "101 levels": b"[" * 101 + b"]" * 101,
    "20,000 levels": b'{"a":' * 20_000 + b"NaN" + b"}" * 20_000,
}
# The good rows hold what looks like a flaw, and numbers that another parser would read otherwise.
ROWS = [row(1, 'NaN \\ud800 " [[ \U0001f600'), row(2, "<hole>"), row(3, [2**70, 1e308, -0.0, 1.0])]


def one_event_for_each(form):
    return [form(number, None, each) for number, each in enumerate(ROWS, 1)]


QUERY_RESULT = {"query_id": "orders", "sequence": 1, "timestamp": "2027-01-02T00:00:00Z"}
UPDATES = [{"before": row(each["id"]), "after": each} for each in ROWS]
MESSAGES = {
    "packed adds": json.loads(packed(1, addedResults=ROWS)),
    "packed updates": json.loads(packed(1, updatedResults=UPDATES)),
    "packed deletes": json.loads(packed(1, deletedResults=ROWS)),
    "QueryResult": QUERY_RESULT | {"results": [{"type": "UPDATE", "data": u["after"], **u} for u in UPDATES]},
    "an array of packed": one_event_for_each(as_packed),
    "Event Grid": [cloud_event(one_event_for_each(as_unpacked))],
    "a batch": {"batch": one_event_for_each(as_server)},
    "Debezium": one_event_for_each(as_debezium),
}


def as_text_in_a_cloud_event(body):
    return json.dumps(cloud_event(body.decode("latin-1")), ensure_ascii=False).encode("latin-1")


def ids(intake):
    return {change.key: (change.id, change.whole) for _, change in intake.changes}


@pytest.mark.parametrize("flaw", UNREADABLE)
@pytest.mark.parametrize("message", MESSAGES)
def test_only_the_row_is_rejected_and_the_others_keep_their_ids(message, flaw):
    good = json.dumps(MESSAGES[message]).encode()
    expected = ids(take_in(CONFIG, good))
    mended_id, _ = expected.pop("2")
    for encode in (bytes, base64.b64encode, as_text_in_a_cloud_event):
        intake = take_in(CONFIG, encode(good.replace(HOLE, UNREADABLE[flaw])))
        (reject,) = intake.rejects
        assert (ids(intake), reject.query, reject.key) == (expected, "orders", "2")
        assert reject.reason.startswith("too deep" if "levels" in flaw else "bad row")
        assert not any(event.fault for event in intake.events)

    (reject,) = take_in(CONFIG, good.replace(HOLE, UNREADABLE[flaw])).rejects
    assert take_in(CONFIG, reject.content).rejects == [reject]
    if "levels" not in flaw:
        mended = take_in(CONFIG, reject.content.replace(UNREADABLE[flaw], HOLE))
        assert ids(mended) == {"2": (mended_id, False)}
    assert UNREADABLE[flaw] in reject.content


@pytest.mark.parametrize("bad_row", [b'{"id":NaN}', b'{"id":"\xff"}', b'{"i\xffd":2}', b"NaN"])
def test_a_row_whose_key_cannot_be_read_is_rejected_with_no_key(bad_row):
    intake = take_in(CONFIG, packed(1, addedResults=[row(1), "<hole>"]).replace(HOLE, bad_row))
    (reject,) = intake.rejects
    assert (list(ids(intake)), reject.key) == (["1"], None)
    assert reject.reason.startswith("bad row: it holds") and bad_row in reject.content


def test_an_update_whose_old_key_cannot_be_read_is_not_taken_for_an_add():
    intake = take_in(CONFIG, packed(1, row(float("nan")), row(2)))
    assert (intake.changes, len(intake.rejects)) == ([], 1)


def test_a_delete_is_not_applied_without_the_add_that_makes_it_an_update():
    body = packed(1, deletedResults=[row(2)], addedResults=[row(2, float("nan"))])
    intake = take_in(CONFIG, body)
    assert (intake.changes, [reject.key for reject in intake.rejects]) == ([], ["2"])


def test_a_value_outside_the_rows_that_nothing_reads_stops_nothing():
    intake = take_in(CONFIG, packed(1, None, row(1), metadata={"took": float("inf")}))
    assert (ids(intake), intake.rejects) == (ids(take_in(CONFIG, packed(1, None, row(1)))), [])


@pytest.mark.parametrize("text", [b"orders", b"updatedResults", b"before", b"sequence"])
def test_damage_around_the_rows_rejects_the_whole_message(text):
    body = packed(1, row(1), row(1, 1)).replace(text, text + b"\xff")
    intake = take_in(CONFIG, body)
    assert (intake.changes, [reject.content for reject in intake.rejects]) == ([], [body])


def with_each_value_replaced(value, replacement):
    yield replacement
    if isinstance(value, dict | list):
        for at in value if isinstance(value, dict) else range(len(value)):
            for changed in with_each_value_replaced(value[at], replacement):
                copy = value.copy()
                copy[at] = changed
                yield copy


@pytest.mark.parametrize("message", MESSAGES)
@pytest.mark.parametrize(
    "secret", ["s3cr3t", "s3cr3t' - at `$`", ["s3cr3t"], {"a": "s3cr3t"}, -31337, 31337.5]
)
def test_no_reason_holds_a_value_from_the_message(message, secret):
    bodies = [json.dumps(each).encode() for each in with_each_value_replaced(MESSAGES[message], secret)]
    reasons = [reject.reason for body in bodies for reject in take_in(CONFIG, body).rejects]
    assert reasons
    assert [reason for reason in reasons if "s3cr3t" in reason.lower() or "31337" in reason] == []


@pytest.mark.parametrize(
    "expression",
    [
        "abs(v)",
        "sum([v])",
        "join(v, [`1`])",
        "sort_by([@], &[v])",
        "max_by([@], &@)",
        "v < `1`",
        "merge(@, v)",
    ],
)
def test_no_reason_of_an_expression_holds_a_value(expression):
    action = {"Action": "StartWorkflow", "When": expression}
    (step,) = planned(document(AddedAction=action), packed(1, None, row(1, "s3cr3t")))
    assert step["reason"].startswith("When failed") and "s3cr3t" not in step["reason"]
