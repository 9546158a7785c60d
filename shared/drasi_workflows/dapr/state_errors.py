"""What Dapr said about a failed state call, without the values that a store may quote in it."""

import re
from collections.abc import Iterable

import msgspec

from drasi_workflows.dapr.sidecar import Reply
from drasi_workflows.text import printable

_LONGEST_MESSAGE = 500
# A store may cut a value short. A shorter piece than this is found in almost any text by chance.
_SHORTEST_PIECE = 4
_WORD = re.compile(r"[^\W_]+")


class _Error(msgspec.Struct):
    message: str


def describe(reply: Reply, values: Iterable[str]) -> str:
    """Dapr's code and message. `values` are all that the call could have shown the store."""
    try:
        message = msgspec.json.decode(reply.body, type=_Error).message
    except ValueError:
        return reply.error_code
    return f"{reply.error_code}: {_without(message, values)}"


def _without(message: str, values: Iterable[str]) -> str:
    sent = " ".join(values)
    # Most values are JSON, where the letter of an escape sticks to the next word.
    words = {*_WORD.findall(sent), *_WORD.findall(re.sub(r"\\(u....|.)", " ", sent))}

    def is_ours(word: str) -> bool:
        return word in words or (len(word) >= _SHORTEST_PIECE and word in sent)

    shown: list[str] = []
    for chunk in " ".join(message[: 4 * _LONGEST_MESSAGE].split())[:_LONGEST_MESSAGE].split():
        # An escape or a foreign letter could be a value in another spelling.
        if chunk.isascii() and "\\" not in chunk and not any(map(is_ours, _WORD.findall(chunk))):
            shown.append(chunk)
        elif shown[-1:] != ["..."]:
            shown.append("...")
    return printable(" ".join(shown))
