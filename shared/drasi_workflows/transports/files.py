"""Cuts files into messages: JSON documents, JSON Lines or base64 lines."""

import asyncio
import codecs
import io
import re
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from drasi_workflows.changes.formats import BOM, MAX_MESSAGE_BYTES
from drasi_workflows.changes.formats.limits import outside_strings
from drasi_workflows.errors import InputError
from drasi_workflows.text import printable

STANDARD_INPUT = Path("-")

_READ_AHEAD = 256
# The widths at which `base64` and `openssl base64` wrap. No Drasi message is that short.
_WRAPPED_BASE64 = re.compile(rb"[A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{12})?").fullmatch


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    try:
        with open(0, "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb") as file:
            if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError(f"{printable(str(path))}: it is UTF-16. Save it as UTF-8.")
            yield file
    except OSError as error:
        raise InputError(f"{printable(str(path))}: {error.strerror}.") from None


def read_messages(paths: Sequence[Path]) -> Iterator[bytes]:
    # A misspelt name must stop the command before it has done half of its work.
    for path in paths:
        if path != STANDARD_INPUT and not (path.is_fifo() or path.is_char_device()):
            with open_input(path):
                pass
    for path in paths or [STANDARD_INPUT]:
        with open_input(path) as file:
            yield from split(file)


def split(file: BinaryIO) -> Iterator[bytes]:
    """A message that is over the limit comes out cut short, but still over it."""
    spread = _SpreadMessage()
    for line in _lines(file):
        if not (text := line.removeprefix(BOM).strip()):
            continue
        if spread.text and not spread.goes_on_with(text):
            yield from spread.break_off()
        is_object = text.startswith(b"{") and text.endswith(b"}") and text.count(b"{") == text.count(b"}")
        if not spread.text and (is_object or len(text) > MAX_MESSAGE_BYTES):
            yield text
        elif message := spread.add(line.removeprefix(BOM).rstrip()):
            yield message
    yield from spread.break_off()


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Whether they end in LF, CRLF or CR. Latin-1 takes each byte as it is."""
    with io.TextIOWrapper(file, "latin-1") as text:
        while line := text.readline(MAX_MESSAGE_BYTES + 8):
            if len(line) > MAX_MESSAGE_BYTES and not line.endswith("\n"):
                while (rest := text.readline(MAX_MESSAGE_BYTES)) and not rest.endswith("\n"):
                    pass
            yield line.encode("latin-1")


class _SpreadMessage:
    """Collects a message that may take several lines: indented JSON, or wrapped base64."""

    def __init__(self) -> None:
        # One buffer, because a list of millions of short lines takes thirty times their size.
        self.text = bytearray()
        self._depth = 0
        self._last = b""

    def goes_on_with(self, text: bytes) -> bool:
        if not self._depth:
            return not text.startswith((b"{", b"["))
        # A line that was cut short must not swallow the message after it.
        return not text.startswith(b"{") or self._last.endswith((b"[", b",", b":"))

    def add(self, line: bytes) -> bytes | None:
        """The whole message, once this line ends it."""
        self._last = line.lstrip()
        if len(self.text) <= MAX_MESSAGE_BYTES + 1:
            self.text += line
            self.text += b"\n"
        if self._depth or self._last.startswith((b"{", b"[")):
            self._depth += _depth_change(line)
            return self._take() if self._depth <= 0 else None
        return None if _WRAPPED_BASE64(self._last) else self._take()

    def break_off(self) -> Iterator[bytes]:
        if not (message := self._take()):
            return
        rest, swallowed = bytearray(), bytearray()
        for line in io.BytesIO(message):
            is_whole = bool(rest) and line.startswith(b"{") and not _depth_change(line)
            (swallowed if is_whole and message.startswith(b"{") else rest).extend(line)
        yield bytes(rest.removesuffix(b"\n"))
        yield from (line.removesuffix(b"\n") for line in io.BytesIO(swallowed))

    def _take(self) -> bytes:
        message = bytes(memoryview(self.text)[:-1])
        self.text, self._depth = bytearray(), 0
        return message


def _depth_change(line: bytes) -> int:
    change = 0
    for bare in outside_strings(line) if b'"' in line else [line]:
        change += bare.count(b"{") + bare.count(b"[") - bare.count(b"}") - bare.count(b"]")
    return change


async def stream_messages(paths: Sequence[Path]) -> AsyncIterator[bytes]:
    """Reads in a thread, so that a quiet pipe holds up nothing that is already in flight."""
    loop = asyncio.get_running_loop()
    ready: asyncio.Queue[bytes | Exception | None] = asyncio.Queue()
    room = threading.Semaphore(_READ_AHEAD)

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            try:
                for message in read_messages(paths):
                    room.acquire()
                    loop.call_soon_threadsafe(ready.put_nowait, message)
                loop.call_soon_threadsafe(ready.put_nowait, None)
            except Exception as error:
                loop.call_soon_threadsafe(ready.put_nowait, error)

    threading.Thread(target=read, daemon=True).start()
    taken = 0
    while (message := await ready.get()) is not None:
        if isinstance(message, Exception):
            raise message
        if (taken := taken + 1) == _READ_AHEAD // 2:
            room.release(taken)
            taken = 0
        yield message
