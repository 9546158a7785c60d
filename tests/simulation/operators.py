"""What an operator does during a schedule, each command in a process of its own."""

import asyncio
import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from drasi_workflows.errors import RetryLater
from drasi_workflows.operations.forget import forget
from drasi_workflows.operations.reconcile import Reconciler, Remedies
from drasi_workflows.operations.result_set import read_result_set
from drasi_workflows.operations.retry import retry
from tests.simulation.configurations import MAIN
from tests.simulation.replica import Replica
from tests.simulation.source import Reconciled, Row
from tests.support import virtual_time


class Entry(NamedTuple):
    """A parked entry. It has either a change's position and rows, or the content of a message."""

    query: str | None
    key: str | None
    cause: str
    position: tuple | None = None
    before: Row | None = None
    after: Row | None = None
    content: bytes = b""


class Operator:
    def __init__(self, world):
        self._world, self._source = world, world.script.main
        self._query = world.scenario.config.queries[MAIN]
        self.parked = Counter()
        """Every entry that was listed before `parked retry`, those that `forget` has erased included."""
        self.forgotten = None
        self.erased_unseen = False
        """Whether `forget` erased an entry that was parked in the moment after the listing."""
        self.left_by_forget = []
        self.retry_began = float("inf")
        self.parked_before_retry = self.parked_after_retry = Counter()

    async def list_parked(self):
        entries = Counter(map(_entry, await self._command(_entries)))
        self.parked |= entries
        return entries

    async def forget(self):
        key = self.forgotten = self._world.draw.choice(list(self._source.history) or ["a"])
        listed = sum(count for entry, count in (await self.list_parked()).items() if entry[:2] == (MAIN, key))
        self._world.note("operator forgets", key)
        _, erased = await self._command(lambda reaction: forget(reaction, self._query, key))
        self.erased_unseen = erased > listed
        if self._world.script.waits_midway:
            self.left_by_forget = [entry for entry in await self.list_parked() if entry[:2] == (MAIN, key)]

    async def retry_all_twice(self):
        async def retry_all(reaction):
            for entry in await _entries(reaction):
                self._world.note("operator retries", _entry(entry)[:-1], await retry(reaction, entry))

        self.retry_began, self.parked_before_retry = self._world.now(), await self.list_parked()
        if self._world.draw.random() < 0.5:
            self._world.workflows.run_again_by_hand()
        await self._command(retry_all)
        await self._command(retry_all)
        self.parked_after_retry = Counter(map(_entry, await self._command(_entries)))

    async def reconcile(self):
        """Returns the lost messages whose changes it must have made up for, which can now turn up harmlessly."""
        source, draw = self._source, self._world.draw
        if not source.messages:
            return []
        kind = draw.choice(["current", "current", "lagging", "without its newest rows"])
        shown = (
            source.messages[: draw.randint(1, len(source.messages))] if kind == "lagging" else source.messages
        )
        header = {"sequence": shown[-1].number or len(shown), "timestamp": shown[-1].time_ms}
        if kind == "without its newest rows":
            # The view service leaves out rows that are newer than its last event, whose source may lag.
            header["timestamp"] = draw.choice(shown[-5:]).time_ms - 1
        required = kind == "current" and "skewed clocks" not in self._world.scenario.faults
        rows, made_up_for, shown = [], [], set(shown)
        for key, history in source.history.items():
            known = [change for change in history if change.message in shown or not change.message]
            row = known[-1].after if known else None
            if row and known[-1].was_sent and known[-1].message.time_ms > header["timestamp"]:
                continue
            rows += [{"data": source.columns(key, row)}] if row else []
            lost = [change for change in history if not change.was_sent]
            if required and lost == history[-1:] and lost[0].message and len(lost[0].message.changes) == 1:
                made_up_for += [lost[0].message] if len(history) > 1 else []
            if not any(change.was_sent for change in history[len(known) :]):
                history.append(Reconciled(row, required))
        self._world.note(f"operator reconciles with a view that is {kind}:", header, rows[:5])
        await self._command(lambda reaction: self._reconcile(reaction, [{"header": header}, *rows]))
        return made_up_for

    async def _reconcile(self, reaction, view):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "view.json")
            path.write_text(json.dumps(view))
            os.utime(path, ns=(virtual_time.clock() * 1_000_000,) * 2)
            async with read_result_set(self._query, str(path), allow_empty=True) as result:
                reconciler = Reconciler(reaction, self._query, result, Remedies(apply=True))
                await reconciler.run(lambda finding: self._world.note("reconcile finds", *finding[:2]))

    async def _command(self, command):
        """Runs it again until it succeeds."""
        process = Replica(self._world, "operator")

        async def run():
            while True:
                try:
                    result = await command(process.reaction)
                except RetryLater:
                    await asyncio.sleep(5)
                else:
                    await process.reaction.close()
                    return result

        return await process.spawn(run())


async def _entries(reaction):
    return [entry async for entry in reaction.parked.entries()]


def _entry(parked):
    cause = next((word for word in ("late", "doubt") if parked.reason.startswith(word)), None)
    place = (parked.query, parked.key, cause or parked.reason.partition(":")[0])
    if change := parked.change:
        return Entry(*place, (change.sequence, change.time_ms), _row(change.before), _row(change.after))
    return Entry(*place, *_only_change(parked.content)) if cause else Entry(*place, content=parked.content)


def _only_change(content):
    """Of a packed message that holds one row."""
    event = json.loads(content)
    (pair,) = (
        *((None, row) for row in event.get("addedResults") or ()),
        *((each["before"], each["after"]) for each in event.get("updatedResults") or ()),
        *((row, None) for row in event.get("deletedResults") or ()),
    )
    return (event.get("sequence") or 0, event["sourceTimeMs"]), *map(_row, pair)


def _row(columns):
    if not columns:
        return None
    return Row(columns["v"], next((name for name in ("last", "fail") if columns.get(name)), None))
