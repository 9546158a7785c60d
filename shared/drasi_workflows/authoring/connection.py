"""Dapr's workflow client, with a deadline on every call and errors of our own."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import grpc
from dapr.ext.workflow import DaprWorkflowClient

from drasi_workflows.authoring.description import Description, describe
from drasi_workflows.authoring.inbox import Envelope
from drasi_workflows.authoring.tasks import checked_id
from drasi_workflows.envelope import INBOX_EVENT
from drasi_workflows.errors import Unavailable, Unclear

T = TypeVar("T")
_LONG_POLL_SECONDS = 5.0
_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._at = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._at - time.monotonic(), 0)

    def ticks(self, first_pause: float = 0.002) -> Iterator[None]:
        """Once at once, then after growing pauses until the time is up."""
        pause = first_pause
        yield
        while self.left:
            time.sleep(min(pause, self.left))
            pause = min(pause * 1.3, 0.25)
            yield


class Connection:
    def __init__(self, dapr: DaprWorkflowClient) -> None:
        self.dapr = dapr

    def describe(self, instance_id: str, deadline: Deadline) -> Description:
        checked_id(instance_id)
        return describe(instance_id, _repeated(lambda: self.dapr.get_workflow_state(instance_id), deadline))

    def raise_event(self, instance_id: str, envelopes: list[Envelope], deadline: Deadline) -> None:
        """Their ids make a repeat harmless. Like a finished instance, a missing one drops them."""
        checked_id(instance_id)
        _repeated(lambda: self.dapr.raise_workflow_event(instance_id, INBOX_EVENT, data=envelopes), deadline)

    def terminate(self, instance_id: str, deadline: Deadline) -> None:
        checked_id(instance_id)
        _repeated(lambda: self.dapr.terminate_workflow(instance_id), deadline)

    def start(self, name: str, instance_id: str, input: Any, deadline: Deadline) -> bool:
        """False if the id is running. It is never repeated, since Dapr runs a finished id again."""
        try:
            _within(
                deadline.left,
                lambda: self.dapr.schedule_new_workflow(name, input=input, instance_id=instance_id),
            )
        except (grpc.RpcError, TimeoutError) as error:
            if "already exists" in _details(error):
                return False
            raise Unclear(
                f"The start of {instance_id!r} got no definite answer ({_details(error)}). Check that the "
                "workflow app is running, then start it again with the same request_id."
            ) from None
        return True

    def await_end(self, instance_id: str, deadline: Deadline) -> None:
        """May return early. The caller reads the state to see."""
        with suppress(grpc.RpcError, TimeoutError):
            seconds: Any = min(max(deadline.left, 0.001), _LONG_POLL_SECONDS)
            self.dapr.wait_for_workflow_completion(
                instance_id, fetch_payloads=False, timeout_in_seconds=seconds
            )


def _details(error: Exception) -> str:
    return (error.details() or "") if isinstance(error, grpc.RpcError) else "timed out"


def _repeated(call: Callable[[], T], deadline: Deadline) -> T | None:
    details = ""
    for _ in deadline.ticks(0.05):
        try:
            # A slow raise is awaited, not overtaken: it could land after its ids were forgotten.
            return _within(max(deadline.left, 1), call)
        except (grpc.RpcError, TimeoutError) as error:
            details = _details(error)
            if "no such instance exists" in details:
                return None
            if isinstance(error, grpc.RpcError) and error.code() in _REFUSALS:
                raise Unavailable(f"Dapr refused the call ({details}). Check DAPR_API_TOKEN.") from None
    raise Unclear(
        f"Dapr did not serve the call within {deadline.seconds:g} s ({details}). Check that the workflow app "
        "and its sidecar are running, and that DAPR_GRPC_ENDPOINT or DAPR_GRPC_PORT names that sidecar."
    )


def _within(seconds: float, call: Callable[[], T]) -> T:
    """The SDK's calls take no deadline. One that hangs is left to its thread until the client closes."""
    future: Future[T] = Future()

    def attempt() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future.result(seconds)
