"""Whatever comes in gives a result or a clear error, never a crash or a hang."""

import base64
import io
import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from drasi_workflows import ConfigError
from drasi_workflows.config import load_text
from drasi_workflows.config.document import ActionSection, Properties, QuerySection
from drasi_workflows.planning import plan
from drasi_workflows.transports.files import split
from tests.changes.test_formats import as_debezium, as_packed, as_server, as_unpacked, cloud_event
from tests.config.test_rfc_forms import RFC_STYLE
from tests.support.messages import document, history, packed, row
from tests.support.planned import planned

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)
LIB = {
    "query_id": "orders",
    "sequence": 1,
    "timestamp": "2027-01-02T00:00:00Z",
    "results": [{"type": "ADD", "data": row(1)}],
}
EVENTS = [form(1, row(1), row(1, 1)) for form in (as_packed, as_unpacked, as_server, as_debezium)]
EVENTS += [LIB, cloud_event([LIB]), {"batch": [LIB]}]
CONFIG = load_text(json.dumps(document()))
TOKENS = [
    "v",
    "id",
    "@",
    "changes",
    "change()",
    '"data.x"',
    "`1`",
    "'a'",
    "`[]`",
    ".",
    ",",
    ":",
    "|",
    "||",
    "&&",
    "!",
    "==",
    "<",
    "[",
    "]",
    "[]",
    "[*",
    "[?",
    "[::2]",
    "{",
    "}",
    "(",
    ")",
    "*",
    "&",
    "a:",
    "abs(",
    "sum(",
    "max_by(",
    "to_number(",
    "ceil(",
    "merge(",
    "join(",
    "contains(",
    "sort(",
]


def replaced_somewhere(data, value):
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 4)) == 0:
        return data.draw(VALUES)
    copy = value.copy()
    at = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    copy[at] = replaced_somewhere(data, copy[at])
    return copy


def mutated(draw, content):
    content = bytearray(content)
    for _ in range(draw.randint(1, 4)):
        at = draw.randrange(len(content) + 1)
        start = draw.randrange(len(content) + 1)
        pieces = [
            draw.randbytes(1),
            bytes([draw.choice(b'{}[]",:\\\n\t*&!|-#%0e')]),
            content[start : start + 12],
            b"",
        ]
        content[at : at + draw.choice([0, 1, 9])] = draw.choice(pieces)
    return bytes(content)


def check_plan(bodies):
    for decision in plan(CONFIG, bodies):
        assert bool(decision.reason) == (decision.outcome in ("park", "skip"))
        assert (decision.reason or "").isprintable()


def check_config(text):
    try:
        assert load_text(text, "file").queries
    except ConfigError as error:
        assert all(line.startswith("file: ") and line.isprintable() for line in str(error).split("\n"))


@settings(max_examples=600)
@given(st.data(), st.sampled_from(EVENTS))
def test_an_event_with_any_value_anywhere(data, event):
    check_plan([json.dumps(replaced_somewhere(data, event)).encode()])


def test_mutated_message_files():
    draw = random.Random(1)
    seeds = [json.dumps(event, indent=indent).encode() for event in EVENTS for indent in (None, 1)]
    for _ in range(20_000):
        content = mutated(draw, draw.choice(seeds))
        check_plan(split(io.BytesIO(base64.b64encode(content) if draw.random() < 0.1 else content)))


@settings(max_examples=300)
@given(st.sampled_from([Properties, QuerySection, ActionSection]), st.data(), VALUES)
def test_any_option_with_any_value(section, data, value):
    option = {data.draw(st.sampled_from(section.names())): value}
    options = {
        Properties: {"properties": option},
        QuerySection: option,
        ActionSection: {"AddedAction": {"Action": "StartWorkflow"} | option},
    }
    check_config(json.dumps(document(**options[section])))


def test_mutated_configuration_files():
    draw = random.Random(2)
    seeds = [
        RFC_STYLE.replace("// People paste the comments too.", "").encode(),
        json.dumps(document(), indent=1).encode(),
    ]
    for _ in range(600):
        check_config(mutated(draw, draw.choice(seeds)))


def test_any_expression_is_refused_at_load_or_gives_a_step():
    draw, ran = random.Random(3), 0
    for _ in range(1500):
        expression = " ".join(draw.choices(TOKENS, k=draw.randint(1, 4))) + draw.choice(["", ")"])
        action = {"Action": "StartWorkflow", draw.choice(["When", "InputTransform"]): expression}
        try:
            steps = planned(
                document(AddedAction=action),
                packed(1, None, row(1, draw.choice(["inf", [1, "a"], {}, 1e308]))),
            )
        except ConfigError as error:
            assert "queries.orders.AddedAction" in str(error)
        else:
            ran += 1
            assert len(steps) == 1
    assert ran > 50


@given(st.lists(st.none() | st.integers(1, 3), min_size=1, max_size=12), st.randoms())
def test_a_plan_does_not_depend_on_the_order_or_repetition_of_its_messages(versions, draw):
    bodies = history(*(version and row(1, version) for version in versions))
    shuffled = draw.sample(bodies * 2, 2 * len(bodies))
    once = [step for step in planned(document(), *shuffled) if step["reason"] != "duplicate"]
    assert once == planned(document(), *bodies)
