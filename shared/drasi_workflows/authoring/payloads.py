"""Turns users' values into what Dapr can store. `signatures` turns them back."""

import dataclasses
import json
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from drasi_workflows.authoring.errors import InvalidValue
from drasi_workflows.authoring.sdk import AS_NAMESPACE

# For classes that users may also name with no type in brackets. Python has such defaults only from 3.13.
if TYPE_CHECKING:
    import typing_extensions

    Data = typing_extensions.TypeVar("Data", default=Any)
else:
    Data = TypeVar("Data")

MAX_BYTES = 1024 * 1024
Path = Sequence[str | int]

# The SDK's own settings, so that a length here is a length in the history.
_as_json = json.JSONEncoder().encode


class _Unstorable(Exception):
    pass


def field_name(path: Path) -> str:
    """Such as `lines[0].price`."""
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return name.removeprefix(".")[:200]


def _plain(value: Any, path: Path, mark: dict[str, bool]) -> Any:
    """`mark` goes into each outermost dataclass."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, SimpleNamespace):
        return _plain(vars(value), path, mark) | mark
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return _plain(fields, path, {}) | mark
    if isinstance(value, Mapping):
        return {_key(key, path): _plain(each, (*path, str(key)), mark) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(each, (*path, position), mark) for position, each in enumerate(value)]
        # A set has another order in every process.
        return items if isinstance(value, list | tuple) else sorted(items, key=_as_json)
    kind = type(value).__name__
    fault = f"{field_name(path) or 'it'} is {'an' if kind[0] in 'aeiouAEIOU' else 'a'} {kind}"
    if isinstance(value, Coroutine | Iterator):
        raise _Unstorable(f"{fault}. Is an `await` missing? Otherwise, give a list.")
    try:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", by_alias=True)
        return to_jsonable_python(value)
    except ValueError:
        raise _Unstorable(
            f"{fault}. Use JSON values, dataclasses, or types that pydantic can store."
        ) from None


def _key(key: Any, path: Path) -> Any:
    plain = _plain(key, path, {})
    if isinstance(plain, list | dict):
        raise _Unstorable(f"{field_name(path) or 'it'} has a {type(key).__name__} as a key. Use text.")
    return plain


def _text(value: Any) -> str:
    try:
        return _as_json(value)
    except TypeError:
        return _as_json(_plain(value, (), {}))


def size(value: Any) -> int:
    return len(_text(value))


def encoded(value: Any, what: str, max_bytes: float = MAX_BYTES) -> str:
    try:
        text = _text(value)
    except _Unstorable as error:
        raise InvalidValue(f"{what} cannot be stored: {error}") from None
    except (ValueError, RecursionError):
        raise InvalidValue(
            f"{what} cannot be stored: it holds itself, is nested too deeply, or has too long a number."
        ) from None
    if len(text) > max_bytes:
        raise InvalidValue(
            f"{what} cannot be stored: it is {len(text):,} bytes, and the limit is {max_bytes:,}. "
            "Keep it in a store of your own and pass its key."
        )
    return text


def stored(value: Any, what: str) -> Any:
    """A copy as it would come back from storage, so that code sees the same with and without a snapshot."""
    return json.loads(encoded(value, what))


def for_sdk(value: Any) -> Any:
    """For a value that `encoded` has accepted. Code with no annotation gets a dataclass as a namespace, as in Dapr."""
    try:
        _as_json(value)
    except TypeError:
        return _plain(value, (), {AS_NAMESPACE: True})
    return value
