"""The engine behind Dapr's gRPC API, so that the real client and the real reaction can call it."""

from collections.abc import Coroutine
from typing import Any, TypeVar

import grpc

from drasi_workflows.authoring.client.connection import Connection
from drasi_workflows.dapr.sdk import messages
from drasi_workflows.testing.engine import Engine, Event
from drasi_workflows.testing.timeline import Timeline
from drasi_workflows.testing.worker import client_of

T = TypeVar("T")


class _Refusal(grpc.RpcError):
    """In Dapr's own words, by which callers tell the causes apart."""

    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.UNKNOWN

    def details(self) -> str:
        return str(self)


class WorkflowApi:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def StartInstance(self, request: Any, **_: object) -> Any:
        if self._engine.is_live(request.instanceId):
            raise _Refusal("an active workflow with this id already exists")
        self._engine.start(request.instanceId, request)
        return messages.CreateInstanceResponse(instanceId=request.instanceId)

    def RaiseEvent(self, request: Any, **_: object) -> None:
        self._deliver(request, eventRaised={"name": request.name, "input": request.input})

    def TerminateInstance(self, request: Any, **_: object) -> None:
        self._deliver(request, executionTerminated={"input": request.output})

    def SuspendInstance(self, request: Any, **_: object) -> None:
        self._deliver(request, executionSuspended={})

    def ResumeInstance(self, request: Any, **_: object) -> None:
        run = self._engine.instances.get(request.instanceId)
        # The SDK fails a workflow that is resumed without having been paused.
        if (
            not run
            or run.state == "SUSPENDED"
            or any(each.HasField("executionSuspended") for each in run.inbox)
        ):
            self._deliver(request, executionResumed={})

    def GetInstanceHistory(self, request: Any, **_: object) -> Any:
        run = self._engine.instances.get(request.instanceId)
        return messages.GetInstanceHistoryResponse(events=run.history if run else ())

    def ListInstanceIDs(self, request: Any, **_: object) -> Any:
        ids, first = list(self._engine.instances), int(request.continuationToken or 0)
        end = first + request.pageSize
        token = str(end) if end < len(ids) else None
        return messages.ListInstanceIDsResponse(instanceIds=ids[first:end], continuationToken=token)

    def GetInstance(self, request: Any, **_: object) -> Any:
        if not (run := self._engine.instances.get(request.instanceId)):
            return messages.GetInstanceResponse(exists=False)
        state = messages.WorkflowState(
            instanceId=run.id,
            name=run.start.name,
            workflowStatus=f"ORCHESTRATION_STATUS_{run.state}",
            createdTimestamp=run.created_at,
            lastUpdatedTimestamp=run.updated_at,
            input=run.start.input,
            output=run.end.result,
            customStatus={"value": run.custom_status},
            failureDetails=run.end.failureDetails,
        )
        return messages.GetInstanceResponse(exists=True, workflowState=state)

    def _deliver(self, request: Any, **event: Any) -> None:
        if not (run := self._engine.instances.get(request.instanceId)):
            raise _Refusal("no such instance exists")
        if run.state == "STALLED":
            raise _Refusal("the actor is stalled")
        self._engine.deliver(run.id, Event(**event))


class VirtualConnection(Connection):
    """Its deadlines and pauses are on the sandbox's clock."""

    def __init__(self, engine: Engine, timeline: Timeline) -> None:
        super().__init__(client_of(WorkflowApi(engine)))
        self._engine = engine
        self._timeline = timeline

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._timeline.run(work)

    def clock(self) -> float:
        return self._timeline.seconds()

    async def await_end(self, instance: str, seconds: float) -> None:
        await self._timeline.until(lambda: not self._engine.is_live(instance), seconds)
