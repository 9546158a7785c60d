"""Dapr's HTTP workflow API and the meaning of its answers, whichever way the calls travel."""

from abc import ABC, abstractmethod
from urllib.parse import quote

import msgspec

from drasi_workflows.dapr.api import STALLED_REASON, InstanceExists, InstanceMissing, Status
from drasi_workflows.dapr.sidecar import Reply
from drasi_workflows.errors import Unavailable, Unclear, Unusable

_MISSING = (b"ERR_INSTANCE_ID_NOT_FOUND", b"no such instance exists")
_REFUSED = (
    b"ERR_BODY_READ",
    b"ERR_INSTANCE_ID_INVALID",
    b"ERR_INSTANCE_ID_TOO_LONG",
    b"larger than max",
)
_NO_WORKER = (b"did not find address for actor", b"failed to lookup actor")
_NOT_YET = (b"already awaiting an activity result", b"cannot recreate workflow")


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
            if _says(reply, _MISSING):
                return None
            raise explain(reply, "read a workflow's status", repeatable=True)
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
        # With no data a binding would post `null`, which Dapr refuses.
        await self._post("terminate a workflow", f"/{_escape(instance)}/terminate", b"{}")

    async def _post(self, doing: str, path: str, body: bytes) -> None:
        reply = await self.send("POST", path, body)
        if reply.status != 202:
            raise explain(reply, doing)


def explain(reply: Reply, doing: str, *, repeatable: bool = False) -> Exception:
    """Dapr answers most failures with HTTP 500, so their text decides."""
    if not repeatable:
        if _says(reply, _MISSING):
            return InstanceMissing()
        if b"already exists" in reply.body:
            return InstanceExists()
        if b"is stalled" in reply.body:
            return Unusable(STALLED_REASON)
        if reply.status == 413 or _says(reply, _REFUSED):
            return Unusable(
                f"refused by Dapr: it would not {doing} ({reply.error_code}). Is the payload too large?"
            )
    failed = f"Dapr could not {doing} ({reply.error_code})."
    if _says(reply, _NO_WORKER):
        return Unavailable(f"{failed} The workflow app is not connected: start it.")
    if b"actorStateStore" in reply.body:
        return Unavailable(
            f"{failed} This sidecar has no actor state store: add one, or set WorkflowBinding."
        )
    if reply.status < 500:
        return Unavailable(f"{failed} Check the route's address and its token.")
    return Unavailable(failed) if repeatable or _says(reply, _NOT_YET) else Unclear(failed)


def _says(reply: Reply, phrases: tuple[bytes, ...]) -> bool:
    return any(phrase in reply.body for phrase in phrases)


def _escape(name: str) -> str:
    return quote(name, safe="")
