"""The reaction's one gRPC channel, for the calls that Dapr's HTTP API cannot make, or not faithfully.

The SDK is slow to import, so it loads on first use.
"""

import asyncio
import importlib
import json
from typing import TYPE_CHECKING, Any

from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.sidecar import CALL_SECONDS, Reply

if TYPE_CHECKING:
    from drasi_workflows.dapr.grpc_engine import GrpcEngine

# By default a channel that has failed waits ever longer, up to two minutes, before it dials again.
_DIAL_AGAIN_SOON = (("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 500))
# A history is as large as the sidecar's own limit allows.
_OPTIONS = (*_DIAL_AGAIN_SOON, ("grpc.max_receive_message_length", -1))


class GrpcCalls:
    def __init__(self, settings: DaprSettings) -> None:
        self._address = settings.grpc_address
        self._headers = [("dapr-api-token", settings.token)] if settings.token else []
        self._opening = asyncio.Lock()
        self._channel: Any = None
        self._workflows: Any = None

    async def engine(self, app_id: str | None = None) -> "GrpcEngine":
        await self._open()
        from drasi_workflows.dapr.grpc_engine import GrpcEngine

        return GrpcEngine(self._workflows, seconds=CALL_SECONDS, app_id=app_id, headers=self._headers)

    async def invoke_binding(self, name: str, operation: str, data: bytes, metadata: dict[str, str]) -> Reply:
        """The binding's answer, or its failure, in the form that the HTTP API would give."""
        await self._open()
        import grpc
        from dapr.proto import api_service_v1, api_v1

        from drasi_workflows.dapr.grpc_engine import connection_error

        request = api_v1.InvokeBindingRequest(name=name, operation=operation, data=data, metadata=metadata)
        trace = [("traceparent", metadata["traceparent"])] if "traceparent" in metadata else []
        stub = api_service_v1.DaprStub(self._channel)
        try:
            reply = await stub.InvokeBinding(request, metadata=self._headers + trace, timeout=CALL_SECONDS)
        except grpc.RpcError as error:
            if unanswered := connection_error(error, repeatable=False):
                raise unanswered from None
            body = {"errorCode": error.code().name, "message": error.details()}
            return Reply(500, json.dumps(body).encode(), {})
        return Reply(200, reply.data, {"metadata.statusCode": reply.metadata.get("statusCode", "")})

    async def close(self) -> None:
        async with self._opening:
            channel, self._channel = self._channel, None
            if channel:
                await channel.close()

    async def _open(self) -> None:
        async with self._opening:
            if self._channel:
                return
            await asyncio.to_thread(importlib.import_module, "drasi_workflows.dapr.grpc_engine")
            import grpc
            from dapr.conf.helpers import GrpcEndpoint

            from drasi_workflows.dapr.sdk import WorkflowStub

            address = GrpcEndpoint(self._address)
            if address.tls:
                credentials = grpc.ssl_channel_credentials()
                self._channel = grpc.aio.secure_channel(address.endpoint, credentials, _OPTIONS)
            else:
                self._channel = grpc.aio.insecure_channel(address.endpoint, _OPTIONS)
            self._workflows = WorkflowStub(self._channel)
