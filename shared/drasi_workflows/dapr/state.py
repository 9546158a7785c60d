"""Dapr's state API, in bulk."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import NamedTuple, Protocol
from urllib.parse import quote

import msgspec

from drasi_workflows.dapr import state_values
from drasi_workflows.dapr.sidecar import Reply, Sidecar
from drasi_workflows.dapr.state_errors import describe
from drasi_workflows.errors import Unavailable
from drasi_workflows.text import printable, quoted

# Wrapped and then encrypted, this many bytes stay below Azure Table Storage's 32,768 characters for a value.
SMALL_VALUE_BYTES = 16_000
# This many stay below Dapr's 4 MiB for a request.
LARGE_VALUE_BYTES = 2_400_000


class Stored(NamedTuple):
    text: str
    etag: str | None


class Garbled(NamedTuple):
    """The key holds bytes that are no text of ours."""

    etag: str | None


Found = Stored | Garbled | Unavailable
"""The error stands for a key that the store failed to read while it could read others."""


class Write(NamedTuple):
    key: str
    text: str
    etag: str | None
    """With none, the key must not exist."""


class WriteFailure:
    """False, with a reason. Most failures are conflicts, so the reason is worked out only when asked for."""

    def __init__(self, reason: Callable[[], str]) -> None:
        self.reason = cache(reason)

    def __bool__(self) -> bool:
        return False


class State(Protocol):
    async def read(self, keys: Sequence[str]) -> Mapping[str, Found]:
        """Leaves out the keys that do not exist. Raises Unavailable in an outage."""

    async def write(self, writes: Sequence[Write]) -> bool | WriteFailure:
        """False if any of them may have failed. Stores do not agree on how to report a conflict."""

    async def delete(self, key: str) -> None: ...


class Traits(NamedTuple):
    """What is known of a store. The defaults are right for any store, and slower."""

    value_bytes: int = SMALL_VALUE_BYTES
    """The longest text that one key takes, in UTF-8."""
    keeps_strings: bool = False
    """Whether an ordinary text comes back as it was sent, and so needs no wrapping."""
    shares_a_commit: bool = False
    """Whether to write many keys in one transaction."""


class _Item(msgspec.Struct, gc=False):
    key: str
    data: str | state_values.Wrapped | None = None
    etag: str | None = None
    error: str | None = None


class _Save(msgspec.Struct, omit_defaults=True, gc=False):
    key: str
    value: str
    options: msgspec.Raw
    etag: str | None = None
    metadata: Mapping[str, str] | None = None


_FIRST_WRITE = msgspec.Raw(b'{"concurrency":"first-write","consistency":"strong"}')
_NEVER_WRITTEN = "drasi-probe"
# A store may keep "<" as "\u003c".
_LONGEST_ESCAPE = 6
_decode_items = msgspec.json.Decoder(list[_Item]).decode


class DaprState:
    def __init__(self, sidecar: Sidecar, name: str, *, expiry_seconds: int | None = None) -> None:
        self.traits = Traits()
        self._sidecar = sidecar
        self._name = name
        self._path = f"/state/{quote(name, safe='')}"
        self._metadata = {"ttlInSeconds": str(expiry_seconds)} if expiry_seconds else None
        self._was_down = False

    async def read(self, keys: Sequence[str]) -> dict[str, Found]:
        # Dapr takes seconds to give up on a dead store, so an outage should cost one call per read, not two.
        if self._was_down:
            await self._raise_if_down()
        reply = await self._post(f"{self._path}/bulk", {"keys": keys})
        try:
            items = _decode_items(reply.body) if reply.status == 200 else None
        except ValueError:
            items = None
        if reply.status != 200 or (items and all(item.error for item in items)):
            await self._raise_if_down()
        if items is None:
            # One value that is no JSON makes Dapr answer 200 with no body.
            return await self._read_halves(keys)
        found: dict[str, Found] = {}
        doubtful = []
        for item in items:
            if item.data is not None:
                try:
                    found[item.key] = Stored(state_values.text_of(item.data), item.etag)
                except ValueError:
                    found[item.key] = Garbled(item.etag)
            elif item.error or item.etag:
                doubtful.append(item.key)
        for one in await asyncio.gather(*map(self._read_alone, doubtful)):
            found |= one
        return found

    async def write(self, writes: Sequence[Write]) -> bool | WriteFailure:
        # In one order, so that two replicas' transactions cannot deadlock.
        saves = [
            _Save(key, self._value_of(text), _FIRST_WRITE, etag, self._metadata)
            for key, text, etag in sorted(writes, key=itemgetter(0))
        ]
        try:
            # One conflict undoes a whole transaction, so a bulk save follows it.
            if len(saves) > 1 and self.traits.shares_a_commit:
                operations = [{"operation": "upsert", "request": save} for save in saves]
                if (await self._post(f"{self._path}/transaction", {"operations": operations})).status == 204:
                    return True
            reply = await self._post(self._path, saves)
        except Unavailable as error:
            return WriteFailure(error.__str__)
        if reply.status == 204:
            return True
        values = [*(write.text for write in writes), *(save.value for save in saves)]
        return WriteFailure(lambda: self._failure("write to", describe(reply, values)))

    async def delete(self, key: str) -> None:
        reply = await self._sidecar.call("DELETE", self._path_of(key), repeatable=True)
        if reply.status != 204:
            raise Unavailable(self._failure("delete from", reply.error_code))

    def _value_of(self, text: str) -> str:
        surely_fits = len(text) * _LONGEST_ESCAPE <= self.traits.value_bytes
        if self.traits.keeps_strings and surely_fits and not state_values.needs_wrapping(text):
            return text
        return state_values.wrap(text)

    async def _raise_if_down(self) -> None:
        """Tells an outage from trouble with some keys. A key that has no value has none to show in an error."""
        reply = await self._get(_NEVER_WRITTEN)
        self._was_down = reply.status not in (200, 204)
        if self._was_down:
            raise Unavailable(self._failure("read from", describe(reply, ())))

    async def _read_halves(self, keys: Sequence[str]) -> dict[str, Found]:
        if len(keys) < 2:
            return await self._read_alone(keys[0]) if keys else {}
        middle = len(keys) // 2
        first, second = await asyncio.gather(self.read(keys[:middle]), self.read(keys[middle:]))
        return first | second

    async def _read_alone(self, key: str) -> dict[str, Found]:
        """Unlike a bulk read, this gets the bytes as they are stored."""
        reply = await self._get(key)
        if reply.status == 204:
            return {}
        if reply.status != 200:
            advice = "If the store is encrypted, give Dapr the key that this was written with."
            return {key: Unavailable(self._failure(f"read {key} from", reply.error_code, advice))}
        etag = reply.headers.get("ETag")
        try:
            text = state_values.text_of_bytes(reply.body, may_lack_quotes=not self.traits.keeps_strings)
        except ValueError:
            return {key: Garbled(etag)}
        return {key: Stored(text, etag)}

    async def _get(self, key: str) -> Reply:
        return await self._sidecar.call("GET", f"{self._path_of(key)}?consistency=strong", repeatable=True)

    async def _post(self, path: str, request: object) -> Reply:
        return await self._sidecar.call("POST", path, msgspec.json.encode(request), repeatable=True)

    def _path_of(self, key: str) -> str:
        return f"{self._path}/{quote(key, safe='')}"

    def _failure(self, doing: str, error: str, advice: str = "Check that it is up and has room.") -> str:
        # The name may come from a secret, and Dapr repeats it.
        error = error.replace(self._name, printable(self._name))
        return f"Dapr could not {doing} the state store {quoted(self._name)} ({error}). {advice}"
