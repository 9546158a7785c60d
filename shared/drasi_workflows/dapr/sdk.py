"""All that the package takes from the private part of Dapr's SDK: the generated workflow stub and its messages.

The SDK's workflow clients take no deadline, drop an output such as 0, and the async one cannot be closed.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from dapr.ext.workflow import DaprWorkflowClient
from dapr.ext.workflow._durabletask.internal import orchestrator_service_pb2_grpc, protos

messages: Any = protos
WorkflowStub: Any = orchestrator_service_pb2_grpc.TaskHubSidecarServiceStub


class BlockingStub:
    """The stub of an SDK client, with its address, TLS and token, in the shape of an async one.

    Each call blocks its thread, so it belongs on an event loop that has nothing else to do.
    """

    def __init__(self, client: DaprWorkflowClient) -> None:
        self._stub = vars(client)["_DaprWorkflowClient__obj"]._stub
        self._client = client
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        self._client.close()

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        async def call(request: Any, **options: Any) -> Any:
            # A call on the SDK's closed channel crashes the interpreter.
            if self._is_closed:
                raise ValueError("This client is closed. Make a new one.")
            return getattr(self._stub, method)(request, **options)

        return call
