import json
import time

import pytest

from drasi_workflows import ConfigError, Reaction
from drasi_workflows.config import load_drasi_environment, load_file, load_text
from tests.support.messages import document


def error_of(content):
    with pytest.raises(ConfigError) as caught:
        load_text(content if isinstance(content, str | bytes) else json.dumps(content), "reaction.yaml")
    return str(caught.value)


def transform(expression):
    return {"AddedAction": {"Action": "StartWorkflow", "InputTransform": {"Expression": expression}}}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            {"UpdatedAction": "RaiseEvent"},
            'UpdatedAction: RaiseEvent needs an EventName, such as "OrderChanged".',
        ),
        ({"KeyFeild": "id"}, 'unknown name "KeyFeild". Did you mean "KeyField"?'),
        ({"keyfield": "id"}, '"KeyField" is given twice'),
        ({"KeyField": None}, "KeyField: name the column"),
        ({"WorkflowName": None}, "WorkflowName: AddedAction needs one"),
        (
            {"AddedAction": "StartWorkflw"},
            'AddedAction.Action: unknown value "StartWorkflw". Did you mean "StartWorkflow"?',
        ),
        (
            {"AddedAction": ["None", {"Action": "None", "IfRunning": "x"}]},
            "AddedAction[1].IfRunning: unknown value",
        ),
        ({"AddedAction": {"When": "a"}}, "AddedAction: it has options but no Action"),
        ({"DeletedAction": {"Action": "TerminateWorkflow", "IfMissing": "Start"}}, "for RaiseEvent only"),
        ({"Settle": 250}, 'Settle: this must be a duration with a unit, such as "250ms"'),
        ({"IgnoreBefore": "2027-01-02"}, "IgnoreBefore: this must be a time with its zone"),
        ({"InstanceIdPrefix": "a/b"}, "InstanceIdPrefix: Dapr limits its ids"),
        ({"WorkflowBinding": "a", "WorkflowAppId": "b"}, "Keep one"),
        (transform("total > 100"), "write numbers in backticks"),
        (transform("lenght(a)"), 'no function "lenght". Did you mean "length"?'),
        (transform("length(a, b)"), "length() takes 1 argument(s), not 2"),
        (transform("change(a)"), "change() takes 0"),
        (transform("!" * 5000 + "a"), "nests deeper than 100"),
        (
            {"AddedAction": {"Action": "StartWorkflow", "InputTransform": {"TransformType": "JMESPath"}}},
            "needs an Expression",
        ),
        ({"DeletedAction": {"Action": "StartWorkflow", "WorkflowName": "Other"}}, "its own InstanceIdPrefix"),
    ],
)
def test_an_error_names_the_file_the_query_the_field_and_the_remedy(query, expected):
    message = error_of(document(**query))
    assert message.startswith("reaction.yaml: queries.orders")
    assert expected in message


def test_without_a_store_only_starts_are_allowed():
    assert "UpdatedAction: RaiseEvent needs a ledger" in error_of(
        document(properties={"StateStoreName": None})
    )


def test_two_queries_may_share_ids_only_for_one_workflow():
    shared = document()
    shared["spec"]["queries"]["other"] = dict(shared["spec"]["queries"]["orders"])
    assert len(load_text(json.dumps(shared)).queries) == 2
    shared["spec"]["queries"]["other"]["WorkflowName"] = "Other"
    assert 'it would start "Other" under the same instance ids as "Follow"' in error_of(shared)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "exactly one Reaction"),
        ("name: a\nname: b", 'line 2: found duplicate key "name"'),
        ("name: a\nspec:\n\tqueries: {}", "Indent with spaces"),
        ("name:\xa0a\nspec: {}", "non-breaking space"),
        ('{\n// The shop\n"name": "a"}', "Begin a comment with #"),
        ("- a", "must be a mapping"),
        ("name: a", "queries: there is none"),
        ("name: a\nspec: {queries: {q: '{\"KeyField\": '}}", "queries.q: this text is not valid JSON"),
        ("name: a\nspec: {kind: StorageQueue}", 'unknown value "StorageQueue"'),
        (b"name: caf\xe9", "UTF-8"),
    ],
)
def test_a_file_that_is_no_reaction_is_refused_with_the_cause(text, expected):
    assert expected in error_of(text)


def test_deep_or_exploding_yaml_is_refused_quickly():
    aliases = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    began = time.process_time()
    assert "depth" in error_of("a: " + "[" * 20_000)
    assert "unknown name" in error_of(f"a0: &a0 [x]\n{aliases}")
    assert "nested too deeply" in error_of("name: a\nspec: {queries: {q: '" + "[" * 20_000 + "'}}")
    assert time.process_time() - began < 10


def test_a_missing_or_huge_file_stops_start_up(tmp_path):
    with pytest.raises(ConfigError, match=r"nowhere\.yaml: No such file"):
        Reaction.from_file(tmp_path / "nowhere.yaml")
    (tmp_path / "huge.yaml").write_text("#" * 2_000_000)
    with pytest.raises(ConfigError, match="larger than 1 MiB"):
        load_file(tmp_path / "huge.yaml")


def test_yaml_does_not_turn_names_into_booleans_and_a_query_overrides_the_reaction():
    text = """
    name: a
    spec:
      properties: {settle: 1.5 S, ReorderWindow: 1m30s}
      queries: {NO: {keyfield: on, Settle: 0}, 7: {KeyField: [a, b.c]}}
    """
    no, seven = load_text(text).queries.values()
    assert (no.id, no.key_fields, no.settle_ms, no.reorder_window_ms) == ("NO", ("on",), 0, 90_000)
    assert (seven.id, seven.key_fields, seven.settle_ms) == ("7", ("a", "b.c"), 1500)


def test_the_reaction_is_found_among_other_drasi_resources():
    text = "kind: Source\n---\nname: a\nspec: {kind: daprworkflows, queries: {q: {KeyField: id}}}"
    assert load_text(text).name == "a"


def test_under_drasi_it_comes_from_the_environment_and_a_folder(tmp_path):
    (tmp_path / "open.orders").write_text('\ufeff{"KeyField": "id" // comment\r\n}')
    (tmp_path / "stock").write_text("KeyField: sku")
    (tmp_path / "..data").write_text("not a query")
    env = {
        "QueryConfigPath": str(tmp_path),
        "PubsubName": "drasi-pubsub-shop",
        "StateStoreName": "s",
        "MaxStartsPerSecond": "5",
    }
    config = load_drasi_environment(env | {"PATH": "/bin", "Settle": ""})
    assert (config.name, config.state_store, config.max_starts_per_second) == ("shop", "s", 5)
    assert {id: query.key_fields for id, query in config.queries.items()} == {
        "open.orders": ("id",),
        "stock": ("sku",),
    }
