"""Turns users' values into what Dapr can store, and back into the types that they declared."""

import dataclasses
import functools
import inspect
import json
import typing
from collections.abc import Callable
from types import SimpleNamespace, UnionType
from typing import Any

from pydantic import BaseModel, TypeAdapter

MAX_BYTES = 1024 * 1024


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    advice = " Is a `yield from` missing?" if inspect.isgenerator(value) else ""
    raise TypeError(f"it holds a {type(value).__name__}.{advice}")


# The SDK's own settings, so that a length here is a length in the history.
_ENCODER = json.JSONEncoder(default=_plain)


def size(value: Any) -> int:
    return len(_ENCODER.encode(value))


def encoded(value: Any, what: str, max_bytes: int = MAX_BYTES) -> str:
    try:
        text = _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(
            f"{what} cannot be stored: {str(error).rstrip('.')}. "
            "Use JSON values, a dataclass of them, or a pydantic model."
        ) from None
    if len(text) > max_bytes:
        raise ValueError(
            f"{what} cannot be stored: it is {len(text):,} bytes, and the limit is {max_bytes:,}. "
            "Keep it in a store of your own and pass its key."
        )
    return text


def stored(value: Any, what: str) -> Any:
    """A copy as it would come back from storage, so that code sees the same with and without a snapshot."""
    return json.loads(encoded(value, what))


def _is_record(hint: Any) -> bool:
    if typing.get_origin(hint) in (typing.Union, UnionType, list):
        return any(map(_is_record, typing.get_args(hint)))
    is_class = isinstance(hint, type) and not typing.get_origin(hint)
    return is_class and (issubclass(hint, BaseModel) or dataclasses.is_dataclass(hint))


@functools.cache
def _signature(function: Callable[..., Any], input_at: int) -> tuple[int | None, TypeAdapter[Any] | None]:
    parameters = list(inspect.signature(function).parameters.values())
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None, None
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    hint: Any
    try:
        hint = typing.get_type_hints(function).get(positional[input_at].name)
    except (IndexError, NameError):
        hint = None
    return len(positional), TypeAdapter(hint) if _is_record(hint) else None


def invoke(function: Callable[..., Any], leading: tuple[Any, ...], value: Any, *trailing: Any) -> Any:
    """Passes as many arguments as the function takes, and `value` as the model or dataclass it declares."""
    count, adapter = _signature(function, len(leading))
    if adapter:
        value = adapter.validate_python(vars(value) if isinstance(value, SimpleNamespace) else value)
    return function(*(*leading, value, *trailing)[:count])
