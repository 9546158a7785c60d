"""The engine and its workflows, which write down all that reaches them."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

from drasi_workflows import envelope
from tests.simulation.configurations import MAIN
from tests.simulation.oracle import Effect
from tests.simulation.script import BUSY_KEY
from tests.support.fakes import FakeEngine


@dataclass
class Call:
    """One call that changes something, as its sender experienced it."""

    replica: object
    began: float
    unclear: bool = False


class Sighting(NamedTuple):
    effect: Effect
    seconds: float
    call: Call


class Workflows(FakeEngine):
    """Only Follow ends on `last` or `fail`. Audit goes on. Each change that they see begins an activity."""

    def __init__(self, scenario, note):
        super().__init__(
            scenario.terminate_seconds,
            scenario.cancel_seconds,
            start_seconds=scenario.start_seconds,
            kit=scenario.options[MAIN]["is kit"],
        )
        self.sightings = defaultdict(list)
        """By query, key and workflow."""
        self.busy_as = None
        """Whether the workflows of `BUSY_KEY` are "paused" or "full" now."""
        self._scenario, self._note = scenario, note
        self._closing_seconds = scenario.draw.choice([0.3, 3]) if "closing workflow" in scenario.faults else 0
        self._places = {}
        self._runs_of_row = defaultdict(list)
        self._call = None
        self.jams = cycle([True, False, False]).__next__

    async def take(self, call, method, arguments):
        self._call = call
        await getattr(self, method)(*arguments)

    async def status(self, instance):
        status = await super().status(instance)
        if status and status.state == "RUNNING" and self._busy_as(self.latest[instance]) == "paused":
            status.state = "SUSPENDED"
        return status

    def run_again_by_hand(self):
        """As an operator does before `parked retry`: each row's finished Follow runs again, under its id."""
        for *_, run in (runs for (*_, name), runs in self._runs_of_row.items() if name == "Follow"):
            if run.state != "RUNNING" and not run.ended_by:
                run.state, run.is_closing, run.is_paused = "RUNNING", False, False
                self._note("operator runs", run.instance, "again")

    def _busy_as(self, run):
        return self.busy_as if self._places[id(run)][1] == BUSY_KEY else None

    def _published(self, run):
        is_full = run.state == "RUNNING" and self._busy_as(run) == "full"
        return super()._published(run) | ({"queued": 2 * envelope.MAX_QUEUED_BYTES} if is_full else {})

    def _see(self, run, what, value):
        if run.state != "RUNNING":
            return
        if what == "start":
            self._begin(run, value.get("q", MAIN), value["id"])
        self._write_down(run, what, value)
        loop = asyncio.get_running_loop()
        run.busy_until = loop.time() + self._scenario.activity_seconds
        if what == "Left":
            run.ended_by = "event"
            super()._end(run, "event", "COMPLETED", None)
        elif run.workflow == "Follow" and (value.get("last") or value.get("fail")):
            state = "FAILED" if value.get("fail") else "COMPLETED"
            if self._closing_seconds and what != "start":
                run.is_closing = True
                loop.call_later(self._closing_seconds, self._finish, run, state)
            else:
                self._finish(run, state)

    def _begin(self, run, query, key):
        """What must never happen is written down as an effect, which the oracle does not expect."""
        runs = self._runs_of_row[query, key, run.workflow]
        old = runs[-1] if runs else None
        runs.append(run)
        self._places[id(run)] = query, key, len(runs)
        options = self._scenario.options[query]
        if run.got_old_result:
            self._write_down(run, "the result of the old run's activity", {})
        if old and old.state == "RUNNING" and old.ended_by == "cancel":
            self._write_down(run, "the old run's compensation", {})
        keeps_id = options["InstanceIdStrategy"] == "ResultKey" and not (
            options.keys() & {"WorkflowBinding", "WaitForEnd"}
        )
        if old and keeps_id and old.instance != run.instance and not old.is_jammed:
            self._write_down(run, "another id than its key's", {})

    def _end(self, run, by, state, output):
        if run.state == "RUNNING" and not run.ended_by and not run.is_closing:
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
