"""What the kit does outside workflow code: its own activities, and the connections that they share."""

import base64
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dapr.clients import DaprClient
from dapr.ext.workflow import WorkflowActivityContext, WorkflowRuntime

from drasi_workflows.authoring.client import delivery
from drasi_workflows.authoring.client.client import Client
from drasi_workflows.authoring.client.description import outcome_of
from drasi_workflows.authoring.hosting.listeners import Listeners
from drasi_workflows.authoring.replay import tasks

# Dapr reads JSON into floats, which would round such a number. Text passes through unchanged.
_LONG_INTEGER = re.compile(rb"[\[ ]-?\d{16,}[,\]}]")


class NonRetryableError(Exception):
    """Dapr knows an error that is not worth a retry by this name."""


class Services:
    """Connects on first use, so that a module of workflows can be imported without a sidecar."""

    def __init__(self, client: Client | None, dapr: DaprClient | None, state_store: str) -> None:
        self.is_subscribed = False
        self._client = client
        self._dapr = dapr
        self._state_store = state_store
        self._opened: list[Client | DaprClient] = []
        self._lock = threading.Lock()

    @property
    def client(self) -> Client:
        with self._lock:
            if not self._client:
                self._client = Client()
                self._opened.append(self._client)
            return self._client

    @property
    def dapr(self) -> DaprClient:
        with self._lock:
            if not self._dapr:
                self._dapr = DaprClient()
                self._opened.append(self._dapr)
            return self._dapr

    @property
    def listeners(self) -> Listeners:
        return Listeners(self.dapr, self._state_store)

    @contextmanager
    def using(self, client: Client, dapr: DaprClient) -> Iterator[None]:
        """For a sandbox, which also reads the topics."""
        before = self._client, self._dapr, self.is_subscribed
        self._client, self._dapr, self.is_subscribed = client, dapr, True
        try:
            yield
        finally:
            self._client, self._dapr, self.is_subscribed = before

    def close(self) -> None:
        """Those that were passed in stay open."""
        with self._lock:
            self._client = None if self._client in self._opened else self._client
            self._dapr = None if self._dapr in self._opened else self._dapr
            while self._opened:
                self._opened.pop().close()

    def register(self, runtime: WorkflowRuntime) -> None:
        def raise_envelope(_: WorkflowActivityContext, input: dict[str, Any]) -> None:
            connection = self.client.connection
            connection.run(delivery.post(connection.within(10), input["to"], input["envelope"]))

        def publish(_: WorkflowActivityContext, input: dict[str, Any]) -> None:
            data, metadata = base64.b64decode(input["data"]), {"cloudevent.id": input["id"]}
            if input["raw"]:
                metadata = {"rawPayload": "true"}
            kind = "application/octet-stream"
            if input["json"]:
                kind = "text/plain" if _LONG_INTEGER.search(data) else "application/json"
            self.dapr.publish_event(input["pubsub"], input["topic"], data, metadata, data_content_type=kind)

        def listen(context: WorkflowActivityContext, input: dict[str, Any]) -> None:
            self._listen(input["address"], context.workflow_id, input["origin"], input["max"])

        def leave(context: WorkflowActivityContext, input: dict[str, Any]) -> None:
            for address in input["addresses"]:
                self.listeners.remove(address, {context.workflow_id: input["origin"]})

        def outcome(_: WorkflowActivityContext, instance_id: str) -> str:
            return self.client.describe(instance_id).outcome

        def running(_: WorkflowActivityContext, instance_ids: list[str]) -> list[str]:
            return [id for id in instance_ids if self.client.describe(id).is_running]

        def send(_: WorkflowActivityContext, input: dict[str, Any]) -> str | None:
            """Gives the outcome of an instance that will never see the envelope."""
            connection = self.client.connection
            sent = connection.run(delivery.deliver(connection.within(10), input["to"], [input["envelope"]]))
            return outcome_of(sent.status) if sent.unread else None

        runtime.register_activity(running, name=tasks.RUNNING)
        runtime.register_activity(send, name=tasks.SEND)
        runtime.register_activity(outcome, name=tasks.OUTCOME)
        runtime.register_activity(raise_envelope, name=tasks.RAISE)
        runtime.register_activity(publish, name=tasks.PUBLISH)
        runtime.register_activity(listen, name=tasks.LISTEN)
        runtime.register_activity(leave, name=tasks.LEAVE)

    def _listen(self, address: str, instance_id: str, origin: int, most: int) -> None:
        if not self.is_subscribed:
            raise NonRetryableError("No topic is being read. Call workflows.start(), not runtime.start().")
        listeners = self.listeners
        if listeners.add(address, instance_id, origin, most):
            return
        members = listeners.read(address).items()
        listeners.remove(address, {id: at for id, at in members if not self.client.describe(id).is_running})
        if not listeners.add(address, instance_id, origin, most):
            raise NonRetryableError(
                f"The topic already has {most} listeners with this visibility. "
                "Listen to one transaction each, or raise the topic's max_listeners."
            )
