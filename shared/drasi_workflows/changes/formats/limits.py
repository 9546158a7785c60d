"""How much one message may hold. Its bytes alone do not bound the memory: `{},` becomes an object and a row."""

import re
from collections.abc import Iterator

from drasi_workflows.errors import Unusable

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 100
MAX_ROWS = 100_000
"""Each event in an array or a batch counts as one too."""
MAX_VALUES = 2_500_000
"""Each name counts as one too, and an object or an array as two."""

# A string that is never closed runs to the end, so that no search goes over it twice.
STRING = rb'"(?:[^"\\]++|\\.)*+"?'

_ALL_BUT_MARKS = bytes(set(range(256)) - set(b",:{["))
_strings = re.compile(STRING, re.DOTALL)
_chunks = re.compile(rb'(?:[^"]++|%s){1,10000}+' % STRING, re.DOTALL).finditer


class TooLarge(Unusable):
    """It refuses the whole message, in whichever of its entries the limit is reached."""


class Allowance:
    """What is left to one message, with all the JSON texts inside it."""

    def __init__(self) -> None:
        self._rows = MAX_ROWS
        self._values = MAX_VALUES
        self._estimated: list[bytes] = []
        self._estimate = 0

    def take_rows(self, count: int) -> None:
        self._rows -= count
        if self._rows < 0:
            raise TooLarge(f"too large: the message has more than {MAX_ROWS:,} rows and events")

    def take_values(self, text: bytes) -> None:
        """Call it before the text is parsed."""
        # Telling strings from structure is slow, so it is put off while the estimate fits.
        self._estimated.append(text)
        self._estimate += _values_in(text)
        if self._estimate > self._values:
            self._values -= sum(
                _values_in(piece) for each in self._estimated for piece in outside_strings(each)
            )
            self._estimated, self._estimate = [], 0
        if self._values < 0:
            raise TooLarge(f"too large: the message has more than {MAX_VALUES:,} names and values")


def outside_strings(text: bytes) -> Iterator[bytes]:
    """JSON without its strings, in pieces: one substitution over millions of strings would take gigabytes."""
    return (_strings.sub(b"", chunk[0]) for chunk in _chunks(text))


def _values_in(text: bytes) -> int:
    """Too many, if strings in the text hold commas, colons or brackets."""
    marks = text.translate(None, _ALL_BUT_MARKS)
    return len(marks) + marks.count(b"{") + marks.count(b"[")
