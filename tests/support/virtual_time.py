"""An event loop whose clock jumps to the next timer, so that hours of waiting take no time."""

import asyncio
import functools

from tests.support.messages import EPOCH_MS


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._selector = self
        self._clock_resolution = 1e-6

    def time(self):
        return self._now

    def select(self, timeout):
        assert timeout is not None, "every task waits, and no timer is left"
        self._now += timeout
        return ()

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


def clock():
    return EPOCH_MS + int(asyncio.get_running_loop().time() * 1000)


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.get_loop().run_until_complete(coroutine)


def in_virtual_time(test):
    """For an async test."""

    @functools.wraps(test)
    def synchronous(*arguments, **fixtures):
        return run(test(*arguments, **fixtures))

    return synchronous
