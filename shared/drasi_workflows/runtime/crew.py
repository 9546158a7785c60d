"""One worker for each key that has work, so that a key's changes in one process never race each other.

A message with thousands of rows would need as many workers at once. So only some of its keys get one that works.
The others are entered by workers that do nothing else, and then wait in line with only their mailbox.
"""

from collections import OrderedDict

from drasi_workflows.config import Query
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


class Crew:
    """Each workflow app has its own, so that a dead one holds up no other's keys."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._workers: dict[_Key, Worker] = {}
        self._entering = 0
        self._to_enter: OrderedDict[_Key, Mailbox] = OrderedDict()
        self._to_work: OrderedDict[_Key, Mailbox] = OrderedDict()
        self._tasks = Tasks()

    def offer(self, query: Query, row_key: str, work: Delivery | Request, *, is_bulk: bool = False) -> None:
        key = (query.id, row_key)
        if worker := self._workers.get(key):
            worker.mailbox.add(work)
            worker.may_work = worker.may_work or not is_bulk
            worker.wake()
            return
        mailbox = self._to_enter.get(key) or self._to_work.pop(key, None) or Mailbox(self._services, query)
        mailbox.add(work)
        if is_bulk:
            self._to_enter[key] = mailbox
            self._fill()
        else:
            self._to_enter.pop(key, None)
            self._start(key, mailbox, may_work=True)

    async def close(self) -> None:
        """Calls that are under way may end, and their results are stored."""
        for line in (self._to_enter, self._to_work):
            while line:
                line.popitem()[1].refuse_all(Stopping())
        for worker in self._workers.values():
            worker.wake()
        await self._tasks.close(grace_seconds=CALL_SECONDS + 2)

    def _fill(self) -> None:
        while self._to_enter or self._to_work:
            may_work = len(self._workers) - self._entering < _WORKING_AT_ONCE
            if not (may_work or (self._to_enter and self._entering < _ENTERING_AT_ONCE)):
                return
            line = self._to_work if may_work and self._to_work else self._to_enter
            self._start(*line.popitem(last=False), may_work=may_work)

    def _start(self, key: _Key, mailbox: Mailbox, *, may_work: bool) -> None:
        worker = self._workers[key] = Worker(self._services, key[1], mailbox, crew=self._workers)
        worker.may_work = may_work
        self._entering += not may_work
        self._tasks.start(self._run(key, worker, is_entering=not may_work))

    async def _run(self, key: _Key, worker: Worker, *, is_entering: bool) -> None:
        try:
            await worker.run()
        finally:
            del self._workers[key]
            self._entering -= is_entering
        if mailbox := worker.mailbox:
            if self._services.callers[mailbox.query.route].is_stuck:
                mailbox.hand_back(AppUnavailable(SILENT))
            if mailbox:
                self._to_work[key] = mailbox
        self._fill()
