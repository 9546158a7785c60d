"""A row's key, and the instance ids made from it. Stored data depends on these: they may never change."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any
from unicodedata import ucd_3_2_0

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.config import Action, Query
from drasi_workflows.errors import Unusable
from drasi_workflows.rows import ABSENT, follow
from drasi_workflows.text import quoted, suggestion

MAX_KEY_LENGTH = 4096
_COLUMNS_TO_SUGGEST = 200
_MAX_ID_BYTES = 64
_HASH_LENGTH = 16
_NO_OBJECT = "bad row: it is no JSON object"
_is_plain_id = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch


def row_key(query: Query, row: Any) -> str:
    """A query with no key column has one row, whose key is the query's id."""
    if query.key_fields:
        return key_of(row, query.key_fields)
    if not isinstance(row, dict):
        raise Unusable(_NO_OBJECT)
    return query.id


def key_of(row: Any, fields: tuple[str, ...]) -> str:
    if len(fields) == 1:
        return _part(row, fields[0])
    return ":".join(_part(row, field).replace("%", "%25").replace(":", "%3A") for field in fields)


def _part(row: Any, field: str) -> str:
    if not isinstance(row, dict):
        raise Unusable(_NO_OBJECT)
    value = row[field] if field in row else follow(row, field)
    if isinstance(value, str):
        if len(value) > MAX_KEY_LENGTH:
            raise Unusable(f"bad key: KeyField {quoted(field)} is longer than {MAX_KEY_LENGTH} characters")
        return value
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if value is ABSENT:
        raise Unusable(_missing_key(field, tuple(name[:80] for name in islice(row, _COLUMNS_TO_SUGGEST))))
    if value is None:
        raise Unusable(f"null key: KeyField {quoted(field)} is null in this row")
    raise Unusable(f"bad key: KeyField {quoted(field)} holds a list or an object. Name a value inside it.")


# A wrong KeyField fails every row of a message alike, and the search for a similar name is slow.
@lru_cache(maxsize=32)
def _missing_key(field: str, columns: tuple[str, ...]) -> str:
    hint = suggestion(field, columns) or " Return it from the query, or correct KeyField."
    return f"missing key: the row has no KeyField {quoted(field)}.{hint}"


def instance_id(query: Query, action: Action, change: Change) -> str:
    if action.by_key:
        return key_id(action.id_prefix, change.key)
    # A version 8 UUID. A retry of the change gets the same one.
    h = digest(query.reaction, query.id, change.key, change.id, action.index)
    return f"{h[:8]}-{h[8:12]}-8{h[13:16]}-a{h[17:20]}-{h[20:]}"


def key_id(prefix: str, key: str) -> str:
    whole = prefix + key
    if _is_plain_id(whole) or (
        0 < len(whole.encode()) <= _MAX_ID_BYTES and all(map(_is_id_character, whole))
    ):
        return whole
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", key).strip("-")
    return f"{(prefix + slug)[: _MAX_ID_BYTES - _HASH_LENGTH - 1]}-{digest(key)[:_HASH_LENGTH]}"


def suffixed_id(id: str, number: int) -> str:
    """Stands in for an id that cannot safely be used again. The digest keeps it apart from every key's own."""
    return key_id("", f"{id}-r{number}-{digest(id)[:8]}")


def _is_id_character(character: str) -> bool:
    # Dapr allows Unicode letters and digits. A fixed Unicode version gives one answer on every Python.
    return character in "_-" or ucd_3_2_0.category(character) in ("Lu", "Ll", "Lt", "Lo", "Nd")
