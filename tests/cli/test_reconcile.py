import asyncio
import json
import os

import pytest
from aiohttp import web

from drasi_workflows.local import free_port
from drasi_workflows.transports.server import serving
from tests.support.messages import EPOCH_MS, history, packed, row


def view(rows, sequence=50, state="running"):
    header = {"sequence": sequence, "timestamp": EPOCH_MS + sequence * 10, "state": state}
    return [{"header": header}, *({"data": each} for each in rows)]


def states(operator, source, *flags):
    return {
        finding["key"]: finding["state"]
        for finding in operator.json("reconcile", "orders", "--from", source, *flags)
    }


def test_it_shows_a_plan_and_apply_mends_what_was_missed_once(operator):
    operator.send(packed(1, addedResults=[row("same"), row("changed"), row("gone")]))
    rows = operator.file([row("same"), row("changed", 1), row("missing")])
    expected = {"changed": "changed", "gone": "gone", "missing": "missing"}
    assert states(operator, rows) == states(operator, rows, "--apply") == expected
    assert states(operator, rows, "--apply") == {}
    runs = {key: [[row(key)]] for key in ("same", "gone", "missing")}
    operator.expect(runs | {"changed": [[row("changed"), row("changed", 1)]]})
    assert operator.stack.status(f"{operator.name}-gone") == "TERMINATED"


FORMS = {
    "view": lambda rows: json.dumps(view(rows)),
    "server": lambda rows: json.dumps({"success": True, "data": rows, "error": None}),
    "by query": lambda rows: json.dumps({"other": [], "orders": rows}),
    "JSON Lines": lambda rows: "\r\n\r\n".join(map(json.dumps, rows)),
    "BOM": lambda rows: "\ufeff" + json.dumps(rows, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_result_gives_the_same_rows(operator, form):
    rows = [row(2**70, 0.1, data=[1]), row(2, 1e300)]
    operator.send(packed(1, addedResults=rows[:1]))
    assert states(operator, operator.file(FORMS[form](rows))) == {"2": "missing"}


async def test_it_reads_a_view_over_http_and_keeps_the_address_secrets_out_of_errors(operator):
    async def serve(request):
        return web.json_response(view([row(1)]))

    port = free_port()
    async with serving([web.get("/orders", serve)], "127.0.0.1", port):
        assert await asyncio.to_thread(states, operator, f"http://127.0.0.1:{port}/orders") == {
            "1": "missing"
        }
        wrong = f"http://me:secret@127.0.0.1:{port}/typo?sig=secret"
        refused = await asyncio.to_thread(operator, "reconcile", "orders", "--from", wrong, code=2)
    assert "HTTP 404" in refused.stderr and "secret" not in refused.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([], "empty"),
        (view([]), "empty"),
        (view([row(2)], state="bootstrapping"), "bootstrapping"),
        (json.dumps([row(2), row(3)])[:-9], "not complete JSON"),
        ([{"other": 1}], "no row has a key"),
        ({"success": False, "data": None, "error": "x"}, "reports a failure"),
        ("[" * 100_000, "nests more than 100"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_result_that_cannot_be_trusted_changes_nothing(operator, content, cause):
    operator.send(packed(1, None, row(1)))
    assert (
        cause in operator("reconcile", "orders", "--from", operator.file(content), "--apply", code=2).stderr
    )
    operator.stack.wait_for_status(f"{operator.name}-1", "RUNNING")
    assert operator.stack.status(f"{operator.name}-2") is None


def test_rows_that_changed_after_the_result_was_taken_are_left_alone(operator):
    operator.send(*history(row(1), row(1, 1), first=60), packed(62, None, row(2)))
    assert states(operator, operator.file(view([row(1)], sequence=60)), "--apply") == {
        "1": "newer",
        "2": "newer",
    }
    yesterday = operator.file([row(1)])
    os.utime(yesterday, (yesterday.stat().st_mtime - 86_400,) * 2)
    assert states(operator, yesterday, "--apply") == {"1": "newer", "2": "newer"}
    operator.expect({1: [[row(1), row(1, 1)]], 2: [[row(2)]]})


@pytest.mark.parametrize("form", [view, list])
def test_changes_still_queued_during_a_reconcile_do_not_go_back_in_time(operator, form):
    rows = [row(1, version) for version in range(5)]
    bodies = history(*rows, first=47)
    operator.send(bodies[0])
    states(operator, operator.file(form([rows[3]])), "--apply")
    operator.send(*bodies)
    operator.expect({1: [[rows[0], *rows[3:]]]})


def test_adopt_starts_nothing_and_later_changes_need_no_wait(operator):
    assert states(operator, operator.file([row(1), row(2), row(2, 1)]), "--adopt") == {
        "1": "missing",
        "2": "not unique",
    }
    (step,) = operator.send(packed(90, row(1), row(1, 1)))
    assert step["reason"].startswith("no instance")
    operator.expect({})


@pytest.mark.parametrize("strategy", ["ResultKey", "Random"])
def test_retry_failed_starts_only_failed_instances_again(operator, strategy):
    operator.configure(InstanceIdStrategy=strategy)
    failing, fixed, done = row(1, fail=True), row(1, 1), row(2, last=True)
    started = {
        step["key"]: step["instanceId"] for step in operator.send(packed(1, addedResults=[failing, done]))
    }
    operator.stack.wait_for_status(started["1"], "FAILED")
    operator.send(packed(2, failing, fixed))
    rows = operator.file([fixed, done])
    assert states(operator, rows, "--apply") == {"1": "failed"}
    (finding,) = operator.json("reconcile", "orders", "--from", rows, "--retry-failed")
    assert [(step["outcome"], step["payload"]) for step in finding["steps"]] == [("start", fixed)]
    operator.stack.wait_for_status(finding["steps"][0]["instanceId"], "RUNNING")
    assert states(operator, rows, "--retry-failed") == {}
