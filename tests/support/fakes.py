"""An in-memory store and engine, for fault injection. They pass the same contract tests as Dapr's."""

import asyncio
import itertools
import json
from dataclasses import dataclass, field

from drasi_workflows import envelope
from drasi_workflows.dapr.api import InstanceExists, InstanceMissing, Status
from drasi_workflows.dapr.state import Stored
from drasi_workflows.errors import Unavailable, Unusable

_DAPR_BODY_LIMIT = 4 * 1024 * 1024


class FakeState:
    def __init__(self):
        self.stored = {}
        self._etags = itertools.count(1)

    async def read(self, keys):
        return {key: self.stored[key] for key in keys if key in self.stored}

    async def write(self, writes):
        return all([self.write_one(*write) for write in writes])  # noqa: C419 (a failure stops no other)

    def write_one(self, key, text, etag):
        if (self.stored[key].etag if key in self.stored else None) != etag:
            return False
        self.stored[key] = Stored(text, str(next(self._etags)))
        return True

    async def delete(self, key):
        self.stored.pop(key, None)


class CountingState(FakeState):
    """It counts its calls, and can be down."""

    def __init__(self):
        super().__init__()
        self.reads = self.writes = 0
        self.down = False

    async def read(self, keys):
        self.reads += 1
        if self.down:
            raise Unavailable("down")
        return await super().read(keys)

    async def write(self, writes):
        self.writes += 1
        return not self.down and await super().write(writes)


@dataclass
class Run:
    instance: str
    workflow: str
    seen: list = field(default_factory=list)
    """Its input, then its events."""
    state: str = "RUNNING"
    created_at: str = ""
    output: object = None
    ended_by: str | None = None
    received: list = field(default_factory=list)
    is_paused: bool = False


class FakeEngine:
    """Its workflows behave as the recording app's do: a true `last` completes them and a true `fail` fails them."""

    WORKFLOWS = ("Follow", "Once", "Audit")

    def __init__(self, terminate_seconds=0, cancel_seconds=0):
        self.runs = []
        self.latest = {}
        self.calls = 0
        self._delays = {"terminate": terminate_seconds, "cancel": cancel_seconds}

    async def status(self, instance):
        self.calls += 1
        if not (run := self.latest.get(instance)):
            return None
        if run.state == "RUNNING":
            # As on Dapr, where it is unset while pending and changes at each continue-as-new.
            return Status("SUSPENDED" if run.is_paused else "RUNNING", f"no guide {self.calls}")
        final = json.dumps(
            {envelope.STATUS_FIELD: {"phase": "closed", "queued": 0, "received": run.received}}
        )
        failure = "RuntimeError" if run.workflow in self.WORKFLOWS else "OrchestratorNotRegisteredError"
        return Status(run.state, run.created_at, final, failure if run.state == "FAILED" else None)

    async def start(self, workflow, instance, payload):
        self._accept(payload)
        if instance in self.latest and self.latest[instance].state == "RUNNING":
            raise InstanceExists
        run = self.latest[instance] = Run(instance, workflow, created_at=f"run {len(self.runs)}")
        self.runs.append(run)
        if workflow not in self.WORKFLOWS:
            run.state = "FAILED"
            return
        self._see(run, json.loads(payload))
        if workflow == "Once":
            run.state = "COMPLETED"

    async def raise_event(self, instance, event, payload):
        self._accept(payload)
        run = self._run(instance)
        if event != envelope.INBOX_EVENT:
            self._see(run, json.loads(payload))
            return
        for entry in json.loads(payload):
            if run.state == "RUNNING" and entry["id"] not in run.received:
                run.received.append(entry["id"])
                if entry["kind"] == "cancel":
                    self._end(run, "cancel", "COMPLETED", entry["data"])
                else:
                    self._see(run, entry["data"])

    async def terminate(self, instance, output):
        self._accept(b"")
        self._end(self._run(instance), "terminate", "TERMINATED", json.loads(output or "null"))

    def _accept(self, payload):
        self.calls += 1
        if len(payload) > _DAPR_BODY_LIMIT:
            raise Unusable("refused by Dapr: too large")

    def _run(self, instance):
        if instance not in self.latest:
            raise InstanceMissing
        return self.latest[instance]

    def _see(self, run, value):
        if run.state == "RUNNING":
            run.seen.append(value)
            if isinstance(value, dict) and (value.get("last") or value.get("fail")):
                run.state = "FAILED" if value.get("fail") else "COMPLETED"

    def _end(self, run, by, state, output):
        def end():
            if run.state == "RUNNING":
                run.state, run.ended_by, run.output = state, by, output

        asyncio.get_running_loop().call_later(self._delays[by], end) if self._delays[by] else end()


class FakeConnection:
    def __init__(self, state=None, engine=None):
        self.fake_state, self.fake_engine = state or FakeState(), engine or FakeEngine()

    def state(self, name):
        return self.fake_state

    def engine(self, route):
        return self.fake_engine

    async def check(self, config):
        pass

    async def close(self):
        pass
