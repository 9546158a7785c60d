"""The one conversion that gives a stored value the type that its function declares."""

import copy
import dataclasses
import functools
import inspect
import math
import typing
from collections.abc import Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass
from types import SimpleNamespace, UnionType
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.errors import InvalidValue

_NO_DEFAULT: Any = inspect.Parameter.empty


def typed(value: Any, hint: Any, what: str, *, legacy: bool = False) -> Any:
    """With no annotation, or one that pydantic does not know, the value stays as it is.

    So does one that does not fit, in a `legacy` run: see `Run.is_legacy`.
    """
    if hint is Any:
        return value
    text = payloads.encoded(value, what, math.inf)
    return _typed_from(text, hint, what=what, legacy=legacy, otherwise=value)


def _typed_from(text: str, hint: Any, *, what: str, legacy: bool, otherwise: Any = None) -> Any:
    if hint is Any or not (adapter := _adapter(hint)):
        return otherwise
    try:
        return adapter.validate_json(text, by_name=True)
    except ValidationError as error:
        if legacy:
            return otherwise
        faults = [
            f"{payloads.field_name(each['loc'])}: {each['msg']}".removeprefix(": ")
            for each in error.errors()[:3]
        ]
        raise InvalidValue(f"{what} does not fit its type, {error.title}. {'; '.join(faults)}.") from None


@functools.lru_cache(maxsize=4096)
def _adapter(hint: Any) -> TypeAdapter[Any] | None:
    try:
        adapter = TypeAdapter[Any](hint)
    except PydanticUserError:
        return None
    return adapter if adapter.pydantic_complete else None


@dataclass(frozen=True, slots=True)
class Signature:
    """What a function declares of its input and result. Messages call it `label`."""

    label: str
    count: int | None = None
    """How many arguments it takes, if there is a limit."""
    input_type: Any = Any
    default: Any = _NO_DEFAULT
    result_type: Any = Any

    def check_input(self, value: Any, *, legacy: bool = False) -> int:
        """For the caller, before the call has any effect. Gives the size in bytes."""
        what = f"The input of {self.label}"
        text = payloads.encoded(value, what)
        if value is not None or self.default is _NO_DEFAULT:
            _typed_from(text, self.input_type, what=what, legacy=legacy)
        return len(text)

    def arguments(
        self, leading: tuple[Any, ...], value: Any, *trailing: Any, legacy: bool = False
    ) -> tuple[Any, ...]:
        """As many as the function takes, with `value` in its declared type."""
        if value is None and self.default is not _NO_DEFAULT and (self.default is None or not legacy):
            # Every replay would share a mutable one.
            value = copy.deepcopy(self.default)
        else:
            # Every release has refused an input that does not fit its model or dataclass.
            legacy = legacy and not _is_record(self.input_type)
            value = typed(value, self.input_type, f"The input of {self.label}", legacy=legacy)
        return (*leading, value, *trailing)[: self.count]

    def result(self, value: Any, *, legacy: bool = False) -> Any:
        return typed(value, self.result_type, f"The result of {self.label}", legacy=legacy)


def _is_record(hint: Any) -> bool:
    if typing.get_origin(hint) in (typing.Union, UnionType, list):
        return any(map(_is_record, typing.get_args(hint)))
    is_class = isinstance(hint, type) and not typing.get_origin(hint)
    return is_class and (issubclass(hint, BaseModel) or dataclasses.is_dataclass(hint))


@functools.lru_cache(maxsize=4096)
def signature_of(target: object, kind: str, name: str) -> Signature:
    """A name or a class declares nothing. The input comes after `context` or `flow`, and in a method after `self`."""
    label = f"the {kind} {name!r}"
    if isinstance(target, type) or not callable(target):
        return Signature(label)
    declared = inspect.signature(target)
    result = _result_of(_hint(target, declared.return_annotation))
    parameters = list(declared.parameters.values())
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return Signature(label, result_type=result)
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    input_at = 2 if kind in ("state", "RPC") else 1
    if len(positional) <= input_at:
        return Signature(label, count=len(positional), result_type=result)
    input = positional[input_at]
    return Signature(
        label,
        count=len(positional),
        input_type=_hint(target, input.annotation),
        default=input.default,
        result_type=result,
    )


def _hint(function: Callable[..., Any], annotation: Any) -> Any:
    """Each is resolved alone, since another may name what is imported only for the type checker."""
    if annotation in (inspect.Parameter.empty, None, "None"):
        return Any
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        names = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, names, include_extras=True)["it"]
    except NameError:
        return Any


def _result_of(hint: Any) -> Any:
    if (typing.get_origin(hint) or hint) in (Generator, Coroutine, Awaitable):
        hint = (Any, *typing.get_args(hint))[-1]
    return Any if hint in (None, type(None)) else hint
