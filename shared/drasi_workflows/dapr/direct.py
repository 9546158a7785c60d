"""The route through the sidecar's own workflow API: its own app, or with `WorkflowAppId` another."""

import re
from urllib.parse import quote

from drasi_workflows import telemetry
from drasi_workflows.dapr import history
from drasi_workflows.dapr.api import OpenWork
from drasi_workflows.dapr.grpc_calls import GrpcCalls
from drasi_workflows.dapr.sidecar import Reply, Sidecar
from drasi_workflows.dapr.workflow_api import WorkflowApi
from drasi_workflows.errors import ConfigError
from drasi_workflows.text import printable

_FIRST_CROSS_APP_VERSION = (1, 19)
_FIRST_VERSION_THAT_JAMS = (1, 18)


class DirectEngine(WorkflowApi):
    def __init__(self, sidecar: Sidecar, grpc: GrpcCalls, app_id: str | None = None) -> None:
        self._sidecar = sidecar
        self._grpc = grpc
        self._app_id = app_id

    async def send(self, method: str, path: str, body: bytes | None = None) -> Reply:
        if self._app_id:
            path += f"{'&' if '?' in path else '?'}appID={quote(self._app_id, safe='')}"
        return await self._sidecar.call(
            method,
            f"/workflows/dapr{path}",
            body,
            repeatable=method == "GET",
            headers=telemetry.trace_headers(),
        )

    async def terminate(self, instance: str, output: bytes | None) -> None:
        if output is None:
            await super().terminate(instance, None)
        else:
            # Over HTTP, Dapr ignores a terminate's body.
            over_grpc = await self._grpc.engine(self._app_id)
            await over_grpc.terminate(instance, output)

    async def open_work(self, instance: str) -> OpenWork:
        if self._app_id:
            return "unknown"
        over_grpc = await self._grpc.engine()
        work = history.open_work(await over_grpc.history(instance))
        if work == "jammed":
            # Dapr 1.17 records the results all the same.
            version = _version(str((await self._sidecar.metadata()).get("runtimeVersion")))
            return "activities" if version and version < _FIRST_VERSION_THAT_JAMS else work
        return work


def _version(runtime_version: str) -> tuple[int, int] | None:
    found = re.match(r"v?(\d+)\.(\d+)", runtime_version)
    return (int(found[1]), int(found[2])) if found else None


def require_cross_app_calls(runtime_version: str, source: str) -> None:
    version = _version(runtime_version)
    if not version or version < _FIRST_CROSS_APP_VERSION:
        raise ConfigError(
            f"{source}: WorkflowAppId needs Dapr 1.19 or later. This sidecar is {printable(runtime_version)}, "
            "which may ignore it and run the workflows in the wrong app. Use WorkflowBinding instead, "
            "or give this sidecar the workflow app's own app id."
        )
