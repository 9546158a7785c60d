"""The kinds of value that the document holds. Each error is a ValueError that gives the remedy."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, PlainValidator

from drasi_workflows.config.expressions import Expression
from drasi_workflows.text import quoted, suggestion

_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
_DURATION_PART = r"(\d{1,9}(?:\.\d{1,9})?) *(ms|s|m|h)"


def known_name(given: str, known: Iterable[str], what: str) -> str:
    """The known spelling of a name in any letter case."""
    names = {name.lower(): name for name in known}
    if given.strip().lower() in names:
        return names[given.strip().lower()]
    hint = suggestion(given, names.values()) or f" Use one of: {', '.join(names.values())}."
    raise ValueError(f"unknown {what} {quoted(given)}.{hint}")


def any_case(literal: Any) -> BeforeValidator:
    return BeforeValidator(lambda given: known_name(_text(given), get_args(literal), "value"))


def _text(given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise ValueError("this must be text. Put it in quotes.")
    return str(given)


def _name(given: Any) -> str:
    name = _text(given).strip()
    if not name or len(name) > 200 or not name.isprintable():
        raise ValueError("this must be a name of 1 to 200 printable characters.")
    return name


def _names(given: Any) -> tuple[str, ...]:
    return tuple(map(_name, given if isinstance(given, list) else [given]))


def _id_prefix(given: Any) -> str:
    prefix = _text(given)
    if not re.fullmatch(r"[A-Za-z0-9_-]{0,40}", prefix):
        raise ValueError('Dapr limits its ids: use up to 40 letters, digits, "-" and "_", such as "order-".')
    return prefix


def _duration_ms(given: Any) -> int:
    text = str(given).strip().lower() if isinstance(given, str | int | float) else ""
    if text != "0" and not re.fullmatch(f"({_DURATION_PART} *){{1,4}}", text):
        raise ValueError('this must be a duration with a unit, such as "250ms", "30s" or "5m".')
    return round(sum(float(number) * _UNIT_MS[unit] for number, unit in re.findall(_DURATION_PART, text)))


def _time_ms(given: Any) -> int:
    try:
        time = datetime.fromisoformat(given.isoformat() if isinstance(given, date) else given.strip().upper())
    except (ValueError, AttributeError):
        time = None
    if time is None or time.tzinfo is None:
        raise ValueError('this must be a time with its zone, such as "2027-01-02T12:00:00Z".')
    return round(time.timestamp() * 1000)


Name = Annotated[str, PlainValidator(_name)]
Names = Annotated[tuple[str, ...], PlainValidator(_names)]
IdPrefix = Annotated[str, PlainValidator(_id_prefix)]
DurationMs = Annotated[int, PlainValidator(_duration_ms)]
TimeMs = Annotated[int, PlainValidator(_time_ms)]
Compiled = Annotated[Expression, PlainValidator(lambda given: Expression(_text(given)))]
