"""One worker for each key that has work, so that a key's changes in one process never race each other.

A message with thousands of rows would need as many workers at once. So only some of its keys get one that works.
The others are entered by workers that do nothing else, and then wait in line with only their mailbox.
"""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field

from drasi_workflows.config import Query, Route
from drasi_workflows.dapr.sidecar import CALL_SECONDS
from drasi_workflows.errors import AppUnavailable, Stopping
from drasi_workflows.runtime.caller import SILENT
from drasi_workflows.runtime.in_flight import Delivery
from drasi_workflows.runtime.mailbox import Mailbox, Request
from drasi_workflows.runtime.services import Services
from drasi_workflows.runtime.worker import Worker
from drasi_workflows.tasks import Tasks

_WORKING_AT_ONCE = 1024
_ENTERING_AT_ONCE = 512

_Key = tuple[str, str]


@dataclass(slots=True)
class _Lines:
    """The keys of large messages that go to one workflow app."""

    to_enter: OrderedDict[_Key, Query] = field(default_factory=OrderedDict)
    to_work: OrderedDict[_Key, Query] = field(default_factory=OrderedDict)
    entering: int = 0


class Crew:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._mailboxes: dict[_Key, Mailbox] = {}
        self._workers: dict[_Key, Worker] = {}
        self._lines: defaultdict[Route, _Lines] = defaultdict(_Lines)
        self._tasks = Tasks()

    def offer(self, query: Query, row_key: str, work: Delivery | Request, *, is_bulk: bool = False) -> None:
        key, lines = (query.id, row_key), self._lines[query.route]
        if (mailbox := self._mailboxes.get(key)) is None:
            mailbox = self._mailboxes[key] = Mailbox(self._services, query)
        mailbox.add(work)
        if worker := self._workers.get(key):
            worker.may_work = worker.may_work or not is_bulk
            worker.wake()
            return
        lines.to_work.pop(key, None)
        if is_bulk:
            lines.to_enter[key] = query
            self._fill(query.route)
        else:
            lines.to_enter.pop(key, None)
            self._start(query, key, may_work=True)

    async def close(self) -> None:
        """Calls that are under way may end, and their results are stored."""
        for lines in self._lines.values():
            for line in (lines.to_enter, lines.to_work):
                while line:
                    self._mailboxes.pop(line.popitem()[0]).refuse_all(Stopping())
        for worker in self._workers.values():
            worker.wake()
        await self._tasks.close(grace_seconds=CALL_SECONDS + 2)

    def _fill(self, route: Route) -> None:
        lines = self._lines[route]
        while lines.to_enter or lines.to_work:
            may_work = self._services.workers[route] - lines.entering < _WORKING_AT_ONCE
            if not (may_work or (lines.to_enter and lines.entering < _ENTERING_AT_ONCE)):
                return
            key, query = (lines.to_work if may_work and lines.to_work else lines.to_enter).popitem(last=False)
            self._start(query, key, may_work=may_work)

    def _start(self, query: Query, key: _Key, *, may_work: bool) -> None:
        worker = self._workers[key] = Worker(self._services, query, key[1], self._mailboxes[key])
        worker.may_work = may_work
        self._services.workers[query.route] += 1
        self._lines[query.route].entering += not may_work
        self._tasks.start(self._run(worker, query, key, is_entering=not may_work))

    async def _run(self, worker: Worker, query: Query, key: _Key, *, is_entering: bool) -> None:
        lines = self._lines[query.route]
        try:
            await worker.run()
        finally:
            del self._workers[key]
            self._services.workers[query.route] -= 1
            lines.entering -= is_entering
        mailbox = self._mailboxes[key]
        if mailbox and self._services.callers[query.route].is_stuck:
            mailbox.hand_back(AppUnavailable(SILENT))
        if mailbox:
            lines.to_work[key] = query
        else:
            del self._mailboxes[key]
        self._fill(query.route)
