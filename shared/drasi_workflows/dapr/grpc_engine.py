"""The route through the sidecar's gRPC API. The kit makes all its calls here, and the reaction some."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import grpc

from drasi_workflows.dapr.api import AccessDenied, StatusWithOutput
from drasi_workflows.dapr.failures import Failure
from drasi_workflows.dapr.sdk import messages
from drasi_workflows.errors import Unavailable, Unclear, Unusable

_DENIALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
_IDS_PER_PAGE = 1024


class GrpcEngine:
    """A `ClientEngine`. Each call ends after `seconds`, and Dapr then stops working on it."""

    def __init__(
        self,
        stub: Any,
        *,
        seconds: float,
        app_id: str | None = None,
        headers: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._stub = stub
        self._options = {"timeout": seconds, "metadata": headers}
        self._router = messages.TaskRouter(targetAppID=app_id) if app_id else None

    async def status(self, instance: str) -> StatusWithOutput | None:
        request = messages.GetInstanceRequest(
            instanceId=instance, getInputsAndOutputs=True, router=self._router
        )
        try:
            reply = await self._stub.GetInstance(request, **self._options)
        except grpc.RpcError as error:
            if failure_of(error).is_missing_instance:
                return None
            raise _explain(error, "read a workflow's status", repeatable=True) from None
        return _status(reply.workflowState) if reply.exists else None

    async def start(self, workflow: str, instance: str, payload: bytes) -> None:
        request = messages.CreateInstanceRequest(
            name=workflow, instanceId=instance, input=_text(payload), router=self._router
        )
        await self._change("start a workflow", self._stub.StartInstance, request)

    async def raise_event(self, instance: str, event: str, payload: bytes) -> None:
        request = messages.RaiseEventRequest(
            instanceId=instance, name=event, input=_text(payload), router=self._router
        )
        await self._change("raise an event", self._stub.RaiseEvent, request)

    async def terminate(self, instance: str, output: bytes | None) -> None:
        request = messages.TerminateRequest(
            instanceId=instance, output=_text(output), recursive=True, router=self._router
        )
        await self._change("terminate a workflow", self._stub.TerminateInstance, request)

    async def history(self, instance: str) -> Sequence[Any]:
        """Only of the sidecar's own app. A missing instance has none."""
        request = messages.GetInstanceHistoryRequest(instanceId=instance)
        try:
            return list((await self._stub.GetInstanceHistory(request, **self._options)).events)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                return []
            raise _explain(error, "read a workflow's history", repeatable=True) from None

    async def instance_ids(self, token: str | None) -> tuple[Sequence[str], str | None]:
        """One page of the sidecar's own app's, and the token of the next page if there is one."""
        request = messages.ListInstanceIDsRequest(pageSize=_IDS_PER_PAGE, continuationToken=token)
        try:
            reply = await self._stub.ListInstanceIDs(request, **self._options)
        except grpc.RpcError as error:
            if "does not support listing keys" in (error.details() or ""):
                raise Unusable(
                    "Dapr cannot list workflows, since its actor state store cannot list keys."
                ) from None
            raise _explain(error, "list workflows", repeatable=True) from None
        return reply.instanceIds, reply.continuationToken or None

    async def workflow_name(self, instance: str) -> str | None:
        request = messages.GetInstanceRequest(instanceId=instance, router=self._router)
        try:
            return (await self._stub.GetInstance(request, **self._options)).workflowState.name or None
        except grpc.RpcError as error:
            if failure_of(error).is_missing_instance:
                return None
            raise _explain(error, "read a workflow's name", repeatable=True) from None

    async def await_end(self, instance: str) -> None:
        request = messages.GetInstanceRequest(instanceId=instance, router=self._router)
        with suppress(grpc.RpcError):
            await self._stub.WaitForInstanceCompletion(request, **self._options)

    async def _change(self, doing: str, method: Any, request: Any) -> None:
        try:
            await method(request, **self._options)
        except grpc.RpcError as error:
            raise _explain(error, doing, repeatable=False) from None


def failure_of(error: grpc.RpcError) -> Failure:
    return Failure(f"gRPC {error.code().name}", (error.details() or "").encode())


def connection_error(error: grpc.RpcError, *, repeatable: bool) -> Unavailable | None:
    """The error for a call that never got to Dapr's answer. None if Dapr did answer."""
    if error.code() in _DENIALS:
        return AccessDenied(f"Dapr refused the call (gRPC {error.code().name}). Check DAPR_API_TOKEN.")
    if "failed to connect" in (error.details() or ""):
        return Unavailable(
            "Dapr's gRPC API took no call. Check that the sidecar is running, "
            "and that DAPR_GRPC_PORT or DAPR_GRPC_ENDPOINT names it."
        )
    if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        silence = "Dapr's gRPC API gave no answer in time."
        return Unavailable(silence) if repeatable else Unclear(f"{silence} Is the workflow app running?")
    return None


def _explain(error: grpc.RpcError, doing: str, *, repeatable: bool) -> Exception:
    unanswered = connection_error(error, repeatable=repeatable)
    return unanswered or failure_of(error).error(doing, repeatable=repeatable)


def _text(payload: bytes | None) -> dict[str, str] | None:
    return {"value": payload.decode()} if payload else None


def _status(state: Any) -> StatusWithOutput:
    name = messages.OrchestrationStatus.Name(state.workflowStatus)
    return StatusWithOutput(
        state=name.removeprefix("ORCHESTRATION_STATUS_"),
        created_at=state.createdTimestamp.ToJsonString(),
        custom_status=state.customStatus.value or None,
        failure_type=state.failureDetails.errorType or None,
        failure_message=state.failureDetails.errorMessage or None,
        updated_at=state.lastUpdatedTimestamp.ToJsonString(),
        output=state.output.value or None,
    )
