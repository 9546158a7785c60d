"""All the processes of a chaos run: three replicas, two sidecars, the workflow app, Redis and the queue."""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

from drasi_workflows.errors import SetupError
from drasi_workflows.local import LocalDapr, wait_until
from tests.chaos import story
from tests.host import Queue
from tests.support import servers
from tests.support.stack import cli, json_lines

REPLICAS = 3
_RECONNECT_SECONDS = 15
_RUN = re.compile(rb"<run (\S+) (\d+) (\S+)>")


class System:
    """A context manager. The replicas share a sidecar, and the workflow app has another with the same app id."""

    def __init__(self, folder=None):
        self._folder = folder
        self.hung_sidecars = 0

    def __enter__(self):
        with ExitStack() as cleanup:
            self.queue = Queue(cleanup.enter_context(servers.azurite()))
            redis = cleanup.enter_context(servers.redis(durable=True))
            # `runs` needs every write that was ever made, so the log must not be compacted.
            redis.process.kill()
            redis.process.command += ["--auto-aof-rewrite-percentage", "0"]
            redis.process.start().wait_until(lambda: servers.is_listening(redis.port), "Redis to listen")
            self._redis_folder = redis.process.log.parent
            self.dapr = dapr = cleanup.enter_context(LocalDapr(self._folder))
            store = [servers.redis_store("statestore", redis, actors=True)]
            self.sidecar, owner = dapr.sidecar("chaos", store), dapr.sidecar("chaos", store)
            self._config = dapr.folder / "reaction.yaml"
            self._config.write_text(json.dumps(story.DOCUMENT))
            app = dapr.workflow_app(owner, [sys.executable, Path(__file__).with_name("workflows.py")])
            run = [sys.executable, "-m", "drasi_workflows", "run", self._config, "--json"]
            self.replicas = [
                dapr.run([*run, "--queue", self.queue.name], self.sidecar.env | self.queue.env)
                for _ in range(REPLICAS)
            ]
            self.victims = {
                "handler": self.replicas,
                "handlers' sidecar": [self.sidecar.process],
                "workflow app's sidecar": [owner.process],
                "scheduler": [dapr.scheduler],
                "state store": [redis.process],
                "workflow app": [app],
            }
            self._app, self._owner = app, owner
            self._is_up = {
                self.sidecar.process: self.sidecar.metadata,
                owner.process: owner.metadata,
                redis.process: lambda: servers.is_listening(redis.port),
            }
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        for processes in self.victims.values():
            for process in processes:
                process.kill()
        self._cleanup.close()

    def restart(self, process):
        """A sidecar exits if its store is down when it starts, so those two never overlap."""
        process.start().wait_until(self._is_up.get(process, lambda: True), "a process to come back")
        if process is self._app:
            try:
                wait_until(self._owner.has_worker, "the app to connect", _RECONNECT_SECONDS)
            except SetupError:
                # When its worker dies under load, daprd 1.18.12 can hang and never accept another.
                self.hung_sidecars += 1
                self._owner.process.kill()
                self.restart(self._owner.process)

    def dead(self):
        return [kind for kind, each in self.victims.items() for p in each if p.exit_code is not None]

    def calls_by(self, replica):
        """How many workflow calls the replica has reported."""
        log = replica.log.read_bytes()
        return log.count(b'"outcome":') - log.count(b'"outcome":"skip"')

    def parked(self):
        listed = cli("parked", "list", "--json", "--config", self._config, env=self.sidecar.env)
        assert listed.returncode == 0, listed.stderr
        return json_lines(listed.stdout)

    def runs(self):
        """By instance and the version that it started with, when each run began.

        From Redis's log of writes, so it holds every run that Dapr has committed a turn of, and no other.
        """
        found = {}
        for log in self._redis_folder.rglob("*.aof"):
            for instance, version, began in _RUN.findall(log.read_bytes()):
                found.setdefault((instance.decode(), int(version)), set()).add(began.decode())
        return found

    def read_back(self, instance):
        """The instance's status, and the versions that its last run saw."""
        state = self.sidecar.get(f"/workflows/dapr/{instance}")
        custom = json.loads(state.get("properties", {}).get("dapr.workflow.custom_status") or "{}")
        return state.get("runtimeStatus"), (custom.get("status") or {}).get("seen", [])
