import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from drasi_workflows.local import wait_until
from tests.authoring.harness import connect


@pytest.fixture(scope="module")
def worker_and_client(dapr):
    sidecar = dapr.sidecar("kit-activities")
    worker = dapr.workflow_app(sidecar, [sys.executable, Path(__file__).with_name("activity_app.py")])
    with connect(sidecar) as client:
        yield worker, client
    worker.kill()


def test_activities_chain_and_report_failure_to_the_workflow(worker_and_client):
    _, client = worker_and_client
    assert client.result(client.start("chain", "Tokyo")) == "Hello, Hello, Tokyo!!"
    assert client.result(client.start("chain", "")) == ["ValueError", "nobody to greet"]


def test_an_activity_runs_in_the_background_and_again_after_its_worker_is_killed(worker_and_client, tmp_path):
    worker, client = worker_and_client
    id = client.start("background", str(tmp_path))
    wait_until(lambda: any(tmp_path.glob("attempt-*")), "the first attempt")
    client.send(id, "ping", "answered meanwhile")
    wait_until(lambda: client.describe(id).status == "answered meanwhile", "the workflow to go on")
    worker.kill()
    (tmp_path / "finish").touch()
    worker.start()
    assert client.result(id) == "finished"
    assert len(list(tmp_path.glob("attempt-*"))) >= 2


def test_a_purge_leaves_nothing_in_the_store(worker_and_client, dapr):
    def keys():
        with closing(sqlite3.connect(dapr.folder / "kit-activities.db", timeout=30)) as store:
            return store.execute("SELECT key FROM state WHERE key LIKE '%purged%'").fetchall()

    _, client = worker_and_client
    client.result(client.start("chain", "London", instance_id="purged"))
    assert keys()
    client.connection.dapr.purge_workflow("purged")
    assert keys() == []
