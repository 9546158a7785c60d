"""A command that runs until it is stopped, and what can be seen of it from outside."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from drasi_workflows.local import free_port, wait_until
from tests.host.launcher import request
from tests.support.stack import unique

COMMAND = (sys.executable, "-m", "drasi_workflows")


def no_dapr():
    return {"DAPR_HTTP_ENDPOINT": f"http://127.0.0.1:{free_port()}"}


def status_of(port, path):
    """None while nothing listens."""
    with suppress(ConnectionError):
        return request(port, "GET", path).status


class Running:
    def __init__(self, process, log, mark):
        self.process, self._log, self._mark = process, log, mark

    @property
    def output(self):
        return self._log.read_text()

    def wait_until(self, condition, what, seconds=60):
        wait_until(lambda: self.process.poll() is not None or condition(), what, seconds)
        assert condition(), f"It exited while we waited for {what}:\n{self.output}"

    def wait_for(self, text):
        self.wait_until(lambda: text in self.output, f"the text {text!r}")

    def signal(self, number):
        """As a terminal does, to the whole process group."""
        os.killpg(self.process.pid, number)

    def wait(self):
        return self.process.wait(60)

    def family(self):
        """By process id, the command line of it and of all that it has started, even orphans."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self._mark.encode() in (folder / "environ").read_bytes():
                    found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
        return found

    def listens_on(self):
        """The addresses of its family's listening sockets, apart from Dapr's health ports, which take none."""
        sockets, family = set(), self.family()
        health_ports = {int(port) for port in re.findall(r"--healthz-port=(\d+)", " ".join(family.values()))}
        for id in family:
            for descriptor in Path(f"/proc/{id}/fd").glob("*"):
                with suppress(OSError):
                    sockets.add(os.readlink(descriptor))
        tables = [table for name in ("tcp", "tcp6") if (table := Path("/proc/net", name)).exists()]
        rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
        own = [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
        return {
            ".".join(map(str, bytes.fromhex(address)[::-1]))
            for address, port in own
            if int(port, 16) not in health_ports
        }


def _heed_signals():
    """A child inherits ignored signals: SIGHUP under `nohup`, and SIGINT in a script's background job."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def running(*arguments, env=None, cwd=None, command=COMMAND):
    """It must never print a traceback."""
    mark = unique("started-by-")
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*map(str, (*command, *arguments))],
            env=os.environ | (env or {}) | {"TEST_MARK": mark},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=_heed_signals,
        )
        started = Running(process, Path(log.name), mark)
        try:
            yield started
            assert "Traceback" not in started.output, started.output
        finally:
            for id in started.family():
                with suppress(ProcessLookupError):
                    os.kill(id, 9)
            process.wait()
