"""A fresh store, sidecar and workflow app for one measurement, and the clock that watches the workflows."""

import json
import sys
import time
from contextlib import contextmanager, suppress

from drasi_workflows.local import LocalDapr
from tests.support import servers
from tests.support.messages import document
from tests.support.stack import Stack

PREFIX = "b-"
APP = [sys.executable, "-m", "benchmarks.app"]


def configuration(*, inbox=False, queries=1, **options):
    written = document("b", Inbox=inbox, WorkflowName="FollowInbox" if inbox else "Follow", **options)
    listed = written["spec"]["queries"]
    listed |= {f"orders{n}": listed["orders"] for n in range(1, queries)}
    return written


class SchedulerCrashed(Exception):
    """Dapr's scheduler sometimes exits under load. The pause that follows is no contender's doing."""


def undisturbed(measure, *arguments):
    for _ in range(4):
        with suppress(SchedulerCrashed):
            return measure(*arguments)
        print("  Dapr's scheduler crashed: measuring that again", file=sys.stderr)
    return measure(*arguments)


class Track(Stack):
    def config_file(self, **options):
        path = self.recording.with_suffix(".yaml")
        path.write_text(json.dumps(configuration(**options)))
        return path

    def wait_for_lines(self, count, *, quiet_seconds=60, poll_seconds=0.005):
        """When the workflows had seen `count` values, or else when they last saw one."""
        seen, last = 0, time.perf_counter()
        with self.recording.open("rb") as recording:
            while seen < count and time.perf_counter() - last < quiet_seconds:
                if lines := recording.read().count(b"\n"):
                    seen, last = seen + lines, time.perf_counter()
                else:
                    time.sleep(poll_seconds)
        return last

    def exact_share(self, load):
        runs = self.runs(PREFIX)
        return sum(runs.get(PREFIX + key) == [rows] for key, rows in load.histories.items()) / len(
            load.histories
        )

    def check_undisturbed(self):
        if self.dapr.scheduler_restarts:
            raise SchedulerCrashed

    def rate(self, load, feed):
        """Changes per second until the workflows have seen them all. What they saw is checked."""
        began = time.perf_counter()
        feed()
        seconds = self.wait_for_lines(load.changes) - began
        self.check_undisturbed()
        assert self.exact_share(load) == 1, "the workflows did not see exactly their histories"
        return load.changes / seconds


@contextmanager
def track(store, components=(), app=APP, **options):
    with servers.state_store(store) as state, LocalDapr() as dapr:
        with Track(dapr, [state, *components], app=app, **options) as running:
            running.dapr, running.store = dapr, state
            yield running
        dapr.scheduler.kill()
        dapr.placement.kill()
