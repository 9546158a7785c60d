"""The first release handles half of a stream and is killed. Today's code finishes it on the same ledger."""

import io
import subprocess
import sys
import tarfile

import pytest

from drasi_workflows.local import sqlite_store, wait_until, workflow_binding
from tests.end_to_end.running import running
from tests.end_to_end.streams import Stream, save_document, save_messages
from tests.host import Queue
from tests.support.installs import ROOT
from tests.support.messages import document, row
from tests.support.stack import KIT_APP, Stack, cli, cli_json, json_lines

FIRST_RELEASE = "3af0d7c"
NO_EVENT = b"this is no Drasi event"


def configuration(returns_workflow):
    """Each payload names its change, so a change id that differs shows in what a workflow sees."""
    payload = {"InputTransform": "{query: queryId, key: id, v: v, change: changeId}"}
    whole = document(
        "upgrade",
        AddedAction={"Action": "StartWorkflow", **payload},
        UpdatedAction={"Action": "RaiseEvent", "EventName": "Changed", **payload},
    )
    queries = whole["spec"]["queries"]
    orders = queries["orders"]
    by_chance = {name: value for name, value in orders.items() if not name.startswith("InstanceId")}
    queries["tickets"] = by_chance | {"WorkflowName": "Read", "Inbox": True}
    queries["remote"] = by_chance | {"WorkflowBinding": "remote"}
    queries["returns"] = orders | {"WorkflowName": returns_workflow, "InstanceIdPrefix": "return-"}
    return whole


def unpack_first_release(folder):
    """Returns the environment in which `drasi_workflows` is that release."""
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "shared"], cwd=ROOT, capture_output=True, timeout=60
    )
    if archive.returncode:
        pytest.fail(
            f"This test runs commit {FIRST_RELEASE}, so it needs a clone with the whole history. "
            f"Try `git fetch --unshallow`. Git said: {archive.stderr.decode()}"
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    env = {"PYTHONPATH": str(folder / "shared")}
    where = [sys.executable, "-c", "import drasi_workflows; print(drasi_workflows.__file__)"]
    assert subprocess.check_output(where, env=env, text=True, timeout=60).startswith(str(folder))
    return env


class Upgrade:
    """The system under both releases. The app behind the binding `remote` is down until the upgrade."""

    def __init__(self, *, stack, remote, queue, folder):
        self.stack, self.queue, self.folder, self.remote = stack, queue, folder, remote
        self.config = save_document(folder / "reaction.yaml", configuration("Misspelt"))
        self.streams = {query: Stream(query) for query in ("orders", "tickets", "remote", "returns")}
        self.new = stack.env | queue.env
        self.old = self.new | unpack_first_release(folder)

    def ask(self, env, *command):
        return cli_json(*command, "--config", self.config, env=env)

    def explain(self, env, query, key):
        return self.ask(env, "explain", query, key)[0]

    def consumer(self, env):
        return running("run", self.config, "--queue", self.queue.name, env=env)

    def send_and_finish(self, messages):
        self.queue.send(messages, in_order=True)
        self.queue.wait_until_empty()

    def whole_stream(self):
        messages = [message for stream in self.streams.values() for message in stream.messages]
        return save_messages(self.folder / "whole.jsonl", messages)

    def run_first_release(self):
        """Leaves every kind of unfinished work behind. Returns a message that the queue has kept back."""
        orders, tickets, remote, returns = self.streams.values()
        self.remote.app.kill()
        with self.consumer(self.old) as first_release:
            adds = [orders.write(row(key)) for key in ("steady", "gone", "overtaken")]
            adds += [tickets.write(row(key)) for key in ("steady", "paused")]
            self.send_and_finish([*adds, returns.write(row("parked")), NO_EVENT])
            # One at a time, as that release can lose flips that overtake each other.
            for _ in range(3):
                self.send_and_finish([*orders.flips(["steady", "gone"], 1), *tickets.flips(["steady"], 1)])
            self.send_and_finish([orders.delete("gone")])

            self.paused = self.explain(self.old, "tickets", "paused")["instances"][0]["instanceId"]
            self.stack.pause(self.paused)
            blocked = [(tickets, "paused", value) for value in (1, 2, 3)]
            blocked += [(remote, "unreached", value) for value in (0, 1, 2)]
            kept_back, *behind = (orders.write(row("overtaken", value)) for value in (1, 2, 3))
            self.queue.send([*behind, *(each.write(row(key, v)) for each, key, v in blocked)], in_order=True)
            wait_until(lambda: all(self.unfinished(self.old).values()), "the ledger to hold unfinished work")
            first_release.signal(9)
            first_release.wait()
        return kept_back

    def unfinished(self, env):
        """The ids of the changes that `explain` lists as not done."""

        def changes(table, query, key):
            return [entry["change"] for entry in self.explain(env, query, key)[table]]

        return {
            "waiting changes": changes("waiting", "orders", "overtaken"),
            "steps for a paused workflow": changes("steps", "tickets", "paused"),
            "steps for an app that is down": changes("steps", "remote", "unreached"),
        }

    def run_todays_code(self, kept_back):
        orders, tickets, remote, _ = self.streams.values()
        self.remote.app.start().wait_until(self.remote.sidecar.has_worker, "the app to come back")
        with self.consumer(self.new):
            self.stack.resume(self.paused)
            self.send_and_finish([kept_back, *orders.warm_up(), *tickets.warm_up(), *remote.warm_up()])
            self.send_and_finish(
                [
                    orders.write(row("gone")),
                    orders.write(row("overtaken")),
                    tickets.write(row("paused")),
                    remote.write(row("unreached")),
                    *orders.flips(["steady", "gone", "overtaken"], 4),
                    *tickets.flips(["steady", "paused"], 4),
                    *remote.flips(["unreached"], 4),
                ]
            )

    def planned_by_first_release(self):
        """By query and instance id, each run's payloads. Their values are checked against the streams."""
        planned, values = {query: {} for query in self.streams}, {query: {} for query in self.streams}
        for step in cli_json("plan", self.config, self.whole_stream(), env=self.old):
            by_instance = planned[step["query"]].setdefault(step["instanceId"], [])
            by_key = values[step["query"]].setdefault(step["key"], [])
            if step["outcome"] == "start":
                by_instance.append([])
                by_key.append([])
            if step["outcome"] != "terminate":
                by_instance[-1].append(step["payload"])
                by_key[-1].append(row(step["key"], step["payload"]["v"]))
        assert values == {query: stream.runs for query, stream in self.streams.items()}
        return planned

    def expect(self, planned):
        self.stack.expect("", planned["orders"] | planned["tickets"] | planned["returns"])
        self.remote.expect("", planned["remote"])


@pytest.mark.timeout(600)
def test_a_ledger_of_the_first_release_opens_whole_and_goes_on(dapr, azurite, tmp_path):
    store = sqlite_store("statestore", tmp_path / "state.db", actors=True)
    with (
        Stack(dapr) as remote,
        Stack(dapr, [store, workflow_binding("remote", remote.sidecar.http_port)], KIT_APP) as stack,
    ):
        upgrade = Upgrade(stack=stack, remote=remote, queue=Queue(azurite), folder=tmp_path)
        old, new = upgrade.old, upgrade.new

        kept_back = upgrade.run_first_release()
        unfinished, parked = upgrade.unfinished(old), upgrade.ask(old, "parked", "show", "--all")
        assert all(unfinished.values()), unfinished
        parked_ids = {entry["key"]: entry["id"] for entry in parked}
        assert parked_ids.keys() == {"parked", None}

        # Before it has handled a message, today's code shows the operator the same things.
        assert upgrade.unfinished(new) == unfinished
        assert upgrade.ask(new, "parked", "show", "--all") == parked
        explained = upgrade.explain(new, "returns", "parked")
        assert [entry["id"] for entry in explained["parked"]] == [parked_ids["parked"]]

        upgrade.run_todays_code(kept_back)
        assert {entry["key"]: entry["id"] for entry in upgrade.ask(new, "parked", "list")} == parked_ids

        save_document(upgrade.config, configuration("Follow"))
        retried = cli("parked", "retry", "--all", "--json", "--config", upgrade.config, env=new)
        results = {entry["id"]: entry["result"] for entry in json_lines(retried.stdout)}
        assert results == {parked_ids["parked"]: "retried", parked_ids[None]: "parked again"}
        planned = upgrade.planned_by_first_release()
        upgrade.expect(planned)

        replayed = cli_json("run", upgrade.config, upgrade.whole_stream(), env=new)
        assert [step for step in replayed if step["outcome"] != "skip"] == []
        upgrade.expect(planned)
        assert [entry["id"] for entry in upgrade.ask(new, "parked", "list")] == [parked_ids[None]]
