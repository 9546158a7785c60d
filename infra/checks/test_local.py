"""The page's steps for one machine, with daprd in place of `dapr run` and `run --queue` of `func start`."""

import sys

from drasi_workflows.local import wait_until
from infra.checks import loopback
from infra.checks.documents import code_blocks, read
from infra.checks.programs import CLI, attempt, output


def test_the_starters_orders_go_from_the_queue_to_their_workflows(dapr, azurite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output(attempt(CLI, "init", "--functions", cwd=tmp_path))
    sidecar = dapr.sidecar("local-orders", [read("components/statestore.yaml")])
    app = dapr.workflow_app(sidecar, [sys.executable, "workflows.py"])
    env = sidecar.env | {
        "DRASI_QUEUE_CONNECTION": azurite,
        "REACTION_CONFIG": str(tmp_path / "reaction.yaml"),
    }
    consumer = dapr.run([CLI, "run", "--queue", "local-changes"], env)
    (snippet,) = [block for block in code_blocks("python") if "QueueClient" in block]
    snippet = snippet.replace("UseDevelopmentStorage=true", azurite).replace("drasi-changes", "local-changes")

    output(attempt(sys.executable, "-", input=snippet, cwd=tmp_path))

    def statuses():
        return [loopback.workflow(sidecar, f"order-{key}").get("runtimeStatus") for key in (1, 2)]

    wait_until(lambda: statuses() == ["COMPLETED", "TERMINATED"], "both workflows to end")
    printed = [line for line in app.log.read_text().splitlines() if line.startswith("order-1 is now")]
    assert len(printed) == 3
    assert all(status in line for status, line in zip(["new", "paid", "shipped"], printed, strict=True))
    explained = output(attempt(CLI, "explain", "open-orders", "2", env=env))
    assert "start" in explained
    assert "terminate" in explained
    consumer.stop()
