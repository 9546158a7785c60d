import base64
import json

import pytest

from drasi_workflows.changes.formats import MAX_MESSAGE_BYTES
from drasi_workflows.local.drasi import local_query
from tests.support.messages import EPOCH_MS, document, history, packed, row, unpacked
from tests.support.planned import outcomes, planned

A, B = row(1, 1), row(1, 2)
STORY = [(None, A), (A, B), (B, None)]
EXPECTED = [("start", A), ("raise", B), ("terminate", B)]


def as_packed(n, before, after):
    return json.loads(packed(n, before, after))


def as_unpacked(n, before, after):
    return json.loads(unpacked(EPOCH_MS + n, before, after))


def as_server(n, before, after):
    operation = "ADD" if before is None else "DELETE" if after is None else "UPDATE"
    time = f"2027-01-02T11:40:0{n}.123456789+00:00"
    return {
        "operation": operation,
        "queryId": "orders",
        "sequenceId": n,
        "timestamp": time,
        "before": before,
        "after": after,
    }


def as_debezium(n, before, after):
    op = "c" if before is None else "d" if after is None else "u"
    return {
        "payload": {
            "before": before,
            "after": after,
            "op": op,
            "source": {"ts_ms": EPOCH_MS, "seq": n},
            "ts_ms": 5,
        }
    }


def cloud_event(data):
    return {"specversion": "1.0", "id": "1", "source": "drasi", "type": "x", "data": data}


WRAPPINGS = {
    "plain": lambda events: [json.dumps(event).encode() for event in events],
    "base64": lambda events: [base64.b64encode(json.dumps(event).encode()) for event in events],
    "BOM": lambda events: [json.dumps(event, indent=1).encode("utf-8-sig") for event in events],
    "CloudEvent": lambda events: [json.dumps(cloud_event(event)).encode() for event in events],
    "CloudEvent of text": lambda events: [
        json.dumps(cloud_event(json.dumps(event))).encode() for event in events
    ],
    "Event Grid": lambda events: [json.dumps([cloud_event(events)]).encode()],
    "Event Grid schema": lambda events: [
        json.dumps([{"eventType": "x", "data": e} for e in events]).encode()
    ],
    "batch": lambda events: [json.dumps({"batch": events}).encode()],
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("format", [as_packed, as_unpacked, as_server, as_debezium])
def test_every_format_gives_the_same_steps_in_any_order(format, wrapping):
    events = [format(n, *pair) for n, pair in enumerate(STORY, 1)]
    assert outcomes(document(), *WRAPPINGS[wrapping](events[::-1])) == EXPECTED


async def test_real_drasi_events_including_a_key_that_changes():
    async with local_query("orders", "MATCH (o:Order) RETURN o.id AS id, o.v AS v", "Order") as query:
        for properties in (A, B, row(2, 2)):
            await query.write("node", properties)
        await query.delete("node")
        events = await query.take(4)
    assert outcomes(document(), *events) == [*EXPECTED, ("start", row(2, 2)), ("terminate", row(2, 2))]


async def test_a_real_aggregation_starts_from_its_first_value():
    async with local_query("orders", "MATCH (o:Order) RETURN o.id AS id, sum(o.v) AS v", "Order") as query:
        await query.write("first", A)
        await query.write("second", B)
        events = await query.take(2)
    assert outcomes(document(), *events) == [("start", row(1, 1)), ("raise", row(1, 3))]


def test_a_message_typed_by_hand_may_quote_its_numbers_and_vary_its_case():
    typed = packed(1, None, A, kind="Change", sourceTimeMs="5").replace(b'"sequence": 1', b'"sequence": 1.0')
    assert (
        outcomes(document(), typed)
        == outcomes(document(), unpacked(1, None, A).replace(b'"i"', b'"I"'))
        == EXPECTED[:1]
    )


def test_control_signals_and_empty_events_do_nothing():
    control = {
        "kind": "control",
        "queryId": "any",
        "sequence": 1,
        "sourceTimeMs": 1,
        "controlSignal": {"kind": "running"},
    }
    unpacked_control = {
        "op": "x",
        "ts_ms": 1,
        "payload": {"kind": "running", "source": {"queryId": "orders", "ts_ms": 1}},
    }
    lib = {
        "query_id": "orders",
        "sequence": 0,
        "timestamp": "2027-01-02T00:00:00Z",
        "results": [{"type": "noop"}],
    }
    assert (
        planned(
            document(), packed(2), *(json.dumps(each).encode() for each in (control, unpacked_control, lib))
        )
        == []
    )


def test_a_redelivery_that_was_formatted_anew_is_a_duplicate():
    copies = [unpacked(5, None, A, formatted_ms=1), unpacked(5, None, {"v": 1, "id": 1}, formatted_ms=2)]
    assert outcomes(document(), *copies, unpacked(6, A, B)) == [
        ("start", A),
        ("skip", "duplicate"),
        ("raise", B),
    ]


@pytest.mark.parametrize(
    "event",
    [
        [packed(2, addedResults=[B], deletedResults=[A])],
        [unpacked(EPOCH_MS + 20, None, B), unpacked(EPOCH_MS + 20, A, None)],
    ],
)
def test_a_key_deleted_and_added_in_one_event_is_an_update(event):
    first = packed(1, None, A) if len(event) == 1 else unpacked(EPOCH_MS, None, A)
    assert outcomes(document(), first, *event) == EXPECTED[:2]


def test_debezium_needs_to_be_told_its_query_when_there_are_several():
    several, body = document(), json.dumps(as_debezium(1, None, A)).encode()
    several["spec"]["queries"]["other"] = {"KeyField": "id"}
    assert "Set DefaultQuery" in planned(several, body)[0]["reason"]
    several["spec"]["properties"]["DefaultQuery"] = "orders"
    assert outcomes(several, body) == EXPECTED[:1]


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"hello, world", "neither JSON nor base64"),
        (b"", "no valid JSON"),
        (b'{"kind": "change", "queryId', "no valid JSON"),
        (b'{"a": "\xff"}', "no valid JSON"),
        (b'{"id": 1, "total": 5}', 'use the template {"operation":"{{operation}}"'),
        (packed(1, None, A, sourceTimeMs="x"), "$.sourceTimeMs"),
        (packed(1, None, A).replace(b"addedResults", b"AddedResults"), 'Write it "addedResults"'),
        (packed(1, A, None).replace(b"deletedResults", b"deleted_results"), 'Write it "deletedResults"'),
        (b"[%s]" % packed(1, None, A, sourceTimeMs=float("nan")), "no valid JSON"),
        (packed(1, None, A, query="ordres"), 'Did you mean "orders"?'),
        (packed(1, None, {"ID": 1}), 'no KeyField "id". Did you mean "ID"?'),
        (packed(1, None, row(None)), "null key"),
        (packed(1, None, row([1])), "holds a list"),
        (packed(1, addedResults=[A, B]), "KeyField needs another column"),
        (packed(1, None, row(1, nested(98))), "nests more than 100"),
        (b"[" * 1_000_000, "nests more than 100"),
        (b" " * (MAX_MESSAGE_BYTES + 1), "more than 32 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_parked_with_its_reason_and_stops_nothing_else(body, reason):
    parked, started = planned(document(), body, packed(9, None, row(2, nested(97))))
    assert (parked["outcome"], started["outcome"]) == ("park", "start")
    assert reason in parked["reason"]


def test_one_bad_row_stops_only_itself_in_its_message():
    body = packed(1, addedResults=[row(1), "text", row(None), None, row(2)], updatedResults=[{}])
    assert [outcome for outcome, _ in outcomes(document(), body)] == ["park"] * 4 + ["start"] * 2


def test_a_failing_transform_parks_its_step_without_quoting_the_row():
    action = {"Action": "RaiseEvent", "EventName": "E", "InputTransform": "abs(v)"}
    _, parked, raised = planned(document(UpdatedAction=action), *history(A, row(1, "secret"), row(1, -3)))
    assert (
        parked["reason"]
        == "transform failed: UpdatedAction.InputTransform: abs() got a value that is no number"
    )
    assert raised["payload"] == 3
