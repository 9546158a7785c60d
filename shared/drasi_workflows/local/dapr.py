"""Starts placement, the scheduler, sidecars and workflow apps, and stops them all again."""

import json
import sqlite3
import tempfile
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from drasi_workflows.errors import SetupError
from drasi_workflows.local.components import Component, sqlite_store
from drasi_workflows.local.keeper import Keeper
from drasi_workflows.local.process import Process, free_port, port_is_free
from drasi_workflows.local.programs import find_program
from drasi_workflows.local.signals import uninterrupted

_HOST = "127.0.0.1"
# The default name resolver, mDNS, would announce the sidecar on the network. Workflows need no resolver.
_CONFIGURATION = {
    "apiVersion": "dapr.io/v1alpha1",
    "kind": "Configuration",
    "metadata": {"name": "local"},
    "spec": {"nameResolution": {"component": "kubernetes"}},
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class LocalSidecar:
    process: Process
    http_port: int
    grpc_port: int
    token: str | None

    @property
    def env(self) -> dict[str, str]:
        """Points a program at this sidecar, whatever it inherits."""
        return {
            "DAPR_RUNTIME_HOST": _HOST,
            "DAPR_HTTP_PORT": str(self.http_port),
            "DAPR_GRPC_PORT": str(self.grpc_port),
            "DAPR_HTTP_ENDPOINT": f"http://{_HOST}:{self.http_port}",
            "DAPR_GRPC_ENDPOINT": f"{_HOST}:{self.grpc_port}",
            "DAPR_API_TOKEN": self.token or "",
        }

    def metadata(self) -> dict[str, Any]:
        return self.get("/metadata")

    def get(self, path: str) -> dict[str, Any]:
        """Empty if the sidecar does not answer, or has nothing there."""
        url = f"http://{_HOST}:{self.http_port}/v1.0{path}"
        request = urllib.request.Request(url, headers={"dapr-api-token": self.token or ""})
        try:
            with _DIRECT.open(request, timeout=5) as response:
                return dict(json.load(response))
        except OSError:
            return {}

    def has_worker(self) -> bool:
        found = self.metadata()
        connected = found.get("workflows", {}).get("connectedWorkers")
        return bool(connected and found.get("actorRuntime", {}).get("hostReady"))


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """A second scheduler on the same data would wait for ever. SQLite's lock works on every system."""
    with closing(sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise SetupError(f"{folder} is in use by another Dapr. Stop that, or choose another.") from None
        yield


class LocalDapr:
    """A context manager. Without a `folder`, all state is in a temporary one and is removed at the end."""

    def __init__(self, folder: Path | None = None) -> None:
        self._kept_folder = folder
        self._cleanup = ExitStack()
        self._started = 0

    def __enter__(self) -> Self:
        placement, scheduler = find_program("placement"), find_program("scheduler")
        self._placement_port, self._scheduler_port = free_port(), free_port()
        try:
            temporary = tempfile.TemporaryDirectory(prefix="drasi-workflows-")
            self._scratch = Path(self._cleanup.enter_context(temporary))
            self.folder = (self._kept_folder or self._scratch).resolve()
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise SetupError(f"Cannot keep state in {self.folder}: {error.strerror}.") from None
            self._cleanup.enter_context(_claimed(self.folder))
            self.placement = self._start_service(
                placement, self._placement_port, f"--initial-cluster=dapr-placement-0={_HOST}:{free_port()}"
            )
            self.scheduler = self._start_service(
                scheduler,
                self._scheduler_port,
                f"--etcd-data-dir={self.folder / 'scheduler'}",
                f"--etcd-client-port={free_port()}",
                f"--etcd-initial-cluster=dapr-scheduler-server-0=http://{_HOST}:{free_port()}",
                f"--override-broadcast-host-port={_HOST}:{self._scheduler_port}",
            )
            # Under load the 1.17 scheduler can exit with "counter not found", and then every call hangs.
            self._keeper = Keeper(self.scheduler)
            self._keeper.start()
            self._cleanup.callback(self._keeper.dismiss)
        except BaseException:
            self.__exit__()
            raise
        return self

    @uninterrupted()
    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def scheduler_restarts(self) -> int:
        """How often the scheduler has exited by itself and been started again."""
        return self._keeper.restarts

    @property
    def vital(self) -> list[Process]:
        """The services that nothing would start again."""
        return [self.placement] if self._keeper.is_alive() else [self.placement, self.scheduler]

    def sidecar(
        self,
        app_id: str,
        components: Sequence[Component] | None = None,
        *,
        daprd: Path | None = None,
        token: str | None = None,
        http_port: int | None = None,
        grpc_port: int | None = None,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> LocalSidecar:
        """By default it has one SQLite store, `statestore`, for both workflows and the ledger."""
        if components is None:
            components = [sqlite_store("statestore", self.folder / f"{app_id}.db", actors=True)]
        http_port, grpc_port = http_port or free_port(), grpc_port or free_port()
        for port in (http_port, grpc_port):
            if not port_is_free(port):
                raise SetupError(f"Port {port} is in use. Stop the program that holds it, or choose another.")
        resources = Path(tempfile.mkdtemp(dir=self._scratch))
        for index, resource in enumerate(components):
            (resources / f"{index}.yaml").write_text(json.dumps(resource))
        configuration = self._scratch / "configuration.yaml"
        configuration.write_text(json.dumps(_CONFIGURATION))
        command: list[str | Path] = [
            daprd or find_program("daprd"),
            f"--app-id={app_id}",
            f"--resources-path={resources}",
            f"--config={configuration}",
            f"--dapr-listen-addresses={_HOST}",
            f"--dapr-http-port={http_port}",
            f"--dapr-grpc-port={grpc_port}",
            f"--dapr-internal-grpc-listen-address={_HOST}",
            f"--dapr-internal-grpc-port={free_port()}",
            f"--placement-host-address={_HOST}:{self._placement_port}",
            f"--scheduler-host-address={_HOST}:{self._scheduler_port}",
            "--dapr-graceful-shutdown-seconds=1",
            "--enable-metrics=false",
            "--log-level=warn",
            *flags,
        ]
        process = self.run(command, {"DAPR_API_TOKEN": token or "", **(env or {})})
        sidecar = LocalSidecar(process, http_port, grpc_port, token)
        process.wait_until(sidecar.metadata, f"the sidecar of {app_id}")
        return sidecar

    def workflow_app(
        self,
        sidecar: LocalSidecar,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        *,
        quiet: bool = True,
    ) -> Process:
        """Returns once the app's workflow runtime has connected."""
        app = self.run(command, {**sidecar.env, **(env or {})}, quiet=quiet)
        app.wait_until(sidecar.has_worker, "the workflow app to start its WorkflowRuntime")
        return app

    def run(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, *, quiet: bool = True
    ) -> Process:
        """Starts a process that ends with this Dapr."""
        self._started += 1
        log = self.folder / f"{self._started}-{Path(command[0]).name}.log" if quiet else None
        process = Process(command, log, {"DAPR_HOST_IP": _HOST, **(env or {})})
        self._cleanup.callback(process.stop)
        return process.start()

    def _start_service(self, program: Path, port: int, *flags: str) -> Process:
        common = [f"--listen-address={_HOST}", f"--port={port}", "--enable-metrics=false", "--log-level=warn"]
        # Dapr 1.17 and 1.18 ignore this address, and serve /healthz, but nothing else, on all of them.
        health = [f"--healthz-listen-address={_HOST}", f"--healthz-port={free_port()}"]
        return self.run([program, *common, *health, *flags])
