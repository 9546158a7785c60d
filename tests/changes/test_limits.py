"""Small input that would take much memory or time is refused, and large ordinary input is not."""

import base64
import json
import subprocess
import sys

import pytest

from drasi_workflows.changes.intake import take_in
from tests.changes.test_events import CONFIG
from tests.changes.test_formats import as_unpacked, cloud_event
from tests.support.messages import document, packed, row
from tests.support.planned import outcomes, planned

# A process in between measures: a child of the test process would inherit its peak.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "drasi_workflows", *sys.argv[1:]], stderr=subprocess.STDOUT, timeout=60)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime, used.ru_maxrss >> (20 if sys.platform == "darwin" else 10))
"""


def planned_cheaply(folder, configuration, messages):
    """What `plan` prints, having used less than 256 MB and ten seconds of a processor."""
    (folder / "reaction.yaml").write_text(json.dumps(configuration))
    (folder / "messages").write_bytes(messages)
    command = [sys.executable, "-c", MEASURE, "plan", "reaction.yaml", "messages", "--json"]
    *lines, used = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.splitlines()
    seconds, megabytes = map(float, used.split())
    assert seconds < 10 and megabytes < 256
    return [json.loads(line) for line in lines]


def filled(message, entry, count):
    return json.dumps(message).encode().replace(b'"<many>"', (entry + b",") * (count - 1) + entry)


PACKED = json.loads(packed(1, addedResults=["<many>"]))
PLACES = {
    "packed": PACKED,
    "QueryResult": {"query_id": "orders", "timestamp": "2027-01-02T00:00:00Z", "results": ["<many>"]},
    "an array": ["<many>"],
    "a batch": {"batch": ["<many>"]},
    "an entry of a CloudEvent": cloud_event([as_unpacked(1, None, row(1)), PACKED]),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("count", "limit"), [(100_001, "100,000 rows"), (2**21, "2,500,000 names and values")]
)
def test_a_message_of_empty_rows_is_rejected_whole(place, count, limit):
    plain = filled(PLACES[place], b"{}", count)
    for body in (plain, base64.b64encode(plain), json.dumps(cloud_event(plain.decode())).encode()):
        intake = take_in(CONFIG, body)
        (reject,) = intake.rejects
        assert (intake.events, intake.changes, reject.content == body) == ([], [], True)
        assert reject.reason.startswith(f"too large: the message has more than {limit}")


def test_the_texts_in_a_message_share_its_limits():
    text = filled(json.loads(packed(1, None, row(1, ["<many>"]))), b"[]", 300_000).decode()
    assert take_in(CONFIG, json.dumps([cloud_event(text)] * 2).encode()).rejects == []
    (reject,) = take_in(CONFIG, json.dumps([cloud_event(text)] * 3).encode()).rejects
    assert reject.reason.startswith("too large")


@pytest.mark.parametrize("entry", [b"{}", b"NaN"])
def test_a_file_of_tiny_rows_is_refused_cheaply_and_the_next_message_goes_on(tmp_path, entry):
    messages = filled(PACKED, entry, 2**21) + b"\n" + packed(2, None, row(1))
    assert [step["outcome"] for step in planned_cheaply(tmp_path, document(), messages)] == ["park", "start"]


@pytest.mark.parametrize(("message", "entry"), [(PACKED, b"\n{}"), (["<many>"], b'"",""')])
def test_a_file_of_millions_of_lines_or_strings_is_refused_cheaply(tmp_path, message, entry):
    (step,) = planned_cheaply(tmp_path, document(), filled(message, entry, 2**21))
    assert step["reason"].startswith("too large")


def test_the_largest_messages_that_the_manual_promises_are_taken_in():
    wide = [dict.fromkeys("abcdefghijklmnopqrstu", 0) | row(id) for id in range(50_000)]
    updates = [
        dict.fromkeys(("before", "after"), dict.fromkeys("abcdefgh", 0) | row(id)) for id in range(50_000)
    ]
    for body in (packed(1, addedResults=wide), packed(1, updatedResults=updates)):
        intake = take_in(CONFIG, body)
        assert (len(intake.changes), intake.rejects) == (50_000, [])


def test_what_looks_like_json_inside_text_does_not_count():
    intake = take_in(CONFIG, packed(1, None, row(1, '{"a":[],' * 1_000_000)))
    assert (len(intake.changes), intake.rejects) == (1, [])


def test_a_sequence_number_has_at_most_63_bits():
    assert outcomes(document(), packed(2**63, None, row(1), time_ms=1)) == [("park", "not a Drasi event")]


def piped(step, times=32):
    return " | ".join([step] * times)


DOUBLED = piped("[@,@]")
EXPLODING = {
    "written": ("InputTransform", DOUBLED),
    "compared": ("When", f"({DOUBLED}) == ({DOUBLED})"),
    "made text": ("When", f"to_string({DOUBLED})"),
    "flattened": ("When", piped("[@,@][]")),
    "projected": ("When", f"{DOUBLED} | {'[*]' * 32}.{{a: {{a: {{a: @}}}}}}"),
    "escaped": ("When", piped("to_string([@])", 40)),
    "joined": (
        "When",
        f"'{'x' * 10_000}' | join(@, {piped('[@,@][]', 10)} | map(&'', @) | {piped('[@,@][]', 7)})",
    ),
    "nested": ("InputTransform", "@" + ".[@]" * 3000),
}


@pytest.mark.parametrize("name", EXPLODING)
def test_an_expression_that_explodes_parks_its_change_cheaply(tmp_path, name):
    option, expression = EXPLODING[name]
    configuration = document(AddedAction={"Action": "StartWorkflow", option: expression})
    (step,) = planned_cheaply(tmp_path, configuration, packed(1, None, row(1)))
    assert step["outcome"] == "park"
    assert ("nests more than 200" if name == "nested" else "too much work or memory") in step["reason"]


def test_an_ordinary_expression_works_on_rows_of_megabytes_one_after_another():
    items = [{"sku": f"item-{n}", "price": n % 7, "note": "twenty characters..."} for n in range(50_000)]
    action = {
        "Action": "StartWorkflow",
        "When": "length(v[?price > `3`]) > `0` && before != after",
        "InputTransform": "{order: @, total: sum(v[].price), dearest: max_by(v, &price).sku}",
    }
    steps = planned(document(AddedAction=action), *(packed(id, None, row(id, items)) for id in (1, 2, 3)))
    assert [(step["payload"]["total"], step["payload"]["dearest"]) for step in steps] == [
        (149_997, "item-6")
    ] * 3
