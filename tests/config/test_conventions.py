"""The ways in which Drasi's own examples write a Reaction."""

import json
import textwrap
import time

import pytest

from drasi_workflows import ConfigError
from drasi_workflows.config import load_drasi_environment, load_text
from tests.config.test_errors import error_of
from tests.support.messages import document, history, row
from tests.support.planned import outcomes
from tests.test_docs import page

PASSWORD = "hunter2-hunter2"
STORE = {"kind": "Secret", "name": "orders", "key": "store"}
BLOCK = "KeyField: id\nWorkflowName: Follow\nAddedAction:\n  Action: StartWorkflow\n"
OPTIONS = {
    "YAML": BLOCK,
    "YAML with a header": f"# Who follows an order.\n---\n{BLOCK}",
    "YAML from Windows": "\ufeff" + BLOCK.replace("\n", "\r\n"),
    "YAML in braces": "{KeyField: id, WorkflowName: Follow, AddedAction: StartWorkflow}",
    "JSON": '{"keyField": "id", "workflowName": "Follow", "addedAction": "StartWorkflow"}',
    "JSON with comments": '// One\n{"KeyField": "id", /* two */ "WorkflowName": "Follow", '
    '"AddedAction": "StartWorkflow",}',
    "JSON with a YAML comment": '{"KeyField": "id", # One\n "WorkflowName": "Follow", "AddedAction": "StartWorkflow"}',
}


def with_options(text):
    return json.dumps({"name": "a", "spec": {"queries": {"orders": text}}})


def with_properties(env=None, **properties):
    return load_text(json.dumps(document(properties=properties)), env=env or {})


@pytest.mark.parametrize("form", OPTIONS)
def test_a_querys_string_is_read_alike_in_a_file_and_under_drasi(form, tmp_path):
    assert outcomes(with_options(OPTIONS[form]), *history(row(1))) == [("start", row(1))]
    (tmp_path / "orders").write_bytes(OPTIONS[form].encode())
    mounted = load_drasi_environment({"QueryConfigPath": str(tmp_path), "PubsubName": "drasi-pubsub-a"})
    assert mounted.queries == load_text(with_options(OPTIONS[form])).queries


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("KeyFeild: id", 'queries.orders: unknown name "KeyFeild". Did you mean "KeyField"?'),
        ("KeyField: id\n\tInbox: true", "queries.orders: in this query's text, line 2: "),
        ("KeyField: id\nKeyField: no", 'line 2: found duplicate key "KeyField".'),
        ("KeyField: id\n---\nKeyField: no", "several YAML documents"),
        ('{"KeyField": "id" "Inbox": true}', "not valid JSON (line 1 Unexpected"),
        ("id", "must be a mapping"),
        ("", "KeyField: name the column"),
        (None, "KeyField: name the column"),
    ],
)
def test_a_mistake_in_a_querys_string_is_named(text, expected):
    assert expected in error_of(with_options(text))


def test_the_strings_of_all_queries_share_the_files_limits():
    tripled = "".join(f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 3)}]}}\n" for n in range(1, 9))
    text = "KeyField:\n" + textwrap.indent("a0: &a0 {x: 1}\n" + tripled, "  ")
    began = time.process_time()
    many = {"name": "a", "spec": {"queries": {f"q{n}": text for n in range(2000)}}}
    assert "more than 100,000 names and values" in error_of(many)
    assert time.process_time() - began < 5


def test_what_is_meant_for_drasi_itself_is_passed_over():
    reaction = document() | {"kind": "Reaction", "apiVersion": "v1", "tag": "v2"}
    reaction["spec"] |= {
        "kind": "DaprWorkflows",
        "tag": "v2",
        "image": "registry.example/reaction",
        "externalImage": True,
        "endpoints": {"gateway": 8080},
        "dapr": {"app-port": "8080"},
        "identity": {"kind": "ConnectionString", "connectionString": STORE},
        "services": {"reaction": {"endpoints": {"gateway": {"setting": "external", "target": "8080"}}}},
    }
    assert outcomes(reaction, *history(row(1))) == [("start", row(1))]
    reaction["spec"]["propertys"] = {}
    assert 'Did you mean "properties"?' in error_of(reaction)


def test_a_property_may_say_its_kind():
    config = with_properties(
        StateStoreName={"kind": "Inline", "value": "ledger"},
        MaxStartsPerSecond={"kind": "Integer", "value": 5},
    )
    assert (config.state_store, config.max_starts_per_second) == ("ledger", 5)


def test_a_secret_comes_from_the_variable_that_drasi_would_set():
    env = {"StateStoreName": f"{PASSWORD}\n", "Settle": "2s", "DefaultQuery": "orders"}
    config = with_properties(env, StateStoreName=STORE, settle=STORE, DefaultQuery=STORE)
    assert (config.state_store, config.queries["orders"].settle_ms) == (PASSWORD, 2000)
    assert (config.default_query, type(config.default_query)) == ("orders", str)
    assert PASSWORD not in repr(config)


@pytest.mark.parametrize("env", [{}, {"StateStoreName": " "}])
def test_a_secret_that_is_needed_and_not_there_is_named(env):
    with pytest.raises(ConfigError) as caught:
        with_properties(env, StateStoreName=STORE)
    assert 'properties.StateStoreName: it comes from the key "store" of the secret "orders"' in str(
        caught.value
    )
    assert "the environment variable StateStoreName" in str(caught.value)


def test_properties_that_are_only_for_the_environment_need_not_be_there():
    config = with_properties(DAPR_API_TOKEN=STORE, apiKey=STORE, DRASI_LOG_LEVEL="debug")
    assert config.variables == ("DAPR_API_TOKEN", "apiKey", "DRASI_LOG_LEVEL")


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"StateStorName": STORE}, 'Did you mean "StateStoreName"?'),
        ({"WORKFLOW_BINDING": "b"}, 'Did you mean "WorkflowBinding"?'),
        ({"colour": "b"}, 'unknown name "colour"'),
        ({"Settle": {"kind": "Secret", "name": "orders"}}, "properties.Settle: a Secret needs"),
        ({"Settle": {"name": "orders", "key": "k"}}, "properties.Settle: this must be a value, or a secret"),
    ],
)
def test_a_wrong_property_is_still_refused(properties, expected):
    assert expected in error_of(document(properties=properties))


@pytest.mark.parametrize(
    "name", ["Settle", "IgnoreBefore", "MaxStartsPerSecond", "DefaultQuery", "WorkflowAppId"]
)
def test_a_secret_with_a_wrong_value_is_not_quoted(name):
    with pytest.raises(ConfigError, match=f"properties.{name}") as caught:
        with_properties({name: f"{PASSWORD}\a"}, **{name: STORE})
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize(
    "lines",
    [
        f"password: {PASSWORD}\npassword: {PASSWORD}",
        f"password: *{PASSWORD}",
        f"password: !{PASSWORD}",
        f"password: !a!{PASSWORD}",
        f"password: !!int {PASSWORD}",
        f"password: !!bool {PASSWORD}",
        f"password: !!float {PASSWORD}",
        f"password: !!timestamp {PASSWORD}",
        f"password: @{PASSWORD}",
        f"password: '{PASSWORD}",
        f"password: a: {PASSWORD}",
    ],
)
def test_bad_yaml_around_another_resources_password_does_not_show_it(lines):
    source = f"kind: Source\nspec:\n  properties:\n{textwrap.indent(lines, '    ')}\n"
    assert "hunter2" not in error_of(f"{source}---\n{json.dumps(document())}")


def test_the_manuals_reaction_for_drasi_loads():
    text = page("docs/configuration.md").split("```yaml\n")[2].partition("```")[0]
    config = load_text(text, env={"StateStoreName": "ledger"})
    assert (config.state_store, config.variables) == ("ledger", ("DAPR_API_TOKEN",))
    assert config.queries["open-orders"].starts[""].workflow == "FulfilOrder"
