"""Reads a query's current result from Drasi's view service, drasi-server's API or a file, in constant memory."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import aiohttp
import ijson
import msgspec
from yarl import URL

from drasi_workflows.changes.formats import BOM, MAX_DEPTH
from drasi_workflows.changes.keys import row_key
from drasi_workflows.config import Query
from drasi_workflows.core.record import Snapshot
from drasi_workflows.errors import InputError, Unusable
from drasi_workflows.rows import Row
from drasi_workflows.store.ledger import record_name
from drasi_workflows.text import printable
from drasi_workflows.timing import now_ms
from drasi_workflows.transports.files import open_input

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
_encode_row = msgspec.json.Encoder(decimal_format="number").encode


class _Header(msgspec.Struct):
    sequence: int = 0
    timestamp: int = 0
    state: str | None = None


@dataclass
class ResultSet:
    spool: IO[bytes]
    snapshot: Snapshot
    source_ms: int = 0
    names: set[str] = field(default_factory=set)
    """Of the records that its rows belong to."""
    repeated: set[str] = field(default_factory=set)
    """The keys that several rows have."""
    keyless: int = 0

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Each key once."""
        self.spool.seek(0)
        return (msgspec.json.decode(line, type=tuple[str, Row]) for line in self.spool)


@asynccontextmanager
async def read_result_set(query: Query, source: str, *, allow_empty: bool) -> AsyncIterator[ResultSet]:
    """It is read to its end first: half a result would make the other rows look deleted."""
    with tempfile.TemporaryFile() as raw, tempfile.TemporaryFile() as spool:
        taken_ms = now_ms()
        if source.lower().startswith(("http://", "https://")):
            label = await _download(source, raw)
        else:
            label, path = printable(source), Path(source)
            with open_input(path) as file:
                shutil.copyfileobj(file, raw)
            if path.is_file():
                taken_ms = min(taken_ms, path.stat().st_mtime_ns // 1_000_000)
        result = ResultSet(spool, Snapshot(0, taken_ms))
        try:
            _fill(result, query, raw)
        except (ijson.JSONError, UnicodeError, ArithmeticError):
            raise InputError(
                f"{label}: it is not complete JSON in UTF-8: empty, cut short, or with a comment, "
                f"a NaN or a trailing comma. Nothing was changed."
            ) from None
        except (Unusable, msgspec.ValidationError) as error:
            raise InputError(f"{label}: {error}") from None
        if not result.names and not allow_empty:
            raise InputError(
                f"{label}: the result is empty, so every row would count as deleted. "
                "If that is right, add --allow-empty."
            )
        yield result


async def _download(source: str, raw: IO[bytes]) -> str:
    label = "--from"
    try:
        url = URL(source)
        # Neither a password nor a signed query belongs in a message.
        label = str(url.with_user(None).with_query(None))
        async with aiohttp.ClientSession(timeout=_TIMEOUT) as session, session.get(url) as response:
            if response.status != 200:
                raise InputError(
                    f"{label}: HTTP {response.status}. Check the address and the query's id in it."
                )
            async for chunk in response.content.iter_any():
                raw.write(chunk)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise InputError(f"{label}: it cannot be read ({type(error).__name__}). Check the address.") from None
    return label


def _fill(result: ResultSet, query: Query, raw: IO[bytes]) -> None:
    problem = None
    for row in _rows(result, query, raw):
        try:
            encoded = _encode_row(row)
            key = row_key(query, msgspec.json.decode(encoded))
        except Unusable as error:
            result.keyless, problem = result.keyless + 1, error
            continue
        if (name := record_name(query, key)) in result.names:
            result.repeated.add(key)
        else:
            result.names.add(name)
            result.spool.write(_encode_row((key, msgspec.Raw(encoded))) + b"\n")
    if problem and not result.names:
        raise Unusable(f"no row has a key, so this is not the query's result ({problem})")


def _rows(result: ResultSet, query: Query, raw: IO[bytes]) -> Iterator[Any]:
    raw.seek(0)
    start = len(BOM) if raw.read(len(BOM)) == BOM else 0
    raw.seek(start)
    prefix = _prefix_of_rows(query, raw)
    raw.seek(start)
    is_view = False
    for index, item in enumerate(ijson.items(raw, prefix, multiple_values=True)):
        if index == 0 and isinstance(item, dict) and item.keys() == {"header"}:
            is_view, header = True, msgspec.convert(item["header"], _Header)
            if (header.state or "").lower() in ("bootstrapping", "deleted"):
                raise Unusable(
                    f"the view is {header.state}, so it lacks rows. Try again once the query runs."
                )
            result.snapshot.sequence, result.source_ms = header.sequence, header.timestamp
        else:
            yield item.get("data") if is_view and isinstance(item, dict) else item


def _prefix_of_rows(query: Query, raw: IO[bytes]) -> str:
    """Checks all of the JSON, and finds the rows: in an array, under a name, or one per line."""
    depth, documents, name = 0, 0, None
    members: dict[str | None, tuple[str, Any]] = {}
    for event, value in ijson.basic_parse(raw, multiple_values=True):
        if depth == 0:
            documents += 1
            if documents == 1 and event == "start_array":
                members[None] = (event, None)
        elif depth == 1 and documents == 1 and None not in members:
            if event == "map_key":
                name = value
            elif event != "end_map":
                members[name] = (event, value)
        depth += event.startswith("start_") - event.startswith("end_")
        if depth > MAX_DEPTH:
            raise Unusable(f"it nests more than {MAX_DEPTH} levels.")
    arrays = {name for name, (event, _) in members.items() if event == "start_array"}
    if None in arrays:
        return "item"
    if documents == 1 and members.get("success") == ("boolean", False) and "error" in members:
        raise Unusable("drasi-server reports a failure. Check that the query is running.")
    if documents == 1 and "success" in members and "data" in arrays:
        return "data.item"
    return f"{query.id}.item" if documents == 1 and query.id in arrays else ""
