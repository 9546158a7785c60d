"""A child process that logs to a file and can be stopped, killed and started again."""

import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

from drasi_workflows.errors import SetupError
from drasi_workflows.local.signals import uninterrupted

T = TypeVar("T")

# Below the range that systems use for outgoing connections, which would take a port between choice and use.
_PORTS = range(12_000, 32_000)
_chosen: set[int] = set()


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if port not in _chosen and _reserve(port):
            _chosen.add(port)
            return port


def _reserve(port: int) -> bool:
    """Leaves the port in TIME_WAIT: for a minute it looks taken to other callers, but a server can bind it."""
    with socket.socket() as server:
        try:
            server.bind(("127.0.0.1", port))
            if sys.platform == "linux":
                server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                server.listen()
                with socket.create_connection(("127.0.0.1", port)):
                    server.accept()[0].close()
        except OSError:
            return False
    return True


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        if os.name == "posix":
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def wait_until(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SetupError(f"Waited {seconds:g} s in vain for {what}.")
        time.sleep(0.05)
    return value


class Process:
    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path | None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: Path | None = None,
    ) -> None:
        """With no `log`, the process writes to our own terminal."""
        self.command = [str(part) for part in command]
        self.log = log
        self._env = {**os.environ, **(env or {})}
        self._user = user
        self._cwd = cwd
        self._child: subprocess.Popen[bytes] | None = None
        self._ending = threading.RLock()
        self._has_group = False
        """Whether its process group may still exist. Once it is gone, the number can be anybody's."""

    @uninterrupted()
    def start(self) -> Self:
        output = self.log.open("ab") if self.log else None
        try:
            # In a session of its own, Ctrl-C reaches only us, and we stop the children in order.
            self._child = subprocess.Popen(
                self.command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                user=self._user,
                cwd=self._cwd,
            )
            self._has_group = True
        except OSError as error:
            raise SetupError(f"Cannot run {self.command[0]}: {error.strerror}.") from None
        finally:
            if output:
                output.close()
        return self

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    def wait_until(self, condition: Callable[[], object], what: str, seconds: float = 60) -> None:
        """Like `wait_until`, but fails at once, with the end of the log, if the process exits."""
        wait_until(lambda: self.exit_code is not None or condition(), what, seconds)
        if self.exit_code is not None:
            tail = self.log.read_text(errors="replace")[-2000:] if self.log else ""
            name = " ".join(Path(part).name for part in self.command[:2])
            raise SetupError(
                f"`{name}` exited with code {self.exit_code} while we waited for {what}.\n{tail}"
            )

    def wait(self, seconds: float) -> bool:
        """Whether it has exited by then."""
        with suppress(subprocess.TimeoutExpired):
            if self._child:
                self._child.wait(seconds)
        return self.exit_code is not None

    @uninterrupted()
    def stop(self, seconds: float = 2) -> None:
        """Also ends what the process has started, such as the app behind a shell script."""
        with self._ending:
            if self._child and self._has_group:
                _end_group(self._child, force=False)
                self.wait(seconds)
                self.kill()

    def kill(self) -> None:
        with self._ending:
            if self._child and self._has_group:
                _end_group(self._child, force=True)
                self._child.wait()
                self._has_group = False

    def revive(self) -> bool:
        """Starts it again if it has exited, unless `stop` or `kill` ended it."""
        with self._ending:
            if not self._has_group or self.exit_code is None:
                return False
            self.start()
            return True


def _end_group(leader: subprocess.Popen[bytes], *, force: bool) -> None:
    if os.name != "posix":
        return leader.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGKILL if force else signal.SIGTERM)
    return None
