"""All the processes of a chaos run: replicas, function apps, two sidecars, the workflow app, Redis and the queues."""

import json
import re
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from drasi_workflows.errors import SetupError
from drasi_workflows.local import LocalDapr, wait_until
from tests.chaos import story
from tests.host import Host, Queue
from tests.support import servers
from tests.support.stack import cli_json

REPLICAS = 3
HOSTS = 2
_REPLICA_LEASE_SECONDS = 20
_RECONNECT_SECONDS = 15
_RUN = re.compile(rb"<run (\S+) (\S+) ([\d:,]+)>")
_SUFFIX = re.compile(r"-r\d+-[0-9a-f]{8}$")


class System:
    """A context manager. The consumers share a sidecar, and the workflow app has another with the same app id."""

    def __init__(self, folder=None, *, host_lease_seconds):
        self._folder = folder
        self.lease_seconds = {"replicas": _REPLICA_LEASE_SECONDS, "functions": host_lease_seconds}
        """How long a dead consumer's messages stay hidden."""
        self.hung_sidecars = 0
        self.last_ids = {}
        """By the id that a key gives, that of its last run, as `runs` found it."""

    def __enter__(self):
        with ExitStack() as cleanup:
            account = cleanup.enter_context(servers.azurite())
            self.queues = {consumer: Queue(account) for consumer in story.CONSUMERS}
            redis = cleanup.enter_context(servers.redis(durable=True))
            # `runs` needs every write that was ever made, so the log must not be compacted.
            redis.process.kill()
            redis.process.command += ["--auto-aof-rewrite-percentage", "0"]
            redis.process.start().wait_until(lambda: servers.is_listening(redis.port), "Redis to listen")
            self._redis_folder = redis.process.log.parent
            self.dapr = dapr = cleanup.enter_context(LocalDapr(self._folder))
            store = [servers.redis_store("statestore", redis, actors=True)]
            self.sidecar, owner = dapr.sidecar("chaos", store), dapr.sidecar("chaos", store)
            app = dapr.workflow_app(owner, [sys.executable, Path(__file__).with_name("workflows.py")])
            self._start_consumers(cleanup)
            self.victims = {
                "handler": self.consumers["replicas"],
                "Functions host": self.consumers["functions"],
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
                **{
                    process: partial(servers.is_listening, host.port) for process, host in self._hosts.items()
                },
            }
            self._cleanup = cleanup.pop_all()
        return self

    def _start_consumers(self, cleanup):
        self._configs = {consumer: self.dapr.folder / f"{consumer}.yaml" for consumer in story.CONSUMERS}
        for consumer, file in self._configs.items():
            file.write_text(json.dumps(story.document(consumer)))
        env = {consumer: self.sidecar.env | queue.env for consumer, queue in self.queues.items()}
        run = [sys.executable, "-m", "drasi_workflows", "run", self._configs["replicas"], "--json"]
        replicas = [
            self.dapr.run([*run, "--queue", self.queues["replicas"].name], env["replicas"])
            for _ in range(REPLICAS)
        ]
        hosts = [
            cleanup.enter_context(
                Host(
                    self._configs["functions"],
                    env["functions"],
                    lease_seconds=self.lease_seconds["functions"],
                )
            )
            for _ in range(HOSTS)
        ]
        self._hosts = {host.process: host for host in hosts}
        self.consumers = {"replicas": replicas, "functions": list(self._hosts)}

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

    def consumer_of(self, kind):
        """None for a kind of victim that takes no messages."""
        return next((name for name, each in self.consumers.items() if each == self.victims[kind]), None)

    def work_of(self, process):
        """How many workflow calls a replica has reported, or how many messages a host has taken since its start."""
        if host := self._hosts.get(process):
            function = host.functions()["on_queue_message"]
            return function["invoked"] + function["running"]
        log = process.log.read_bytes()
        return log.count(b'"outcome":') - log.count(b'"outcome":"skip"')

    def parked(self):
        lists = (
            cli_json("parked", "list", "--config", file, env=self.sidecar.env)
            for file in self._configs.values()
        )
        return [entry for each in lists for entry in each]

    def runs(self):
        """By instance, what each of its runs saw, as pairs of a sequence number and a value.

        From Redis's log of writes, so it holds every run that Dapr has committed a turn of, and no other.
        """
        latest = {}
        for log in self._redis_folder.rglob("*.aof"):
            for instance, began, seen in _RUN.findall(log.read_bytes()):
                latest[instance.decode(), began] = seen
        found = {}
        for (instance, _), seen in latest.items():
            changes = [tuple(map(int, change.split(b":"))) for change in seen.split(b",")]
            # A handler that dies in the middle of a terminate may leave a run that cannot be shown idle.
            key_id = _SUFFIX.sub("", instance)
            found.setdefault(key_id, []).append(changes)
            self.last_ids[key_id] = instance
        return found

    def status(self, instance):
        instance = self.last_ids.get(instance, instance)
        return self.sidecar.get(f"/workflows/dapr/{instance}").get("runtimeStatus")
