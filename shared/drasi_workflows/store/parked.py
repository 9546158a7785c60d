"""Messages, rows and steps that can never succeed as they are, kept with their reason until someone acts."""

from collections.abc import AsyncGenerator
from hashlib import blake2b
from typing import Self

import msgspec

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.changes.intake import Reject
from drasi_workflows.config import Query
from drasi_workflows.core.steps import Park, Target
from drasi_workflows.errors import Damaged
from drasi_workflows.store import codec
from drasi_workflows.store.documents import Document, Documents
from drasi_workflows.store.index import Index

_ID_LENGTH = 20
_ENTRIES_PER_READ = 256


class Parked(msgspec.Struct, omit_defaults=True, gc=False):
    """A stored format. It holds a message (`content`), or a `change` and which of its actions is parked."""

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
    ordinal: int = msgspec.field(default=0, name="turn")
    attempt: int = 0
    target: Target | None = None
    """The one workflow that the action was parked for. Format 1 did not say."""

    @classmethod
    def of_reject(cls, reject: Reject, now_ms: int) -> Self:
        id = blake2b(reject.content, digest_size=_ID_LENGTH // 2).hexdigest()
        return cls(codec.FORMAT, id, now_ms, reject.reason, reject.query, reject.key, reject.content)

    @classmethod
    def of_step(cls, query: Query, step: Park, now_ms: int) -> Self:
        role = [step.target.role] if step.target and step.target.role else []
        return cls(
            v=codec.FORMAT,
            id=digest(query.id, step.id, *role)[:_ID_LENGTH],
            parked_ms=now_ms,
            reason=step.reason,
            query=query.id,
            key=step.change.key,
            change=step.change,
            generation=query.generation,
            action=step.action,
            ordinal=step.ordinal,
            attempt=step.attempt,
            target=step.target,
        )

    @classmethod
    def id_of_unapplied(cls, query: Query, change: Change) -> str:
        return cls.of_step(query, Park(change=change, reason=""), 0).id

    def as_step(self) -> Park:
        assert self.change
        return Park(
            change=self.change,
            reason=self.reason,
            target=self.target,
            ordinal=self.ordinal,
            action=self.action,
            attempt=self.attempt,
        )


class ParkedList:
    def __init__(self, reaction: str, documents: Documents) -> None:
        self._documents = documents
        self._prefix = f"drasi-parked-{digest(reaction)[:16]}"
        self._index = Index(documents, f"{self._prefix}-page")
        self._start_key = f"{self._prefix}-start"

    async def add(self, entry: Parked) -> None:
        """An entry that is parked again replaces itself."""
        key = self._key(entry.id)
        while True:
            document = await self._documents.get_or_blank(key)
            if earlier := self._decode(entry.id, document):
                # `remove` tells the two apart by this.
                entry.parked_ms = max(entry.parked_ms, earlier.parked_ms + 1)
            if await self._documents.put(key, codec.encode(entry), document):
                break
        # Listed last, so that a listed id with no entry has been dealt with.
        await self._index.add(entry.id)

    async def get(self, id: str) -> Parked | None:
        if not (id.isascii() and id.isalnum()):
            return None
        return self._decode(id, await self._documents.get_or_blank(self._key(id)))

    async def remove(self, entry: Parked) -> bool:
        """False if it has been parked again since it was read."""
        key = self._key(entry.id)
        if document := await self._documents.get_or_blank(key):
            if self._decode(entry.id, document) != entry:
                return False
            await self._documents.delete(key, document)
        return True

    async def entries(self) -> AsyncGenerator[Parked, None]:
        """Oldest first. What is parked meanwhile is left out."""
        start = await self._documents.get_or_blank(self._start_key)
        first_page = int(start.text) if start and start.text.isdecimal() else 0
        pages = [page async for page in self._index.pages(first_page)]
        ids = list(dict.fromkeys(id for page in pages for id in page))
        gone = set()
        for offset in range(0, len(ids), _ENTRIES_PER_READ):
            some = ids[offset : offset + _ENTRIES_PER_READ]
            documents = await self._documents.get_all(map(self._key, some))
            for id, document in zip(some, documents, strict=True):
                if entry := self._decode(id, document):
                    yield entry
                else:
                    gone.add(id)
        # Later listings need not read the pages that hold nothing any more.
        if empty := next((n for n, page in enumerate(pages) if not gone.issuperset(page)), len(pages)):
            await self._documents.put(self._start_key, str(first_page + empty), start)

    async def close(self) -> None:
        await self._index.close()

    def _decode(self, id: str, document: Document | None) -> Parked | None:
        """A damaged entry is listed as such, so that it hides no other and can be dropped."""
        try:
            return codec.decode(Parked, self._key(id), document) if document else None
        except Damaged as error:
            return Parked(codec.FORMAT, id, 0, f"damaged entry: {error}")

    def _key(self, id: str) -> str:
        return f"{self._prefix}-{id}"
