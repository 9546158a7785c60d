"""From a message's bytes to JSON values, within the limits."""

import binascii
from typing import Any

import msgspec

from drasi_workflows.changes.formats.flaws import TOO_DEEP, Flaws
from drasi_workflows.changes.formats.limits import MAX_DEPTH, MAX_MESSAGE_BYTES, MAX_ROWS, Allowance, TooLarge
from drasi_workflows.errors import Unusable

BOM = b"\xef\xbb\xbf"

_CONTAINERS = frozenset({dict, list})
_WHITESPACE = b" \t\n\r\v\f"
_parse_json = msgspec.json.Decoder().decode


class Parser:
    """For one message, and the JSON texts that its CloudEvents hold."""

    __slots__ = ("allowance", "flaws")

    def __init__(self, size: int) -> None:
        if size > MAX_MESSAGE_BYTES:
            raise TooLarge("too large: the message has more than 32 MiB")
        # A smaller message can reach no limit, so nothing in it is counted.
        self.allowance = Allowance() if size > 2 * MAX_ROWS else None
        self.flaws: Flaws | None = None

    def parse(self, text: bytes) -> Any:
        if text[:1] != b"{":
            text = _without_encoding(text)
        if self.allowance:
            self.allowance.take_values(text)
        try:
            return _parse(text)
        except Unusable as error:
            self.flaws = self.flaws or Flaws(str(error))
        return _parse(self.flaws.take_out(text))

    def parse_inner(self, text: str) -> Any:
        return self.parse(self.flaws.inner_text(text) if self.flaws else text.encode())


def _without_encoding(text: bytes) -> bytes:
    text = text.removeprefix(BOM).strip()
    if text.startswith((b"{", b"[")):
        return text
    try:
        return binascii.a2b_base64(text.translate(None, _WHITESPACE), strict_mode=True).removeprefix(BOM)
    except binascii.Error:
        raise Unusable("not a Drasi event: it is neither JSON nor base64, in UTF-8") from None


def _parse(text: bytes) -> Any:
    try:
        document = _parse_json(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        detail = error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8"
        raise Unusable(f"not a Drasi event: it is no valid JSON ({detail})") from None
    except RecursionError:
        raise Unusable(TOO_DEEP) from None
    if len(text) > 2 * MAX_DEPTH and _may_be_too_deep(text):
        _check_depth(document)
    return document


def _may_be_too_deep(text: bytes) -> bool:
    # A message of many rows shows that in its beginning, which saves counting the rest.
    return text.count(b"{", 0, 65_536) > MAX_DEPTH or text.count(b"{") + text.count(b"[") > MAX_DEPTH


def _check_depth(document: Any) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) in _CONTAINERS
        ]
        if not level:
            return
    raise Unusable(TOO_DEEP)
