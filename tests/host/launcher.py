"""Starts the host in the worker's own Python, and talks to it."""

import http.client
import json
import secrets
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from drasi_workflows.local import Process, free_port
from tests.support import installs
from tests.support.servers import is_listening

REAL_LEASE_SECONDS = 600


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


def request(port, method, path, body=None, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=90)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


class Host:
    """A context manager. Entering raises SetupError, with the worker's message, if the app does not load.

    `configuration` is a Reaction document or a path; None leaves the app's own. `env` holds the app's settings,
    and `queues` overrides `extensions.queues` of `host.json`. `lease_seconds` is how long the messages of a killed
    host stay hidden. The real host has no setting for that. `older_by_seconds` backdates every queue message.
    """

    def __init__(
        self,
        configuration,
        env,
        *,
        queues=None,
        app=installs.ROOT,
        lease_seconds=REAL_LEASE_SECONDS,
        older_by_seconds=0,
    ):
        self.port, self.key = free_port(), secrets.token_hex(16)
        self._configuration, self._env = configuration, dict(env)
        self._options = {
            "app": str(app),
            "port": self.port,
            "key": self.key,
            "queues": queues or {},
            "lease_seconds": lease_seconds,
            "older_by_seconds": older_by_seconds,
        }

    def __enter__(self):
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            if isinstance(self._configuration, dict):
                (folder / "reaction.yaml").write_text(json.dumps(self._configuration))
                self._env["REACTION_CONFIG"] = str(folder / "reaction.yaml")
            elif self._configuration:
                self._env["REACTION_CONFIG"] = str(self._configuration)
            program = Path(__file__).with_name("program")
            command = [installs.worker_python(), "-E", program, json.dumps(self._options)]
            self.process = Process(command, folder / "host.log", self._env)
            cleanup.callback(self.process.kill)
            self.process.start().wait_until(lambda: is_listening(self.port), "the function app to load")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def log(self):
        return self.process.log.read_text()

    def functions(self):
        """By name: `trigger`, as the worker indexed it, and `invoked`, `failed`, `running` and `most_at_once`."""
        return self.request("GET", "/admin/functions").json()

    def request(self, method, path, body=None, headers=None):
        """With the function key."""
        return request(self.port, method, path, body, {"x-functions-key": self.key, **(headers or {})})

    def service_bus(self, body, delivery_count=1):
        """Whether the function completed the message. There is no broker: the caller plays it."""
        return self.request("POST", f"/admin/service-bus/{delivery_count}", body).status == 200
