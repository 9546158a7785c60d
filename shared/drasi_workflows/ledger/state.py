"""Dapr's state API, in bulk."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol
from urllib.parse import quote

import msgspec

from drasi_workflows.errors import Unavailable
from drasi_workflows.sidecar import Reply, Sidecar
from drasi_workflows.text import quoted


class Stored(NamedTuple):
    # Text, because Dapr rounds the large integers of a JSON value.
    text: str
    etag: str | None


class Write(NamedTuple):
    key: str
    text: str
    etag: str | None
    """With none, the key must not exist."""


class State(Protocol):
    async def read(self, keys: Sequence[str]) -> dict[str, Stored]:
        """Leaves out the keys that do not exist."""

    async def write(self, writes: Sequence[Write]) -> bool:
        """False if any of them may have failed. Stores do not agree on how to report a conflict."""

    async def delete(self, key: str) -> None: ...


class _Item(msgspec.Struct, gc=False):
    key: str
    data: str | None = None
    etag: str | None = None
    error: str | None = None


class _Save(msgspec.Struct, omit_defaults=True, gc=False):
    key: str
    value: str
    options: msgspec.Raw
    etag: str | None = None


_FIRST_WRITE = msgspec.Raw(b'{"concurrency":"first-write","consistency":"strong"}')
_decode_items = msgspec.json.Decoder(list[_Item]).decode


class DaprState:
    def __init__(self, sidecar: Sidecar, name: str) -> None:
        self._sidecar = sidecar
        self._name = name
        self._path = f"/state/{quote(name, safe='')}"

    async def read(self, keys: Sequence[str]) -> dict[str, Stored]:
        request = msgspec.json.encode({"keys": keys})
        reply = await self._sidecar.call("POST", f"{self._path}/bulk", request, repeatable=True)
        try:
            items = _decode_items(reply.body) if reply.status == 200 else None
        except msgspec.DecodeError:
            items = None
        if items is None or any(item.error for item in items):
            raise self._failure("read from", reply)
        return {item.key: Stored(item.data, item.etag) for item in items if item.data is not None}

    async def write(self, writes: Sequence[Write]) -> bool:
        request = msgspec.json.encode([_Save(key, text, _FIRST_WRITE, etag) for key, text, etag in writes])
        try:
            return (await self._sidecar.call("POST", self._path, request, repeatable=True)).status == 204
        except Unavailable:
            return False

    async def delete(self, key: str) -> None:
        reply = await self._sidecar.call("DELETE", f"{self._path}/{key}", repeatable=True)
        if reply.status != 204:
            raise self._failure("delete from", reply)

    def _failure(self, doing: str, reply: Reply) -> Unavailable:
        return Unavailable(
            f"Dapr could not {doing} the state store {quoted(self._name)} ({reply.error_code}). "
            "Check that StateStoreName names one of its components, and that the store is up."
        )
