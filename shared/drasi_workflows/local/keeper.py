"""Starts a process again whenever it exits by itself."""

import threading
import time
from contextlib import suppress

from drasi_workflows.errors import SetupError
from drasi_workflows.local.process import Process

_POLL_SECONDS = 0.1
_SHORT_LIFE_SECONDS = 3
_MOST_SHORT_LIVES = 5


class Keeper(threading.Thread):
    """It ends early if the process keeps failing as it starts."""

    def __init__(self, process: Process) -> None:
        super().__init__(daemon=True)
        self.restarts = 0
        self._process = process
        self._dismissed = threading.Event()

    def run(self) -> None:
        began, short_lives = time.monotonic(), 0
        with suppress(SetupError):
            while short_lives < _MOST_SHORT_LIVES and not self._dismissed.wait(_POLL_SECONDS):
                if self._process.revive():
                    self.restarts += 1
                    short_lives = short_lives + 1 if time.monotonic() - began < _SHORT_LIFE_SECONDS else 0
                    began = time.monotonic()

    def dismiss(self) -> None:
        self._dismissed.set()
        self.join()
