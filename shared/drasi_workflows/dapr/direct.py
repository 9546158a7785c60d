"""The route through the sidecar's own workflow API: its own app, or with `WorkflowAppId` another."""

import re
from urllib.parse import quote

from drasi_workflows import telemetry
from drasi_workflows.dapr.grpc_calls import GrpcCalls
from drasi_workflows.dapr.sidecar import Reply, Sidecar
from drasi_workflows.dapr.workflow_api import WorkflowApi
from drasi_workflows.errors import ConfigError
from drasi_workflows.text import printable

_FIRST_CROSS_APP_VERSION = (1, 19)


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


def require_cross_app_calls(runtime_version: str, source: str) -> None:
    version = re.match(r"v?(\d+)\.(\d+)", runtime_version)
    if not version or (int(version[1]), int(version[2])) < _FIRST_CROSS_APP_VERSION:
        raise ConfigError(
            f"{source}: WorkflowAppId needs Dapr 1.19 or later. This sidecar is {printable(runtime_version)}, "
            "which may ignore it and run the workflows in the wrong app. Use WorkflowBinding instead, "
            "or give this sidecar the workflow app's own app id."
        )
