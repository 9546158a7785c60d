"""A text that is too long for one key is kept in parts, and its own key names them. A stored format."""

import re
import secrets
from collections.abc import Iterator

from drasi_workflows.dapr.state_values import utf8

# Escaped or wrapped, a part stays below Dapr's 4 MiB per request.
PART_CHARACTERS = 400_000
_MARK = "parts:"
_TOKEN_AND_COUNT = re.compile(r"([0-9a-f]{16})\*([1-9][0-9]{0,4})")
_LONGEST_CHARACTER_BYTES = 4


def split(key: str, text: str, value_bytes: int) -> tuple[str, dict[str, str]]:
    """What to store under the key itself, and the parts by their keys, which no other write shares."""
    surely_fits = len(text) <= PART_CHARACTERS and len(text) * _LONGEST_CHARACTER_BYTES <= value_bytes
    pieces = [text] if surely_fits else list(_pieces(text, value_bytes))
    if len(pieces) == 1 and not text.startswith(_MARK):
        return text, {}
    head = f"{_MARK}{secrets.token_hex(8)}*{len(pieces)}"
    return head, dict(zip(named_by(key, head), pieces, strict=True))


def named_by(key: str, head: str) -> list[str]:
    """The keys of the parts, in order. There are none if `head`, which the key holds, is the text itself."""
    if not head.startswith(_MARK):
        return []
    names = head.removeprefix(_MARK)
    if short := _TOKEN_AND_COUNT.fullmatch(names):
        return [f"{key}-{short[1]}-{number}" for number in range(int(short[2]))]
    # Release 0.1.0 listed them all, which would not fit in a store of small values.
    return names.split(",")


def are_of(key: str, names: list[str]) -> bool:
    """A damaged head could name another document's key, which must be neither read nor deleted as a part."""
    return all(re.fullmatch(rf"{re.escape(key)}-[0-9a-f]{{16}}-[0-9]+", name) for name in names)


def _pieces(text: str, value_bytes: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        piece = text[start : start + min(PART_CHARACTERS, value_bytes)]
        if len(piece) * _LONGEST_CHARACTER_BYTES > value_bytes:
            while (excess := len(utf8(piece)) - value_bytes) > 0:
                piece = piece[: -max(1, excess // _LONGEST_CHARACTER_BYTES)]
        yield piece
        start += len(piece)
