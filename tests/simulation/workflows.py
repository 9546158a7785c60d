"""The engine and its workflows, which write down all that reaches them."""

import asyncio
import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from drasi_workflows import envelope
from drasi_workflows.dapr.api import Status
from tests.simulation.configurations import MAIN
from tests.simulation.oracle import Effect
from tests.simulation.script import BUSY_KEY
from tests.support.fakes import FakeEngine


@dataclass
class Call:
    """One start, raise or terminate, as its sender experienced it."""

    replica: object
    began: float
    unclear: bool = False


class Sighting(NamedTuple):
    effect: Effect
    seconds: float
    call: Call


class Workflows(FakeEngine):
    """Only Follow ends on `last` or `fail`. Audit goes on. Under `Inbox: true` both publish the kit's status."""

    def __init__(self, scenario, note):
        super().__init__(scenario.terminate_seconds, scenario.cancel_seconds)
        self.sightings = defaultdict(list)
        """By query, key and workflow."""
        self.busy_as = None
        """Whether the workflows of `BUSY_KEY` are "paused" or "full" now."""
        self._note = note
        self._is_kit = scenario.options[MAIN]["Inbox"]
        self._closing_seconds = scenario.draw.choice([0.3, 3]) if "closing workflow" in scenario.faults else 0
        self._places = {}
        self._run_counts = Counter()
        self._closing = set()
        self._call = self._event_name = None

    async def take(self, call, method, arguments):
        self._call = call
        await getattr(self, method)(*arguments)

    async def status(self, instance):
        status = await super().status(instance)
        if not (status and self._is_kit) or status.finished:
            return status
        run = self.latest[instance]
        busy_as = self.busy_as if self._places[id(run)][1] == BUSY_KEY else None
        published = {
            "phase": "closing" if id(run) in self._closing or run.ended_by == "cancel" else "open",
            "queued": 2 * envelope.MAX_QUEUED_BYTES if busy_as == "full" else 0,
        }
        state = "SUSPENDED" if busy_as == "paused" else "RUNNING"
        return Status(state, status.created_at, json.dumps({envelope.STATUS_FIELD: published}))

    async def raise_event(self, instance, event, payload):
        run = self._run(instance)
        if event != envelope.INBOX_EVENT:
            self._event_name = event
            await super().raise_event(instance, event, payload)
            return
        for entry in json.loads(payload):
            if id(run) not in self._closing:
                self._event_name = entry["name"]
                await super().raise_event(instance, event, json.dumps([entry]))

    def run_again_by_hand(self):
        """As an operator does before `parked retry`: each row's finished Follow runs again, under its id."""
        newest = {self._places[id(run)][:2]: run for run in self.runs if run.workflow == "Follow"}
        for run in newest.values():
            if run.state != "RUNNING" and not run.ended_by:
                run.state = "RUNNING"
                self._closing.discard(id(run))
                self._note("operator runs", run.instance, "again")

    def _see(self, run, value):
        if run.state != "RUNNING":
            return
        is_start = id(run) not in self._places
        if is_start:
            self._run_counts[value["id"], run.workflow] += 1
            self._places[id(run)] = (
                value.get("q", MAIN),
                value["id"],
                self._run_counts[value["id"], run.workflow],
            )
        self._write_down(run, "start" if is_start else self._event_name, value)
        if run.workflow == "Follow" and (value.get("last") or value.get("fail")):
            state = "FAILED" if value.get("fail") else "COMPLETED"
            if self._closing_seconds and not is_start:
                self._closing.add(id(run))
                asyncio.get_running_loop().call_later(self._closing_seconds, setattr, run, "state", state)
            else:
                run.state = state

    def _end(self, run, by, state, output):
        if run.state == "RUNNING" and not run.ended_by and id(run) not in self._closing:
            run.ended_by = by
            self._write_down(run, by, {})
            super()._end(run, by, state, output)

    def _write_down(self, run, what, value):
        query, key, number = self._places[id(run)]
        position = (value.get("n") or 0, value["t"]) if "t" in value else None
        effect = Effect(number, what, value.get("op"), value.get("was"), value.get("v"), position)
        sighting = Sighting(effect, asyncio.get_running_loop().time(), self._call)
        self.sightings[value.get("q", query), key, run.workflow].append(sighting)
        self._note("   ", run.workflow, "of", key, "sees", effect)
