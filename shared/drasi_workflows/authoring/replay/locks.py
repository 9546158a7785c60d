"""Keeps branches apart while one of them waits between a read and a write."""

from collections import deque

from drasi_workflows.authoring.errors import Rejected
from drasi_workflows.authoring.replay import waiting
from drasi_workflows.authoring.replay.awaiting import Call, Waiting
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps


class Lock:
    """From `flow.lock()`. `async with` waits its turn. In an RPC that does not wait, `with` raises `Rejected`."""

    def __init__(self, run: Run, name: str) -> None:
        self._run = run
        self._name = name
        self._queue = deque[object]()
        """The branch that holds the lock, then those that wait for it."""

    def __aenter__(self) -> Waiting[None]:
        return Call(self._run, "flow.lock", self._acquire())

    async def __aexit__(self, *_: object) -> None:
        self._queue.popleft()

    def __enter__(self) -> None:
        if self._queue:
            raise Rejected(f"The lock {self._name!r} is held. Try again, or wait for it with `async with`.")
        self._queue.append(None)

    def __exit__(self, *_: object) -> None:
        self._queue.popleft()

    def _acquire(self) -> Steps[None]:
        queue, branch = self._queue, self._run.scheduler.current
        if branch in queue:
            raise RuntimeError(f"This branch already holds the lock {self._name!r}, and would wait for ever.")
        queue.append(branch)
        try:
            yield from waiting.until(self._run, lambda: queue[0] is branch, None, "a lock")
        except BaseException:
            queue.remove(branch)
            raise
