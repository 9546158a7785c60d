"""The kinds of value that the document holds. Each error is a ValueError that gives the remedy."""

import re
from datetime import date, datetime
from math import inf
from typing import Annotated, Any, get_args

from pydantic import PlainValidator

from drasi_workflows.config.expressions import Expression
from drasi_workflows.config.sections import known_name
from drasi_workflows.text import Secret

_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
_DURATION_PART = r"(\d{1,9}(?:\.\d{1,9})?) *(ms|s|m|h)"


def one_of(literal: Any) -> PlainValidator:
    return PlainValidator(lambda given: known_name(_text(given), get_args(literal), "value"))


def _text(given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise ValueError("this must be text. Put it in quotes.")
    return str(given)


def name(given: Any) -> str:
    text = given if isinstance(given, Secret) else _text(given).strip()
    if not text or len(text) > 200 or not text.isprintable():
        raise ValueError("this must be a name of 1 to 200 printable characters.")
    return text


def _names(given: Any) -> tuple[str, ...]:
    return tuple(map(name, given if isinstance(given, list) else [given]))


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


def _expression(given: Any) -> Expression:
    return Expression(_text(given))


def _switch(given: Any) -> bool:
    word = str(given).strip().lower() if isinstance(given, str | bool) else ""
    if word not in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError("this must be true or false.")
    return word in ("true", "yes", "on")


def _rate(given: Any) -> float:
    try:
        if not isinstance(given, bool) and 0 < float(given) < inf:
            return float(given)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("this must be a number above 0, such as 50. Leave it out for no limit.")


def _generation(given: Any) -> int:
    digits = str(given).removesuffix(".0") if isinstance(given, int | float | str) else ""
    if not re.fullmatch(r"[1-9][0-9]{0,8}", digits):
        raise ValueError("this must be a whole number from 1 up.")
    return int(digits)


Name = Annotated[str, PlainValidator(name)]
Names = Annotated[tuple[str, ...], PlainValidator(_names)]
IdPrefix = Annotated[str, PlainValidator(_id_prefix)]
DurationMs = Annotated[int, PlainValidator(_duration_ms)]
TimeMs = Annotated[int, PlainValidator(_time_ms)]
JmesPath = Annotated[Expression, PlainValidator(_expression)]
Switch = Annotated[bool, PlainValidator(_switch)]
Rate = Annotated[float, PlainValidator(_rate)]
Generation = Annotated[int, PlainValidator(_generation)]
