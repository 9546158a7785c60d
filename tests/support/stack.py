"""A sidecar with the recording app, and the ways that tests talk to it."""

import http.client
import json
import os
import subprocess
import sys
import uuid
from contextlib import closing, suppress
from pathlib import Path

from drasi_workflows.config import load_text
from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.connection import DaprConnection
from drasi_workflows.errors import SetupError
from drasi_workflows.local import wait_until
from drasi_workflows.runtime.reaction import Reaction

RECORDING_APP = Path(__file__).with_name("recording_app.py")
KIT_APP = (sys.executable, "-m", "tests.end_to_end.kit_app")


def unique(prefix="t"):
    return f"{prefix}{uuid.uuid4().hex[:10]}"


def cli(*arguments, env=None, input=None, cwd=None, timeout=120):
    """Runs the command as a user does. It must never print a traceback."""
    command = [sys.executable, "-m", "drasi_workflows", *map(str, arguments)]
    result = subprocess.run(
        command,
        env=os.environ | (env or {}),
        input=input or "",
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def cli_json(*arguments, env):
    """The lines that a command prints with `--json`. It must succeed."""
    result = cli(*arguments, "--json", env=env)
    assert result.returncode == 0, result.stderr
    return json_lines(result.stdout)


def connection_to(sidecar):
    return DaprConnection(DaprSettings.from_environment(sidecar.env))


class Stack:
    def __init__(self, dapr, components=None, app=(sys.executable, RECORDING_APP), **sidecar_options):
        self.app_id = unique("app")
        self.sidecar = dapr.sidecar(self.app_id, components, **sidecar_options)
        self.env = self.sidecar.env
        self.recording = dapr.folder / f"{self.app_id}.jsonl"
        self.app = dapr.workflow_app(self.sidecar, app, {"RECORDING": str(self.recording)})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.app.kill()
        self.sidecar.process.kill()

    def reaction(self, document, **options):
        return Reaction(load_text(json.dumps(document)), connection_to(self.sidecar), **options)

    def status(self, instance):
        return self.sidecar.get(f"/workflows/dapr/{instance}").get("runtimeStatus")

    def wait_for_status(self, instance, status):
        wait_until(lambda: self.status(instance) == status, f"{instance} to be {status}")

    def output(self, instance):
        properties = self.sidecar.get(f"/workflows/dapr/{instance}")["properties"]
        return json.loads(properties.get("dapr.workflow.output") or "null")

    def pause(self, instance):
        self._ask(instance, "pause")
        self.wait_for_status(instance, "SUSPENDED")

    def resume(self, instance):
        self._ask(instance, "resume")

    def _ask(self, instance, action):
        with closing(http.client.HTTPConnection("127.0.0.1", self.sidecar.http_port, timeout=60)) as sidecar:
            sidecar.request("POST", f"/v1.0/workflows/dapr/{instance}/{action}")
            assert sidecar.getresponse().status == 202

    def seen(self, prefix=""):
        """What the workflows have seen, in order, each as [instance id, "start" or "event", value, time]."""
        whole_lines = self.recording.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith(json.dumps([prefix])[:-2])]

    def runs(self, prefix=""):
        """By instance id, each run's input and events."""
        found = {}
        for instance, kind, value, _ in self.seen(prefix):
            if kind == "start":
                found.setdefault(instance, []).append([])
            found[instance][-1].append(value)
        return found

    def activities(self, prefix):
        """The beginnings and ends of the activities of the instances under the prefix, in order."""
        return [f"{name} {what}" for _, what, name, _ in self.seen(f"activity:{prefix}")]

    def expect(self, prefix, expected, seconds=60):
        """Waits until the instances under the prefix have had exactly these runs, by key."""
        expected = {f"{prefix}{key}": runs for key, runs in expected.items()}
        with suppress(SetupError):
            wait_until(lambda: self.runs(prefix) == expected, "the workflows", seconds)
        found = self.runs(prefix)
        assert found == expected, _differences(found, expected)


def _differences(found, expected):
    wrong = sorted(id for id in found.keys() | expected.keys() if found.get(id) != expected.get(id))
    counts = [sum(len(run) for runs in each.values() for run in runs) for each in (found, expected)]
    return "\n".join(
        [
            f"{len(wrong)} instances differ. The workflows saw {counts[0]} values and should see {counts[1]}.",
            *(f"{id} saw {found.get(id)!s:.400}, not {expected.get(id)!s:.400}" for id in wrong[:5]),
        ]
    )
