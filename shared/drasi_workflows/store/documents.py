"""Compare-and-swap on texts of any size, with the calls of all keys batched."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from drasi_workflows.dapr.state import State, Stored, Write
from drasi_workflows.errors import Unavailable
from drasi_workflows.store.batching import Batcher
from drasi_workflows.timing import retried

# Escaped and in UTF-8, a part stays below Dapr's 4 MiB per request and Cosmos DB's 2 MB per item.
_PART_CHARACTERS = 400_000
_PARTS_MARK = "parts:"


class Document(NamedTuple):
    text: str
    etag: str | None
    parts: Sequence[str] = ()
    """The keys under which a large text is kept. Its own key then holds only their names."""


class Documents:
    def __init__(self, state: State, has_slack: Callable[[], bool] = lambda: False) -> None:
        self._state = state
        self._reads = Batcher(self._read, calls_at_once=2, has_slack=has_slack)
        self._writes = Batcher(self._write, calls_at_once=2, has_slack=has_slack)

    async def get(self, key: str) -> Document | None:
        stored = await self._reads.ask(key)
        while stored and stored.text.startswith(_PARTS_MARK):
            keys = stored.text.removeprefix(_PARTS_MARK).split(",")
            parts = await asyncio.gather(*(self._reads.ask(part, _PART_CHARACTERS) for part in keys))
            if all(parts):
                return Document("".join(part.text for part in parts if part), stored.etag, keys)
            earlier, stored = stored, await self._reads.ask(key)
            if stored == earlier:
                raise Unavailable(f"The state store has lost a part of {key}. Restore it from a backup.")
        return Document(*stored) if stored else None

    async def get_all(self, keys: Sequence[str]) -> list[Document | None]:
        return await asyncio.gather(*map(self.get, keys))

    async def put(self, key: str, text: str, replacing: Document | None) -> bool:
        """False if the key was written by another since `replacing` was read; ours may have come first."""
        parts = []
        if len(text) > _PART_CHARACTERS:
            starts, token = range(0, len(text), _PART_CHARACTERS), secrets.token_hex(8)
            parts = [f"{key}-{token}-{start // _PART_CHARACTERS}" for start in starts]
            pieces = (text[start : start + _PART_CHARACTERS] for start in starts)
            await asyncio.gather(*map(self._swap, map(Write, parts, pieces, [None] * len(parts))))
            text = _PARTS_MARK + ",".join(parts)
        write = Write(key, text, replacing.etag if replacing else None)
        won = await self._swap(write)
        if unused := (replacing.parts if replacing else ()) if won else parts:
            with suppress(Unavailable):
                await asyncio.gather(*map(self._state.delete, unused))
        return won

    async def delete(self, key: str, document: Document) -> None:
        for each in (key, *document.parts):
            await retried(partial(self._state.delete, each))

    async def _swap(self, write: Write) -> bool:
        return await self._writes.ask(write, len(write.text)) or await self._settle(write)

    async def _settle(self, write: Write) -> bool:
        """A bulk write can fail in part, and a conflict can look like an outage. Only a read tells."""

        async def read_and_repeat() -> bool:
            stored = await self._reads.ask(write.key)
            if stored and (stored.text == write.text or stored.etag != write.etag):
                return stored.text == write.text
            if stored is None and write.etag is not None:
                return False
            if await self._writes.ask(write, len(write.text)):
                return True
            raise Unavailable("The state store takes no writes. Check that it is up and has room.")

        return await retried(read_and_repeat)

    async def _read(self, keys: list[str]) -> list[Stored | None]:
        found = await retried(lambda: self._state.read(list(dict.fromkeys(keys))))
        return [found.get(key) for key in keys]

    async def _write(self, writes: list[Write]) -> list[bool]:
        return [await self._state.write(writes)] * len(writes)
