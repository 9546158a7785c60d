import json
import time

import pytest

from drasi_workflows.config import load_text
from tests.config.test_errors import error_of
from tests.support.messages import document


def tripled(first, form):
    """Thirty anchors, each of which holds the one before three times."""
    later = (f"    a{n}: &a{n} " + form % ", ".join([f"*a{n - 1}"] * 3) for n in range(1, 30))
    return "\n".join(["name: a", "spec:", "  services:", f"    a0: &a0 {first}", *later, ""])


@pytest.mark.parametrize(
    "text",
    [
        tripled("{x: 1}", "{<<: [%s]}"),
        tripled("[x]", "[%s]") + "    twice: [[{b: *a29, b: *a29}]]",
        tripled("[x]", "[%s]") + "  kind: *a29\n---\nkind: Source",
        f"name: a\nspec: {{tag: [&text {'x' * 20_000}{', *text' * 100}]}}",
        "name: a\nspec: &itself {<<: *itself}",
    ],
    ids=["merges", "in a message", "among other resources", "long text", "endless"],
)
def test_aliases_count_as_all_that_they_stand_for(text):
    began = time.process_time()
    assert "with its aliases written out, the file has more than 100,000 names and values" in error_of(text)
    assert time.process_time() - began < 2


def test_a_number_that_would_take_long_to_convert_is_refused():
    assert "line 3: a number has more than 1000 digits" in error_of("%YAML 1.1\n---\nname: 1" + ":1" * 1000)


def test_many_queries_may_share_their_options_by_a_merge():
    shared = json.dumps(document()["spec"]["queries"]["orders"])
    queries = "".join(f"    q{n}: {{<<: *shared, KeyField: k{n}}}\n" for n in range(1000))
    text = (
        f"name: a\nspec:\n  properties: {{StateStoreName: s}}\n  queries:\n    q: &shared {shared}\n{queries}"
    )
    last = load_text(text).queries["q999"]
    assert (last.key_fields, last.actions["added"][0].workflow) == (("k999",), "Follow")


def test_thousands_of_starts_under_the_same_ids_are_checked_quickly():
    many = document(AddedAction=["StartWorkflow"] * 100)
    many["spec"]["queries"] = {f"q{n}": many["spec"]["queries"]["orders"] for n in range(200)}
    began = time.process_time()
    assert len(load_text(json.dumps(many)).queries) == 200
    assert time.process_time() - began < 10
