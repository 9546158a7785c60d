"""The answers to RPCs, which callers read from the status."""

import json
from typing import Any

from drasi_workflows.authoring import payloads

# The RPCs that every machine has.
READ_DATA = "drasi.data"
SKIP_TIMER = "drasi.skip_timer"

MAX_BYTES = 256 * 1024
_MAX_COUNT = 100
_quoted = json.JSONEncoder().encode
# After this a reply leaves the status, to keep it small. A repeat of the request brings it back.
_SHOWN_MICROSECONDS = 5_000_000


def result(value: Any, name: str) -> str:
    return f'{{"result": {payloads.encoded(value, f"The result of the RPC {name!r}", MAX_BYTES)}}}'


def refusal(reason: str) -> str:
    return json.dumps({"error": reason})


LOST = refusal("The call ran, but its reply is no longer kept. Read the machine's data to see its effect.")


class Replies:
    def __init__(self, saved: dict[str, list[Any]]) -> None:
        self._kept = saved
        """By request id, oldest first: when it was given, and its JSON."""
        self._bytes: int = sum(len(text) for _, text in saved.values())

    def save(self) -> dict[str, list[Any]]:
        return self._kept

    def add(self, id: str, text: str, now: int) -> None:
        self._forget(id)
        while self._kept and (len(self._kept) >= _MAX_COUNT or self._bytes + len(text) > MAX_BYTES):
            self._forget(next(iter(self._kept)))
        self._kept[id] = [now, text]
        self._bytes += len(text)

    def repeat(self, id: str, now: int) -> None:
        self.add(id, self._kept[id][1] if id in self._kept else LOST, now)

    def shown(self, now: int) -> str:
        """The members of a JSON object. Each step of each replay asks, so replies are not encoded again."""
        since = now - _SHOWN_MICROSECONDS
        return ", ".join([f"{_quoted(id)}: {text}" for id, (at, text) in self._kept.items() if at >= since])

    def _forget(self, id: str) -> None:
        if id in self._kept:
            self._bytes -= len(self._kept.pop(id)[1])
