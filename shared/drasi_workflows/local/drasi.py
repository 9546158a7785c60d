"""One real Drasi query in this process, over rows that the caller writes."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from drasi_workflows.errors import SetupError

if TYPE_CHECKING:
    from drasi import Drasi

_SOURCE = "rows"
_EVENT_SECONDS = 30


class LocalQuery:
    def __init__(self, drasi: "Drasi", label: str) -> None:
        self._drasi = drasi
        self._label = label
        self._present: set[str] = set()
        self.events: asyncio.Queue[bytes] = asyncio.Queue()

    async def write(self, id: str, properties: Mapping[str, Any], *, time_ms: int | None = None) -> None:
        """Inserts or replaces a node."""
        op = "update" if id in self._present else "insert"
        self._present.add(id)
        await self._push(op, id, time_ms, properties=properties)

    async def delete(self, id: str) -> None:
        self._present.discard(id)
        await self._push("delete", id, None)

    async def take(self, count: int) -> list[bytes]:
        """The query's next events, as messages."""
        async with asyncio.timeout(_EVENT_SECONDS):
            return [await self.events.get() for _ in range(count)]

    async def _push(self, op: str, id: str, time_ms: int | None, **content: object) -> None:
        # With no time, a change dates from 1970, and whatever `drasi.trueFor` waits for has long passed.
        when = time_ms or time.time_ns() // 1_000_000
        change: Any = {"op": op, "id": id, "labels": [self._label], "effective_from": when, **content}
        await self._drasi.push_change(_SOURCE, change)


@asynccontextmanager
async def local_query(id: str, cypher: str, label: str) -> AsyncIterator[LocalQuery]:
    # drasi-lib logs to standard output.
    os.environ.setdefault("RUST_LOG", "error")
    try:
        from drasi import Drasi
    except ImportError:
        raise SetupError("This needs Drasi's engine. Install it with `pip install drasi-lib`.") from None
    loop = asyncio.get_running_loop()
    drasi = await Drasi.create(f"{id}-engine")
    query = LocalQuery(drasi, label)
    try:
        await drasi.start()
        await drasi.add_python_source(_SOURCE)
        await drasi.add_query(id, cypher, [_SOURCE])
        await drasi.wait_for_query(id)
        await drasi.add_python_reaction(
            "messages",
            [id],
            lambda event: loop.call_soon_threadsafe(query.events.put_nowait, json.dumps(event).encode()),
        )
        yield query
    finally:
        await drasi.close()
