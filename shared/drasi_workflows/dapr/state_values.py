"""How a text travels through Dapr's state API, so that every store gives it back exactly. A stored format.

A text is sent as a JSON string, because Dapr rounds the large integers of any other JSON value. That is not
always enough:

- MongoDB's component quotes a string as Go does, which is no JSON if it holds, say, DEL.
- PostgreSQL's v1 component keeps JSONB, which has no NUL.
- With `primaryEncryptionKey`, Dapr drops the string's quotes and takes what is left for JSON.

So a text may be *wrapped*, as `{"drasi-base64":"..."}`. That is plain ASCII, and JSON with or without quotes
around it. A value shows whether it is wrapped, so a reader need not know what the writer chose.
"""

import base64
import re
from collections.abc import Callable

import msgspec

_OPENING, _CLOSING = '{"drasi-base64":"', '"}'
# In UTF-8, all but control characters and those beyond 16 bits, which Go may escape in ways that JSON lacks.
_HARMLESS_BYTES = bytes([*range(0x20, 0x7F), *range(0x80, 0xF0)])
_GO_STRING = re.compile(r'"(?:[^"\\]|\\[abfnrtv"\\]|\\x[0-7][0-9a-f]|\\u[0-9a-f]{4}|\\U[0-9a-f]{8})*+"')


class Wrapped(msgspec.Struct, gc=False):
    """A wrapped text, as an encrypted store returns it."""

    encoded: str = msgspec.field(name="drasi-base64")


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def needs_wrapping(text: str) -> bool:
    """Even for a store that keeps ordinary strings as they are."""
    try:
        return text.startswith(_OPENING) or bool(text.encode().translate(None, _HARMLESS_BYTES))
    except UnicodeEncodeError:
        return True


def wrap(text: str) -> str:
    return f"{_OPENING}{base64.b64encode(utf8(text)).decode()}{_CLOSING}"


def text_of(value: str | Wrapped) -> str:
    """Raises ValueError if the wrapping is broken."""
    if isinstance(value, str):
        if not value.startswith(_OPENING):
            return value
        value = _decode_wrapped(value)
    return base64.b64decode(value.encoded, validate=True).decode(errors="surrogatepass")


def text_of_bytes(body: bytes, *, may_lack_quotes: bool) -> str:
    """From a value as the store holds it, which may be no JSON. Raises ValueError if it is no text of ours."""
    try:
        value = _decode_value(body)
    except msgspec.DecodeError:
        # Release 0.1.0 wrapped nothing, and left these two forms behind.
        value = body.decode()
        if _GO_STRING.fullmatch(value):
            value = value[1:-1].encode("ascii", "backslashreplace").decode("unicode_escape")
        elif not may_lack_quotes:
            raise
    return text_of(value)


_decode_wrapped = msgspec.json.Decoder(Wrapped).decode
_decode_value: Callable[[bytes], str | Wrapped] = msgspec.json.Decoder(str | Wrapped).decode
