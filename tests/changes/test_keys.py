import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drasi_workflows.changes.keys import key_id, key_of
from tests.support.messages import document, packed, row
from tests.support.planned import outcomes, planned


def test_a_number_and_its_text_are_one_key():
    assert {key_of({"id": value}, ("id",)) for value in (42, 42.0, "42")} == {"42"}
    assert key_of({"id": 2**70 + 1}, ("id",)) == "1180591620717411303425"


@pytest.mark.parametrize("row", [{"o": {"id": 1}}, {"o.id": 1}, {"o.id": 1, "o": {"id": 2}}])
def test_a_key_is_a_column_or_a_dotted_path(row):
    assert key_of(row, ("o.id",)) == "1"


@given(st.lists(st.tuples(st.text(":%3Aa", max_size=4), st.text(":%3Aa", max_size=4)), unique=True))
def test_different_columns_never_make_the_same_key(pairs):
    assert len({key_of({"a": a, "b": b}, ("a", "b")) for a, b in pairs}) == len(pairs)


@given(
    st.from_regex(r"[a-z-]{0,40}", fullmatch=True), st.lists(st.text(max_size=100), unique=True, max_size=5)
)
def test_every_key_has_a_legal_id_of_its_own(prefix, keys):
    ids = {key_id(prefix, key) for key in keys}
    assert len(ids) == len(keys)
    assert all(re.fullmatch(r"[\w-]+", id) and len(id.encode()) <= 64 and id.startswith(prefix) for id in ids)


def test_the_derivations_of_ids_are_frozen():
    assert [key_id("order-", key) for key in ("42", "müller", "a/b c", "x" * 70, "eu:42")] == [
        "order-42",
        "order-müller",
        "order-a-b-c-34d25c7f6d0ffd5a",
        "order-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-d302620dcd45effd",
        "order-eu-42-dd0bd3af8cda887d",
    ]
    action = {"Action": "StartWorkflow", "InputTransform": "changeId"}
    (start,) = planned(document(InstanceIdStrategy="Random", AddedAction=action), packed(1, None, row(1)))
    assert (start["payload"], start["instanceId"]) == (
        "ebc2e2dd966c7f4924bf4e02764ef6f3",
        "7802bc3f-4591-8c6c-aa99-d3ba866a7409",
    )


def test_ignored_columns_count_neither_as_a_change_nor_for_chaining():
    bodies = [
        packed(1, None, row(1, 1, at=1)),
        packed(2, row(1, 1, at=2), row(1, 1, at=3)),
        packed(3, row(1, 1, at=4), row(1, True, at=5)),
    ]
    expected = [("start", row(1, 1, at=1)), ("skip", "unchanged"), ("raise", row(1, True, at=5))]
    assert outcomes(document(IgnoreFields="at"), *bodies) == expected
