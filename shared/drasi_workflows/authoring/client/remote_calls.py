"""The caller's side of an RPC, which also covers a machine that has finished."""

import json
from datetime import UTC, datetime
from typing import Any, NoReturn

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.channel import Channel, name_of
from drasi_workflows.authoring.client import delivery
from drasi_workflows.authoring.client.connection import PatientEngine
from drasi_workflows.authoring.client.description import Description
from drasi_workflows.authoring.errors import Closed, Rejected, summary
from drasi_workflows.authoring.machines.machine import Definition, owner_of
from drasi_workflows.authoring.machines.persistence import Persistence
from drasi_workflows.authoring.replay import replies
from drasi_workflows.envelope import Envelope


async def call(engine: PatientEngine, instance_id: str, request: Envelope, *, rpc: object) -> Any:
    found, reply = await delivery.ask(engine, instance_id, request)
    if reply is None and request["id"] in found.published.get("unanswered", ()):
        raise Closed(instance_id, found.outcome, "It ended before the RPC did, which may have run in part.")
    if reply is None and not found.inbox.not_received([request["id"]]):
        reply = json.loads(replies.LOST)
    if reply is None:
        return _call_finished(found, request, rpc)
    if "error" in reply:
        raise Rejected(reply["error"])
    return reply["result"]


def _closed(found: Description) -> Closed:
    detail = "A finished machine answers only RPCs that change nothing, given as in Signup.verify."
    return Closed(found.instance_id, found.outcome, detail)


class _FinishedFlow:
    """The part of `Flow` that changes nothing."""

    def __init__(self, found: Description) -> None:
        readable = {"instance_id": found.instance_id, "status": found.status, "now": datetime.now(UTC)}
        vars(self).update(readable, run_id=found.run_id, execution_id=None, is_replaying=False, _found=found)

    def unread(self, name: Channel | str) -> int:
        return int(vars(self)["_found"].unread.get(name_of(name), 0))

    def __getattr__(self, name: str) -> NoReturn:
        raise _closed(vars(self)["_found"])

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise _closed(vars(self)["_found"])


def _call_finished(found: Description, request: Envelope, rpc: object) -> Any:
    saved, machine = found.published.get("data"), owner_of(rpc)
    if saved and request["name"] == replies.READ_DATA:
        return json.loads(saved)
    if not (saved and machine):
        raise _closed(found)
    fields = Persistence(machine, saved)
    try:
        result = Definition(machine).run_rpc(
            request["name"], (fields.data, _FinishedFlow(found)), request["data"]
        )
        if fields.commit():
            raise _closed(found)
        return payloads.stored(result, "The result of the RPC")
    except Closed:
        raise
    except Exception as error:
        raise Rejected(summary(error)) from error
