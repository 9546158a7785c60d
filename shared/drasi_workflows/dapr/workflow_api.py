"""Dapr's HTTP workflow API, whichever way the calls travel."""

from abc import ABC, abstractmethod
from urllib.parse import quote

import msgspec

from drasi_workflows.dapr.api import OpenWork, Status
from drasi_workflows.dapr.failures import Failure
from drasi_workflows.dapr.sidecar import Reply
from drasi_workflows.errors import Unavailable


class _Instance(msgspec.Struct, rename="camel", gc=False):
    runtime_status: str
    created_at: str = ""
    last_updated_at: str = ""
    properties: dict[str, str] | None = None


_decode_instance = msgspec.json.Decoder(_Instance).decode


class WorkflowApi(ABC):
    @abstractmethod
    async def send(self, method: str, path: str, body: bytes | None = None) -> Reply:
        """`path` follows /v1.0/workflows/dapr."""

    async def status(self, instance: str) -> Status | None:
        reply = await self.send("GET", f"/{_escape(instance)}")
        if reply.status != 200:
            if failure_of(reply).is_missing_instance:
                return None
            raise failure_of(reply).error("read a workflow's status", repeatable=True)
        try:
            found = _decode_instance(reply.body)
        except msgspec.DecodeError:
            raise Unavailable(
                "The answer to a status read was not Dapr's. Check the route's address."
            ) from None
        properties = found.properties or {}
        return Status(
            state="STALLED" if found.runtime_status == "UNKNOWN" else found.runtime_status,
            created_at=found.created_at,
            custom_status=properties.get("dapr.workflow.custom_status"),
            failure_type=properties.get("dapr.workflow.failure.error_type"),
            failure_message=properties.get("dapr.workflow.failure.error_message"),
            updated_at=found.last_updated_at,
        )

    async def start(self, workflow: str, instance: str, payload: bytes) -> None:
        await self._post(
            "start a workflow", f"/{_escape(workflow)}/start?instanceID={_escape(instance)}", payload
        )

    async def raise_event(self, instance: str, event: str, payload: bytes) -> None:
        await self._post("raise an event", f"/{_escape(instance)}/raiseEvent/{_escape(event)}", payload)

    async def terminate(self, instance: str, output: bytes | None) -> None:
        await self._ask("terminate", instance)

    async def pause(self, instance: str) -> None:
        await self._ask("pause", instance)

    async def resume(self, instance: str) -> None:
        await self._ask("resume", instance)

    async def open_work(self, instance: str) -> OpenWork:
        return "unknown"

    async def _ask(self, verb: str, instance: str) -> None:
        # With no data a binding would post `null`, which Dapr refuses.
        await self._post(f"{verb} a workflow", f"/{_escape(instance)}/{verb}", b"{}")

    async def _post(self, doing: str, path: str, body: bytes) -> None:
        reply = await self.send("POST", path, body)
        if reply.status != 202:
            raise failure_of(reply).error(doing)


def failure_of(reply: Reply) -> Failure:
    return Failure(reply.error_code, reply.body, reply.status)


def _escape(name: str) -> str:
    return quote(name, safe="")
