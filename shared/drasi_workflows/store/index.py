"""A list of names that only grows, since state stores cannot be listed portably.

It is a row of numbered pages with no holes. A page is written once, by whoever creates it first,
and holds all the names that one process gathered while its previous page was being written.
"""

import secrets
from collections.abc import AsyncIterator

from drasi_workflows.store.batching import Batcher
from drasi_workflows.store.documents import Documents
from drasi_workflows.telemetry import warn_now_and_then

_PROBES = 16
_PAGES_PER_READ = 64


class Index:
    def __init__(self, documents: Documents, key: str) -> None:
        self._documents = documents
        self._key = key
        self._next_page = 0
        self._adds = Batcher(self._append, calls_at_once=1)

    async def add(self, name: str) -> None:
        """Returns once it is stored. A name may end up listed twice."""
        await self._adds.ask(name)

    async def pages(self, first: int = 0) -> AsyncIterator[list[str]]:
        """A damaged page comes as an empty one, so that it does not hide those after it."""
        while True:
            keys = [self._page_key(number) for number in range(first, first + _PAGES_PER_READ)]
            for key, page in zip(keys, await self._documents.get_all(keys), strict=True):
                if page is None:
                    return
                if not page.text:
                    warn_now_and_then(f"The state store's {key} is damaged. The names on it are left out.")
                yield page.text.partition("#")[0].split()
            first += _PAGES_PER_READ

    async def close(self) -> None:
        await self._adds.close()

    async def _append(self, names: list[str]) -> list[None]:
        # A write counts as won if its text is found stored, so no older page may read the same.
        text = f"{' '.join(names)}#{secrets.token_hex(8)}"
        while not await self._documents.put(self._page_key(self._next_page), text, None):
            self._next_page = await self._end(self._next_page)
        self._next_page += 1
        return [None] * len(names)

    async def _end(self, taken: int) -> int:
        """The first free page after one that is taken. It probes in ever wider steps, then narrows down."""
        stride = 1
        while True:
            probes = [taken + stride * step for step in range(1, _PROBES + 1)]
            pages = await self._documents.get_all(map(self._page_key, probes))
            free = pages.index(None) if None in pages else _PROBES
            taken += stride * free
            if free == _PROBES:
                stride *= _PROBES
            elif stride == 1:
                return taken + 1
            else:
                stride //= _PROBES

    def _page_key(self, number: int) -> str:
        return f"{self._key}-{number}"
