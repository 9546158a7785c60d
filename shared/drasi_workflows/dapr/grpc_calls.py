"""The two calls that Dapr's HTTP API cannot make faithfully. The SDK is slow to import, so it loads on first use."""

import asyncio
import importlib
import json
import logging
from collections.abc import Awaitable
from typing import Any

from drasi_workflows.config.settings import DaprSettings
from drasi_workflows.dapr.sidecar import CALL_SECONDS, Reply
from drasi_workflows.dapr.workflow_api import explain
from drasi_workflows.errors import Unavailable, Unclear


class _Verbatim:
    """The SDK drops an output that is false in Python, such as 0 or {}. It keeps any model."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def model_dump(self, **_: Any) -> Any:
        return self._value

    @classmethod
    def model_validate(cls, value: Any) -> "_Verbatim":
        return cls(value)


class GrpcCalls:
    def __init__(self, settings: DaprSettings) -> None:
        self._settings = settings
        self._loading = asyncio.Lock()
        self._workflows: Any = None
        self._channel: Any = None

    async def terminate(self, instance: str, output: bytes, app_id: str | None) -> None:
        await self._connect()
        verbatim = _Verbatim(json.loads(output))
        call = self._workflows.terminate_workflow(instance, output=verbatim, app_id=app_id)
        if isinstance(reply := await self._finish(call), Reply):
            raise explain(reply, "terminate a workflow")

    async def invoke_binding(self, name: str, operation: str, data: bytes, metadata: dict[str, str]) -> Reply:
        await self._connect()
        from dapr.proto import api_service_v1, api_v1

        request = api_v1.InvokeBindingRequest(name=name, operation=operation, data=data, metadata=metadata)
        headers = {"dapr-api-token": self._settings.token, "traceparent": metadata.get("traceparent")}
        stub = api_service_v1.DaprStub(self._channel)
        reply = await self._finish(stub.InvokeBinding(request, metadata=[h for h in headers.items() if h[1]]))
        if isinstance(reply, Reply):
            return reply
        return Reply(200, reply.data, {"metadata.statusCode": reply.metadata.get("statusCode", "")})

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()
        self._workflows = self._channel = None

    async def _finish(self, call: Awaitable[Any]) -> Any:
        """The call's result, or its failure in the form that the HTTP API would give."""
        import grpc

        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await call
        except TimeoutError:
            raise Unclear(f"Dapr's gRPC API gave no answer in {CALL_SECONDS} s.") from None
        except grpc.aio.AioRpcError as error:
            details = error.details() or ""
            if error.code() == grpc.StatusCode.UNAUTHENTICATED or "failed to connect" in details:
                # A channel that has failed waits ever longer before it dials again.
                self._workflows = None
                raise Unavailable(
                    f"Dapr's gRPC API at {self._settings.grpc_address} took no call. "
                    "Check DAPR_GRPC_PORT or DAPR_GRPC_ENDPOINT, and DAPR_API_TOKEN."
                ) from None
            return Reply(500, json.dumps({"errorCode": error.code().name, "message": details}).encode(), {})

    async def _connect(self) -> None:
        async with self._loading:
            if self._workflows is None:
                await asyncio.to_thread(importlib.import_module, "dapr.ext.workflow.aio")
                self._open()

    def _open(self) -> None:
        import grpc
        from dapr.conf import settings
        from dapr.conf.helpers import GrpcEndpoint
        from dapr.ext.workflow.aio import DaprWorkflowClient
        from dapr.ext.workflow.logger import LoggerOptions

        # The SDK takes its address and token from process-wide settings only. At INFO it logs instance ids.
        sdk: Any = settings
        kept = sdk.DAPR_GRPC_ENDPOINT, sdk.DAPR_API_TOKEN
        sdk.DAPR_GRPC_ENDPOINT, sdk.DAPR_API_TOKEN = self._settings.grpc_address, self._settings.token
        try:
            self._workflows = DaprWorkflowClient(logger_options=LoggerOptions(log_level=logging.WARNING))  # type: ignore[arg-type]
        finally:
            sdk.DAPR_GRPC_ENDPOINT, sdk.DAPR_API_TOKEN = kept
        address = GrpcEndpoint(self._settings.grpc_address)
        if address.tls:
            self._channel = grpc.aio.secure_channel(address.endpoint, grpc.ssl_channel_credentials())
        else:
            self._channel = grpc.aio.insecure_channel(address.endpoint)
