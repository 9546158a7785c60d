"""What the intake says about each event, beside its changes."""

import json

import pytest

from drasi_workflows.changes.intake import take_in
from drasi_workflows.config import load_text
from tests.changes.test_formats import as_debezium, cloud_event
from tests.support.messages import document, packed, row

CONFIG = load_text(json.dumps(document()))


def events_of(message, config=CONFIG):
    intake = take_in(config, json.dumps(message).encode())
    assert intake.rejects == []
    return intake.events


def packed_signal(kind, sequence):
    header = {"kind": "control", "queryId": "orders", "sequence": sequence, "sourceTimeMs": 1000}
    return header | {"metadata": None, "controlSignal": {"kind": kind}}


def unpacked_signal(kind, sequence):
    payload = {"kind": kind, "source": {"queryId": "orders", "ts_ms": 1000}}
    return {"op": "x", "seq": sequence, "ts_ms": 2000, "payload": payload}


def query_result_signal(kind, sequence):
    header = {"query_id": "orders", "sequence": sequence, "timestamp": "1970-01-01T00:00:01Z"}
    return header | {"results": [], "metadata": {"control_signal": kind}}


@pytest.mark.parametrize("signal", [packed_signal, unpacked_signal, query_result_signal])
@pytest.mark.parametrize("sequence", [0, 7])
@pytest.mark.parametrize(
    ("kind", "begins"),
    [("bootstrapStarted", True), ("BootstrapStarted", True), ("bootstrapCompleted", False), ([], False)],
)
def test_a_control_signal_is_an_event_with_its_place(signal, sequence, kind, begins):
    (event,) = events_of(cloud_event(signal(kind, sequence)))
    assert (event.query, event.sequence, event.time_ms, event.changes) == ("orders", sequence, 1000, [])
    assert (event.begins_bootstrap, event.whole) == (begins, sequence > 0)


def test_an_event_that_names_no_query_gets_the_configured_one_even_without_rows():
    several = document(properties={"DefaultQuery": "other"})
    several["spec"]["queries"]["other"] = {"KeyField": "id"}
    message = [as_debezium(1, None, row(1)), {"op": "x", "payload": {"source": {"ts_ms": 1}}}]
    assert [event.query for event in events_of(message)] == ["orders", "orders"]
    assert [event.query for event in events_of(message, load_text(json.dumps(several)))] == ["other", "other"]


def test_each_event_lists_its_own_changes():
    bodies = [packed(1, addedResults=[row(1), row(None), row(2)]), packed(2), packed(3, row(1), None)]
    intake = take_in(CONFIG, b"[%s]" % b",".join(bodies))
    assert [[change.key for change in event.changes] for event in intake.events] == [["1", "2"], [], ["1"]]
    assert [change for event in intake.events for change in event.changes] == [c for _, c in intake.changes]
