"""Keeps a value that cannot be read, such as NaN, from taking the other rows of its message with it.

Each such value is swapped for a marker, which is an ordinary string. The message then goes through the same parser
and decoders as any other, so its good rows get their usual ids. A row that holds a marker is parked, with the
original bytes put back.
"""

import json
import os
import re
from typing import Any

import msgspec

from drasi_workflows.changes.formats.limits import MAX_DEPTH, MAX_ROWS, MAX_VALUES, STRING
from drasi_workflows.errors import Unusable

TOO_DEEP = f"too deep: the message nests more than {MAX_DEPTH} levels"

_BAD_TEXT = (
    "bad row: it holds text with a lone surrogate, a control character, a wrong escape or invalid UTF-8"
)
_BAD_VALUE = "bad row: it holds NaN, Infinity, a number that is out of range or a word that is no JSON"
_ROWS_AND_WRAPPED = frozenset({"before", "after", "data", "addedResults", "deletedResults", "batch"})
_tokens = re.compile(rb'([\[{])|([\]}])|%s|[^\s,:\[\]{}"]++' % STRING, re.DOTALL).finditer
_OPENING, _CLOSING = 1, 2
_parse_json = msgspec.json.Decoder().decode


class Flaws:
    """Those of one message."""

    def __init__(self, refusal: str) -> None:
        self.refusal = refusal
        """What the parser said. It is the reason if the message cannot be read even without its flaws."""
        # Random, so that no message can hold a marker of its own. It is in nothing that is stored.
        self._mark = os.urandom(12).hex()
        self._markers = re.compile(rb'"%s(\d+)"' % self._mark.encode())
        self._originals: list[tuple[bytes, str]] = []

    def take_out(self, text: bytes) -> bytes:
        """The JSON text with a marker in place of each flaw."""
        masked = bytearray()
        copied = depth = deep_start = 0
        for count, token in enumerate(_tokens(text)):
            if count > MAX_VALUES or len(self._originals) > 2 * MAX_ROWS:
                raise Unusable(self.refusal)
            start, reason = token.start(), None
            if token.lastindex == _OPENING:
                depth += 1
                deep_start = start if depth == MAX_DEPTH + 1 else deep_start
            elif token.lastindex == _CLOSING:
                depth -= 1
                start, reason = deep_start, TOO_DEEP if depth == MAX_DEPTH else None
            elif depth <= MAX_DEPTH:
                reason = _reason_against(token[0])
            if reason:
                masked += text[copied:start] + f'"{self._mark}{len(self._originals)}"'.encode()
                self._originals.append((text[start : token.end()], reason))
                copied = token.end()
        return bytes(masked + text[copied:])

    def put_back(self, text: bytes) -> bytes:
        return self._markers.sub(lambda marker: self._originals[int(marker[1])][0], text)

    def reason_in(self, value: Any) -> str | None:
        """Why the first flaw in a parsed value could not be read, if it has one."""
        marker = self._markers.search(msgspec.json.encode(value))
        return self._originals[int(marker[1])][1] if marker else None

    def inner_text(self, text: str) -> bytes:
        """JSON that was sent as a string. If that string was the flaw, one of the rows in it has the cause."""
        if not text.startswith(self._mark):
            return text.encode()
        original = self.put_back(msgspec.json.encode(text)).decode(errors="surrogateescape")
        try:
            return str.encode(json.loads(original, strict=False), errors="backslashreplace")
        except (ValueError, TypeError, RecursionError):
            raise Unusable(self.refusal) from None

    def check_envelope(self, value: Any) -> None:
        """A damaged name around the rows could hide rows, and a damaged query id would misplace them."""
        if isinstance(value, list):
            for entry in value:
                self.check_envelope(entry)
        elif isinstance(value, dict):
            if self.reason_in([*value, value.get("queryId"), value.get("query_id")]):
                raise Unusable(self.refusal)
            self.check_envelope([value[name] for name in value.keys() - _ROWS_AND_WRAPPED])


def _reason_against(token: bytes) -> str | None:
    try:
        _parse_json(token)
    except (msgspec.DecodeError, UnicodeError):
        return _BAD_TEXT if token.startswith(b'"') else _BAD_VALUE
    return None
