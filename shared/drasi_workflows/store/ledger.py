"""Keeps one reaction's records in a state store. The key names are a stored format."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

import msgspec

from drasi_workflows.changes.change import digest
from drasi_workflows.config import Config, Query
from drasi_workflows.core.record import Record
from drasi_workflows.errors import ConfigError, Damaged
from drasi_workflows.store import codec
from drasi_workflows.store.documents import Document, Documents
from drasi_workflows.store.index import Index
from drasi_workflows.text import printable

DAMAGE_REMEDY = "Restore it from a backup, or erase it with `drasi-workflows forget`."


class Loaded(NamedTuple):
    record: Record
    document: Document | None


class _Keying(msgspec.Struct):
    v: int
    key_fields: tuple[str, ...]


def record_name(query: Query, key: str) -> str:
    return digest(query.reaction, query.id, query.generation, key)


def _record_key(name: str) -> str:
    return f"drasi-record-{name}"


class Ledger:
    def __init__(self, config: Config, documents: Documents) -> None:
        self._config = config
        self._documents = documents
        self._index = Index(documents, f"drasi-keys-{digest(config.name)}")
        self._tags = {id: digest(config.name, id, query.generation) for id, query in config.queries.items()}
        self._keyed: set[str] = set()

    async def load(self, name: str, key: str) -> Loaded:
        """Raises Damaged if the record can never be read."""
        document = await self._documents.get(_record_key(name))
        if document is None:
            return Loaded(Record(key), None)
        return Loaded(codec.decode_record(_record_key(name), document), document)

    async def save(self, query: Query, name: str, loaded: Loaded) -> bool:
        """False if another handler has written the record since it was loaded."""
        record, replacing = loaded
        if replacing is None and record == Record(record.key):
            return True
        text = codec.encode_record(record)
        if replacing and text == replacing.text:
            return True
        if replacing is None:
            if query.id not in self._keyed:
                await self._note_key_fields(query)
            # Listed first, so that no crash leaves a record that `reconcile` cannot find.
            await self._index.add(self._tags[query.id][:8] + name)
        return await self._documents.put(_record_key(name), text, replacing)

    async def erase(self, name: str, damaged: Damaged) -> None:
        await self._documents.delete(_record_key(name), damaged.document)

    async def names(self, query: Query) -> AsyncIterator[str]:
        """Of the query's records. A name may come twice, or have no record."""
        tag = self._tags[query.id][:8]
        async for page in self._index.pages():
            for entry in page:
                if entry.startswith(tag):
                    yield entry[8:]

    async def check_key_fields(self, queries: Iterable[Query]) -> None:
        await asyncio.gather(*map(self._check_key_fields, queries))

    async def _check_key_fields(self, query: Query) -> None:
        key = self._keying_key(query)
        try:
            if not (document := await self._documents.get(key)):
                return
            stored = codec.decode(_Keying, key, document).key_fields
        except Damaged as error:
            # It is only a guard, and the next new record writes it again.
            await self._documents.delete(key, error.document)
            return
        if stored != query.key_fields:
            raise ConfigError(
                printable(
                    f"{self._config.source}: queries.{query.id}.KeyField: the ledger is keyed by "
                    f"{', '.join(stored) or '[]'}, not {', '.join(query.key_fields) or '[]'}. Change it back, or set "
                    f"LedgerGeneration: {query.generation + 1} on the query to begin a new ledger and fill it "
                    f"with `drasi-workflows reconcile {query.id} --from ... --adopt`."
                )
            )
        self._keyed.add(query.id)

    async def _note_key_fields(self, query: Query) -> None:
        """Only with the first record: a misspelt KeyField, under which every row was parked, can be corrected."""
        text = codec.encode(_Keying(1, query.key_fields))
        if await self._documents.put(self._keying_key(query), text, None):
            self._keyed.add(query.id)
        else:
            await self._check_key_fields(query)

    async def close(self) -> None:
        await self._index.close()

    def frontier_key(self, query: Query) -> str:
        return f"drasi-frontier-{self._tags[query.id]}"

    def _keying_key(self, query: Query) -> str:
        return f"drasi-query-{self._tags[query.id]}"
