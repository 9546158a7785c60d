"""Messages, rows and steps that can never succeed as they are, kept with their reason until someone acts."""

from collections.abc import AsyncGenerator
from hashlib import blake2b
from typing import Self

import msgspec

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.changes.intake import Reject
from drasi_workflows.config import Query
from drasi_workflows.ledger.record import FORMAT, Step
from drasi_workflows.store import codec
from drasi_workflows.store.documents import Documents
from drasi_workflows.store.index import Index

_ID_LENGTH = 20
_ENTRIES_PER_READ = 256


class Parked(msgspec.Struct, omit_defaults=True, gc=False):
    """A stored format. It holds either a message (`content`) or one action of an applied `change`."""

    v: int
    id: str
    parked_ms: int
    reason: str
    query: str | None = None
    key: str | None = None
    content: bytes | None = None
    change: Change | None = None
    generation: int = 1
    action: int = 0
    turn: int = 0
    attempt: int = 0

    @classmethod
    def of_reject(cls, reject: Reject, now_ms: int) -> Self:
        id = blake2b(reject.content, digest_size=_ID_LENGTH // 2).hexdigest()
        return cls(FORMAT, id, now_ms, reject.reason, reject.query, reject.key, reject.content)

    @classmethod
    def of_step(cls, query: Query, step: Step, now_ms: int) -> Self:
        id, change = digest(query.id, step.id)[:_ID_LENGTH], step.change
        place = (query.generation, step.action, step.turn, step.attempt)
        return cls(FORMAT, id, now_ms, step.reason or "", query.id, change.key, None, change, *place)


class ParkedList:
    def __init__(self, reaction: str, documents: Documents) -> None:
        self._documents = documents
        self._prefix = f"drasi-parked-{digest(reaction)[:16]}"
        self._index = Index(documents, f"{self._prefix}-page")
        self._start_key = f"{self._prefix}-start"

    async def add(self, entry: Parked) -> None:
        """An entry that is parked again replaces itself."""
        key, text = self._key(entry.id), codec.encode(entry)
        while not await self._documents.put(key, text, await self._documents.get(key)):
            pass
        # Listed last, so that a listed id with no entry has been dealt with.
        await self._index.add(entry.id)

    async def get(self, id: str) -> Parked | None:
        document = await self._documents.get(self._key(id)) if id.isascii() and id.isalnum() else None
        return codec.decode(Parked, self._key(id), document.text) if document else None

    async def remove(self, entry: Parked) -> bool:
        """False if it has been parked again since it was read."""
        key = self._key(entry.id)
        if document := await self._documents.get(key):
            if codec.decode(Parked, key, document.text) != entry:
                return False
            await self._documents.delete(key, document)
        return True

    async def entries(self) -> AsyncGenerator[Parked, None]:
        """Oldest first. What is parked meanwhile is left out."""
        start = await self._documents.get(self._start_key)
        pages = [page async for page in self._index.pages(int(start.text) if start else 0)]
        ids = list(dict.fromkeys(id for page in pages for id in page))
        gone = set()
        for offset in range(0, len(ids), _ENTRIES_PER_READ):
            some = ids[offset : offset + _ENTRIES_PER_READ]
            for id, document in zip(
                some, await self._documents.get_all([*map(self._key, some)]), strict=True
            ):
                if document:
                    yield codec.decode(Parked, self._key(id), document.text)
                else:
                    gone.add(id)
        # Later listings need not read the pages that hold nothing any more.
        if empty := next((n for n, page in enumerate(pages) if not gone.issuperset(page)), len(pages)):
            await self._documents.put(self._start_key, str(empty + (int(start.text) if start else 0)), start)

    def _key(self, id: str) -> str:
        return f"{self._prefix}-{id}"
