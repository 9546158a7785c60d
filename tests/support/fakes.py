"""An in-memory store and engine, for fault injection. They pass the same contract tests as Dapr's."""

import asyncio
import itertools
import json
from collections import Counter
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


def _now():
    return asyncio.get_running_loop().time()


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
    pauses: int = 0
    """Since its last resume."""
    is_jammed: bool = False
    is_closing: bool = False
    held_events: list = field(default_factory=list)
    """Raised while it was paused."""
    pending_until: float = 0
    busy_until: float = 0
    """When its last activity ends."""
    left_work_open: bool = False
    got_old_result: bool = False
    """Whether it took an id whose last run still had an activity under way."""


class FakeEngine:
    """Its workflows behave as the recording app's do: a true `last` completes them, a true `fail` fails them, and
    `busy` begins an activity of that many seconds."""

    WORKFLOWS = ("Follow", "Once", "Audit", "Work", "Read")

    def __init__(self, terminate_seconds=0, cancel_seconds=0, *, start_seconds=0, kit=None):
        self.runs = []
        self.latest = {}
        self.calls = Counter()
        self.kit = kit
        """Whether all its workflows are kit workflows. Read always is one."""
        self.jams = lambda: False
        """Asked at each pause of a run that has an activity under way."""
        self._start_seconds = start_seconds
        self._delays = {"terminate": terminate_seconds, "cancel": cancel_seconds, "event": cancel_seconds}

    def is_kit(self, run):
        return bool(self.kit) or run.workflow == "Read"

    async def status(self, instance):
        self.calls["status"] += 1
        if not (run := self.latest.get(instance)):
            return None
        # As on Dapr, where it is unset while pending and changes at each continue-as-new.
        no_guide = f"no guide {self.calls['status']}"
        if _now() < run.pending_until:
            return Status("PENDING", no_guide)
        published = json.dumps({envelope.STATUS_FIELD: self._published(run)}) if self.is_kit(run) else None
        if run.state == "RUNNING":
            return Status("SUSPENDED" if run.is_paused else "RUNNING", no_guide, published)
        failure = "RuntimeError" if run.workflow in self.WORKFLOWS else "OrchestratorNotRegisteredError"
        return Status(run.state, run.created_at, published, failure if run.state == "FAILED" else None)

    def _published(self, run):
        if run.state != "RUNNING":
            return {"phase": "closed", "queued": 0, "received": run.received}
        return {"phase": "closing" if run.is_closing else "open", "queued": 0}

    async def start(self, workflow, instance, payload):
        self._accept("start", payload)
        old = self.latest.get(instance)
        if old and old.state == "RUNNING":
            raise InstanceExists
        run = self.latest[instance] = Run(instance, workflow, created_at=f"run {len(self.runs)}")
        run.pending_until = _now() + self._start_seconds
        run.got_old_result = bool(old) and _now() < old.busy_until
        self.runs.append(run)
        if workflow not in self.WORKFLOWS:
            run.state = "FAILED"
            return
        self._see(run, "start", json.loads(payload))
        if workflow == "Once":
            self._finish(run, "COMPLETED")

    async def raise_event(self, instance, event, payload):
        self._accept("raise", payload)
        run = self._run(instance)
        if run.is_paused:
            run.held_events.append((event, payload))
        else:
            self._deliver(run, event, payload)

    async def terminate(self, instance, output):
        self._accept("terminate")
        self._end(self._run(instance), "terminate", "TERMINATED", json.loads(output or "null"))

    async def pause(self, instance):
        self._accept("pause")
        run = self._run(instance)
        run.pauses += run.state == "RUNNING"
        if run.state == "RUNNING" and not run.is_paused:
            run.is_paused, run.is_jammed = True, _now() < run.busy_until and self.jams()

    async def resume(self, instance):
        self._accept("resume")
        run = self._run(instance)
        assert run.pauses < 2, "A resume after two pauses makes Dapr's SDK loop for good."
        run.is_paused, run.is_jammed, run.pauses = False, False, 0
        while run.held_events:
            self._deliver(run, *run.held_events.pop(0))

    async def open_work(self, instance):
        self._accept("history")
        if not (run := self.latest.get(instance)):
            return "none"
        if run.state != "RUNNING":
            return "activities" if run.left_work_open else "none"
        return "jammed" if run.is_jammed else "activities" if _now() < run.busy_until else "none"

    def _accept(self, call, payload=b""):
        self.calls[call] += 1
        if len(payload) > _DAPR_BODY_LIMIT:
            raise Unusable("refused by Dapr: too large")

    def _run(self, instance):
        if instance not in self.latest:
            raise InstanceMissing
        return self.latest[instance]

    def _deliver(self, run, event, payload):
        if event != envelope.INBOX_EVENT:
            self._see(run, event, json.loads(payload))
            return
        for entry in json.loads(payload) if self.is_kit(run) else ():
            if run.state == "RUNNING" and not run.is_closing and entry["id"] not in run.received:
                run.received.append(entry["id"])
                if entry["kind"] == "cancel":
                    self._end(run, "cancel", "COMPLETED", entry["data"])
                else:
                    self._see(run, entry["name"], entry["data"])

    def _see(self, run, what, value):
        """`what` is "start" or an event's name. On "Left" it ends, as slowly as after a cancel."""
        if run.state != "RUNNING":
            return
        run.seen.append(value)
        columns = value if isinstance(value, dict) else {}
        run.busy_until = max(run.busy_until, _now() + columns.get("busy", 0))
        if what == "Left":
            self._end(run, "event", "COMPLETED", None)
        elif columns.get("last") or columns.get("fail"):
            self._finish(run, "FAILED" if columns.get("fail") else "COMPLETED")

    def _end(self, run, by, state, output):
        def end():
            if run.state == "RUNNING":
                run.ended_by, run.output = by, output
                self._finish(run, state)

        run.is_closing |= by == "cancel"
        asyncio.get_running_loop().call_later(self._delays[by], end) if self._delays[by] else end()

    def _finish(self, run, state):
        """Only a terminate leaves an activity behind. A run that ends by itself has waited for its own."""
        if state != "TERMINATED":
            run.busy_until = 0
        run.state, run.left_work_open = state, _now() < run.busy_until


class WithoutHistory:
    """An engine as a binding reaches it."""

    def __init__(self, engine):
        self._engine = engine

    def __getattr__(self, name):
        return getattr(self._engine, name)

    async def open_work(self, instance):
        return "unknown"


class FakeConnection:
    def __init__(self, state=None, engine=None):
        self.fake_state, self.fake_engine = state or FakeState(), engine or FakeEngine()

    def state(self, name):
        return self.fake_state

    def engine(self, route):
        return self.fake_engine if route.has_history else WithoutHistory(self.fake_engine)

    async def check(self, config):
        pass

    async def close(self):
        pass
