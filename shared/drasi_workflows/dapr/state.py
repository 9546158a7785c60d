"""Dapr's state API, in bulk."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple, Protocol
from urllib.parse import quote

import msgspec

from drasi_workflows.dapr.sidecar import Reply, Sidecar
from drasi_workflows.errors import Unavailable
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
# A bulk save commits each key by itself, and SQLite's writers then sleep on each other's lock. These stores'
# transactions check every ETag, which Redis's do not. One conflict undoes them all, so a bulk save follows it.
_SHARES_A_COMMIT = ("state.sqlite", "state.postgresql", "state.postgres")
_decode_items = msgspec.json.Decoder(list[_Item]).decode


class DaprState:
    def __init__(self, sidecar: Sidecar, name: str) -> None:
        self._sidecar = sidecar
        self._name = name
        self.type: str | None = None
        """The component's, once the sidecar has told."""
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
        # In one order, so that two replicas' transactions cannot deadlock.
        saves = [
            _Save(key, text, _FIRST_WRITE, etag) for key, text, etag in sorted(writes, key=itemgetter(0))
        ]
        try:
            if len(saves) > 1 and self.type in _SHARES_A_COMMIT:
                operations = [{"operation": "upsert", "request": save} for save in saves]
                if await self._post(f"{self._path}/transaction", {"operations": operations}):
                    return True
            return await self._post(self._path, saves)
        except Unavailable:
            return False

    async def _post(self, path: str, request: object) -> bool:
        reply = await self._sidecar.call("POST", path, msgspec.json.encode(request), repeatable=True)
        return reply.status == 204

    async def delete(self, key: str) -> None:
        reply = await self._sidecar.call("DELETE", f"{self._path}/{key}", repeatable=True)
        if reply.status != 204:
            raise self._failure("delete from", reply)

    def _failure(self, doing: str, reply: Reply) -> Unavailable:
        return Unavailable(
            f"Dapr could not {doing} the state store {quoted(self._name)} ({reply.error_code}). "
            "Check that StateStoreName names one of its components, and that the store is up."
        )
