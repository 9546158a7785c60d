"""What `check` says of a row, and its warnings."""

import json

import pytest

from drasi_workflows.config import load_text
from drasi_workflows.config.life import Narrator
from drasi_workflows.config.overlaps import overlaps
from tests.support.installs import ROOT
from tests.support.messages import document
from tests.support.stack import cli
from tests.test_docs import block

RANDOM = {"InstanceIdStrategy": "Random"}
GONE = {"Action": "RaiseEvent", "EventName": "Gone"}
START_ONLY = {"properties": {"StateStoreName": None}, "UpdatedAction": "None", "DeletedAction": "None"}


def life(reaction, query="orders"):
    config = load_text(json.dumps(reaction))
    return {op: " ".join(text) for op, text in Narrator(config).life_of_a_row(config.queries[query]).items()}


def warnings(reaction):
    return list(overlaps(load_text(json.dumps(reaction))))


def with_second_query(reaction, **options):
    reaction["spec"]["queries"]["other"] = document(**options)["spec"]["queries"]["orders"]
    return reaction


def test_the_manual_shows_what_check_prints():
    assert cli("check", "reaction.yaml", cwd=ROOT).stdout == block("docs/cli.md", "text")


def test_a_warning_is_printed_as_text_and_fails_nothing(tmp_path):
    odd = document(**RANDOM, DeletedAction={"Action": "TerminateWorkflow", "When": "v == '\x1b[2J'"})
    (file := tmp_path / "reaction.yaml").write_text(json.dumps(odd))
    result = cli("check", file)
    assert (result.returncode, "\x1b" in result.stdout) == (0, False)
    assert f"\nWarning: {warnings(odd)[0]}\n" in result.stdout
    described = json.loads(cli("check", file, "--json").stdout)
    assert described["warnings"] == warnings(odd)
    assert described["queries"]["orders"]["life"]["added"] == ["Start Follow under a new id."]


@pytest.mark.parametrize(
    ("options", "event", "expected"),
    [
        ({"KeyField": []}, "added", "Start Follow as test-orders."),
        ({"IfRunning": "Wait"}, "added", "Start Follow as test-<key>, once a run with that id has ended."),
        (RANDOM, "updated", "Raise Changed on its Follow."),
        (
            {"Debounce": "90s"},
            "updated",
            "Merge the updates that come within 90s. Raise Changed on test-<key>.",
        ),
        (
            {"IfMissing": "Start"},
            "updated",
            "Raise Changed on test-<key>; if it is not running, start it first.",
        ),
        ({"AddedAction": "None"}, "deleted", "Terminate test-<key>, which your own app starts."),
        (
            {"AddedAction": "None", **RANDOM},
            "deleted",
            "Terminate nothing, as this query starts no such workflow.",
        ),
        ({"DeletedAction": "None"}, "deleted", "Nothing. Its workflow goes on."),
        ({"DeleteGrace": "2m"}, "deleted", "Wait 2m for it to return. Terminate test-<key>."),
        ({"DeleteGrace": "2m"}, "returns", "Within 2m, it is an update. After that: A new run starts, once"),
        ({"WorkflowBinding": "b"}, "returns", "A new run starts, with a suffix on its id."),
        (
            {"WaitForEnd": 0},
            "returns",
            "A new run starts, with a suffix on its id if the old one was at work.",
        ),
        (
            {"WaitForEnd": 0, "DeletedAction": "CancelWorkflow"},
            "returns",
            "If the old run goes on, the start is parked. Otherwise a new run starts.",
        ),
        ({"AddedAction": "None"}, "returns", "The same as when it is added."),
        (START_ONLY, "returns", "With no ledger, nothing starts for as long as Dapr keeps the old run."),
        (
            {"DeletedAction": {"Action": "CancelWorkflow", "When": "v"}},
            "returns",
            "A new run starts, once the old one has ended. Where the delete's When was false: if the old run "
            "goes on, it gets the row's new values as an update. Otherwise a new run starts.",
        ),
    ],
)
def test_a_line_says_what_the_options_lead_to(options, event, expected):
    assert life(document(**options))[event].startswith(expected)


def test_an_instance_of_another_query_is_named_with_that_query():
    lines = life(with_second_query(document(), AddedAction="None"), "other")
    assert lines["updated"].startswith("Raise Changed on test-<key>, which the query orders starts")


@pytest.mark.parametrize(
    ("options", "waits"),
    [
        ({}, True),
        ({"WaitForStart": 0}, False),
        ({"UpdatedAction": {"Action": "RaiseEvent", "EventName": "Changed", "IfMissing": "Start"}}, False),
    ],
)
def test_the_wait_for_another_querys_start_is_named_where_there_is_one(options, waits):
    lines = life(with_second_query(document(), AddedAction="None", **options), "other")
    assert ("; if that start is still to come, wait for it" in lines["updated"]) == waits


def test_each_of_a_rows_workflows_has_its_own_return():
    audit = {"Action": "StartWorkflow", "WorkflowName": "Audit", **RANDOM}
    both = document(AddedAction=["StartWorkflow", audit])
    assert life(both)["returns"] == (
        "For Follow: a new run starts, once the old one's activities are over. "
        "For Audit: a new run starts, even if the old one still runs."
    )
    (warning,) = warnings(both)
    assert warning.startswith("queries.orders.AddedAction[1]: a row that returns gets a second run of Audit")


@pytest.mark.parametrize(
    ("reaction", "expected"),
    [
        (document(**RANDOM, DeletedAction=GONE), "orders.AddedAction: a row that returns gets a second run"),
        (document(**RANDOM, **START_ONLY, IfRunning="Wait"), "still runs. To have one, use ResultKey ids."),
        (document(**RANDOM, DeletedAction={"Action": "CancelWorkflow", "When": "v"}), "whose When was false"),
        (document(**RANDOM, UpdatedAction="StartWorkflow"), "orders.UpdatedAction: it starts another run"),
        (document(**RANDOM, AddedAction=["StartWorkflow"] * 2), "orders.AddedAction[1]: it starts another"),
        (
            document(UpdatedAction={"Action": "StartWorkflow", "InstanceIdPrefix": "b-"}),
            "orders.UpdatedAction: it starts another run",
        ),
        (
            with_second_query(document(), InstanceIdPrefix="b-"),
            "other.AddedAction: a row that is also in orders",
        ),
        (with_second_query(document(**RANDOM), **RANDOM), "other.AddedAction: a row that is also in orders"),
    ],
)
def test_two_runs_for_one_row_are_warned_of(reaction, expected):
    (warning,) = warnings(reaction)
    assert expected in warning


@pytest.mark.parametrize(
    "reaction",
    [
        document(**START_ONLY),
        document(UpdatedAction="StartWorkflow"),
        document(**RANDOM, UpdatedAction="RestartWorkflow"),
        document(**RANDOM, UpdatedAction=["TerminateWorkflow", "StartWorkflow"]),
        document(**RANDOM, AddedAction=[{"Action": "StartWorkflow", "When": when} for when in ("v", "!v")]),
        document(
            **RANDOM,
            DeletedAction=["TerminateWorkflow", {"Action": "StartWorkflow", "WorkflowName": "Audit"}],
        ),
        with_second_query(document()),
        with_second_query(document(**RANDOM), **RANDOM, KeyField="sku"),
    ],
)
def test_one_run_at_a_time_needs_no_warning(reaction):
    assert warnings(reaction) == []
