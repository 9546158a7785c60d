"""The route through an HTTP output binding that points at the owner's workflow API."""

import re
from urllib.parse import quote

import msgspec

from drasi_workflows import telemetry
from drasi_workflows.dapr.grpc_calls import GrpcCalls
from drasi_workflows.dapr.sidecar import Reply, Sidecar
from drasi_workflows.dapr.workflow_api import WorkflowApi, failure_of
from drasi_workflows.errors import Unavailable, Unusable
from drasi_workflows.text import quoted

# The sidecar's HTTP API reads a binding's data into floats, which turns 9007199254740993 into ...992 and
# 2.0 into 2. Its gRPC API passes bytes through, so a payload that may hold such a number goes that way.
_may_hold_fragile_number = re.compile(rb"(?:^|[:,\[])-?(?:\d{16}|\d+\.0(?!\d)|[\d.]+e)").search
_NEVER_SENT = (b"connection refused", b"no such host", b"couldn't find output binding")


class BindingEngine(WorkflowApi):
    def __init__(self, sidecar: Sidecar, grpc: GrpcCalls, name: str) -> None:
        self._sidecar = sidecar
        self._grpc = grpc
        self._name = name

    async def send(self, method: str, path: str, body: bytes | None = None) -> Reply:
        operation, headers = method.lower(), telemetry.trace_headers()
        metadata = {"path": path, "errorIfNot2XX": "false", **headers}
        if body and _may_hold_fragile_number(body):
            reply = await self._grpc.invoke_binding(self._name, operation, body, metadata)
        else:
            request = {"operation": operation, "metadata": metadata, "data": body and msgspec.Raw(body)}
            reply = await self._sidecar.call(
                "POST",
                f"/bindings/{quote(self._name, safe='')}",
                msgspec.json.encode(request),
                repeatable=method == "GET",
                headers=headers,
            )
        if status := reply.headers.get("metadata.statusCode"):
            return Reply(int(status), reply.body, {})
        if reply.status < 300 or any(phrase in reply.body for phrase in _NEVER_SENT):
            raise Unavailable(
                f"The binding {quoted(self._name)} reached no workflow API. It must be a bindings.http "
                "component whose url is the owner's running sidecar, ending in /v1.0/workflows/dapr."
            )
        if body and reply.status == 400 and b"ERR_MALFORMED_REQUEST" in reply.body:
            raise Unusable(
                f"refused by Dapr: the binding took no such call ({reply.error_code}). Is it too large?"
            )
        raise failure_of(reply).error(f"call the binding {quoted(self._name)}", repeatable=method == "GET")
