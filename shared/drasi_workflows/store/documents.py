"""Compare-and-swap on texts of any size, with the calls of all keys batched."""

import asyncio
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from drasi_workflows.dapr.state import LARGE_VALUE_BYTES, DaprState, Garbled, State, Stored, Write
from drasi_workflows.errors import Damaged, Unavailable
from drasi_workflows.store import parts
from drasi_workflows.store.values import Values
from drasi_workflows.timing import retried

# A caller may overwrite a damaged document, so a store whose reads lag gets time to show a part.
_PAUSES_BEFORE_A_PART_IS_LOST = (0.1, 0.4)
# Each may take a connection of its own, and a database has only so many.
_DELETES_AT_ONCE = 8


class Document(NamedTuple):
    text: str
    etag: str | None
    parts: Sequence[str] = ()
    """The keys under which a large text is kept. Its own key then only names them."""


class Documents:
    def __init__(self, state: State, has_slack: Callable[[], bool] = lambda: False) -> None:
        self._state = state
        self._values = Values(state, has_slack)
        self._probe_key = f"drasi-alive-{secrets.token_hex(16)}"

    async def get(self, key: str) -> Document | None:
        """Raises Damaged if this document can never be read, and Unavailable if it cannot be read now."""
        head = await self._values.read(key)
        pauses = iter(_PAUSES_BEFORE_A_PART_IS_LOST)
        while isinstance(head, Stored):
            if not (names := parts.named_by(key, head.text)):
                return Document(*head)
            if not parts.are_of(key, names):
                break
            if (text := await self._join(names)) is not None:
                return Document(text, head.etag, names)
            # A writer deletes the parts that it has replaced, so only the same head shows a loss.
            earlier, head = head, await self._values.read(key)
            if head == earlier:
                if (pause := next(pauses, None)) is None:
                    reason = f"The state store has lost a part of {key}."
                    raise Damaged(reason, Document("", earlier.etag, names))
                await asyncio.sleep(pause)
        if head is None:
            return None
        raise Damaged(f"The state store's {key} holds bytes that cannot be read.", Document("", head.etag))

    async def get_or_blank(self, key: str) -> Document | None:
        """A document that can never be read comes with no text, and so can be overwritten or deleted."""
        try:
            return await self.get(key)
        except Damaged as error:
            return error.document

    async def get_all(self, keys: Iterable[str]) -> list[Document | None]:
        """Each as `get_or_blank` gives it."""
        return await asyncio.gather(*map(self.get_or_blank, keys))

    async def put(self, key: str, text: str, replacing: Document | None) -> bool:
        """False if the key was written by another since `replacing` was read; ours may have come first.

        After Unavailable, the write may have landed or still may, so its parts are kept.
        """
        etag, old_parts = (replacing.etag, replacing.parts) if replacing else (None, ())
        head, new_parts = parts.split(key, text, self._value_bytes)
        if new_parts:
            await self._write_parts(new_parts)
        if await self._values.swap(Write(key, head, etag)):
            if old_parts:
                await self._discard(old_parts)
            return True
        if new_parts or old_parts:
            await self._discard_unless_named(key, {*new_parts, *old_parts})
        return False

    async def delete(self, key: str, document: Document) -> None:
        for each in (key, *document.parts):
            await retried(partial(self._state.delete, each))

    async def probe(self) -> None:
        """Raises Unavailable unless the store serves reads and writes. Its key is new, so no old fault sticks to it."""
        await self.put(self._probe_key, secrets.token_hex(8), await self.get_or_blank(self._probe_key))
        await self._state.delete(self._probe_key)

    async def close(self) -> None:
        await self._values.close()

    @property
    def _value_bytes(self) -> int:
        return self._state.traits.value_bytes if isinstance(self._state, DaprState) else LARGE_VALUE_BYTES

    async def _join(self, names: list[str]) -> str | None:
        size = min(parts.PART_CHARACTERS, self._value_bytes)
        found = await asyncio.gather(*(self._values.read(name, size) for name in names))
        texts = [part.text for part in found if isinstance(part, Stored)]
        return "".join(texts) if len(texts) == len(names) else None

    async def _write_parts(self, texts: dict[str, str]) -> None:
        swaps = (self._values.swap(Write(name, text, None)) for name, text in texts.items())
        for outcome in await asyncio.gather(*swaps, return_exceptions=True):
            if outcome is not True:
                # Nothing names them yet, and each further try would fill the store some more.
                await self._discard(texts)
                raise outcome or Unavailable("The state store did not keep a part of a large value.")

    async def _discard_unless_named(self, key: str, names: set[str]) -> None:
        with suppress(Unavailable):
            head = await self._values.read(key)
            # Many stores create a missing key whatever the ETag, so a write that is under way could still land.
            if head is not None and not isinstance(head, Garbled):
                await self._discard(sorted(names.difference(parts.named_by(key, head.text))))

    async def _discard(self, names: Iterable[str]) -> None:
        """Gives up in an outage, since a part that is left behind costs only room."""
        waiting = iter(names)

        async def delete_in_turn() -> None:
            with suppress(Unavailable):
                for name in waiting:
                    await self._state.delete(name)

        await asyncio.gather(*(delete_in_turn() for _ in range(_DELETES_AT_ONCE)))
