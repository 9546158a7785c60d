import json
import random
import subprocess
import sys
import time

import pytest

from drasi_workflows.local import free_port
from drasi_workflows.runtime.redelivery import FILES
from tests.support.messages import EPOCH_MS, history, packed, row, unpacked
from tests.support.stack import cli

V = [row(1, version) for version in range(3)]


def test_plan_prints_exactly_the_documented_fields(operator):
    lines = b"\n".join([*history(*V[:2]), packed(1, None, V[0]), b"no event"]).decode()
    steps = operator.json("plan", operator.config, input=lines, code=1)
    assert [list(step) for step in steps] == [
        ["query", "key", "outcome", "workflow", "instanceId", "event", "payload", "reason"]
    ] * 4
    assert [list(step.values())[:7] for step in steps] == [
        [None, None, "park", None, None, None, None],
        ["orders", "1", "start", "Follow", f"{operator.name}-1", None, V[0]],
        ["orders", "1", "skip", None, None, None, None],
        ["orders", "1", "raise", "Follow", f"{operator.name}-1", "Changed", V[1]],
    ]


def test_a_table_shows_users_text_as_text(operator):
    shown = operator("plan", input=packed(1, None, row("\x1b[2J[bold]\n", "\x9b\u202e")).decode()).stdout
    assert r"\x1b[2J[bold]\n" in shown and all(line.isprintable() for line in shown.split("\n"))


def test_run_does_what_plan_says_and_running_again_does_nothing(operator):
    bodies = [
        body
        for key in range(20)
        for body in history(*(row(key, v) for v in range(4)), None, first=key + 1, step=20)
    ]
    file = operator.file(b"\n".join(random.Random(1).sample(bodies * 2, 200)).decode())
    done, planned = (operator.json(command, operator.config, file) for command in ("run", "plan"))
    assert sorted(map(json.dumps, done)) == sorted(map(json.dumps, planned))
    assert operator("run", file).stdout == "Done: 200 skip.\n"
    operator.expect({key: [[row(key, v) for v in range(4)]] for key in range(20)})


def test_run_does_not_wait_for_a_missing_change_once_its_input_has_ended(operator):
    add, _, behind_gap = history(*V)
    file, began = operator.file(b"\n".join([add, behind_gap]).decode()), time.monotonic()
    done = operator.json("run", operator.config, file)
    assert time.monotonic() - began < FILES.reorder_window_ms / 1000 / 2
    assert done == operator.json("plan", operator.config, file)
    operator.expect({1: [V]})


@pytest.mark.parametrize("last", [[], [(1, 2)]], ids=["at the end", "before a change that shows it"])
def test_plan_parks_the_doubt_that_run_parks(operator, last):
    bodies = [
        unpacked(EPOCH_MS, None, V[0]),
        *(unpacked(EPOCH_MS + 1, V[before], V[after]) for before, after in [(0, 1), (1, 0), (0, 1)]),
        *(unpacked(EPOCH_MS + 2, V[before], V[after]) for before, after in last),
    ]
    file = operator.file(b"\n".join(bodies).decode())
    done, planned = (operator.json(command, operator.config, file, code=1) for command in ("run", "plan"))
    assert sorted(map(json.dumps, done)) == sorted(map(json.dumps, planned))
    assert [step["reason"][:5] for step in planned if step["outcome"] == "park"] == ["doubt"]


def test_run_acts_on_standard_input_before_it_ends(operator):
    command = [sys.executable, "-m", "drasi_workflows", "run", operator.config]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=operator.stack.env) as running:
        running.stdin.write(packed(1, None, V[0]) + b"\n")
        running.stdin.flush()
        operator.expect({1: [[V[0]]]})
        running.stdin.close()
        assert running.wait(60) == 0


def test_a_bad_file_stops_run_before_it_has_done_anything(operator):
    good = operator.file(packed(1, None, V[0]).decode())
    (operator.folder / "wide.jsonl").write_text(packed(1, None, V[0]).decode(), "utf-16")
    for bad, cause in (
        ("nowhere.jsonl", "No such file"),
        (operator.folder, "directory"),
        (operator.folder / "wide.jsonl", "UTF-16"),
    ):
        assert cause in operator("run", good, bad, code=2).stderr
    assert operator.json("explain", "orders", "1")[0]["known"] is False


@pytest.mark.parametrize(
    "command", [["check"], ["plan"], ["run"], ["parked", "list"], ["explain", "orders", "1"]]
)
def test_a_bad_configuration_is_exit_code_2(operator, command):
    operator.configure(UpdatedAction="RaiseEvent")
    assert "queries.orders.UpdatedAction: RaiseEvent needs an EventName" in operator(*command, code=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--wait", "1"],
        ["parked", "list"],
        ["parked", "retry", "--all"],
        ["explain", "orders", "1"],
        ["forget", "orders", "1"],
        ["reconcile", "orders", "--from", "rows.json"],
    ],
)
def test_an_unreachable_dapr_is_exit_code_3_with_its_address(operator, command):
    address = f"http://127.0.0.1:{free_port()}"
    result = cli(
        *command,
        "-c",
        operator.config,
        env={"DAPR_HTTP_ENDPOINT": address},
        input=packed(1, None, V[0]).decode(),
    )
    assert result.returncode == 3 and f"Dapr is not reachable at {address}" in result.stderr


def test_check_describes_a_valid_configuration(operator):
    (described,) = operator.json("check", operator.config)
    assert described["queries"]["orders"]["updated"] == [f"RaiseEvent Changed (id {operator.name}-<key>)"]
