"""Reads a mapping into a class that declares its options. Names match in any letter case."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Generic, Self, TypeVar, overload

from drasi_workflows.text import printable, quoted, suggestion

T = TypeVar("T")


class Mistake(ValueError):
    def __init__(self, place: str, remedy: str) -> None:
        super().__init__(f"{printable(place, 300)}: {remedy}" if place else remedy)
        self.place = place
        self.remedy = remedy


def read_at(place: str, read: Callable[[Any], T], given: Any) -> T:
    """A reader raises ValueError with the remedy. This adds where."""
    try:
        return read(given)
    except Mistake as inner:
        raise Mistake(
            place + ("" if inner.place.startswith("[") else ".") + inner.place, inner.remedy
        ) from None
    except ValueError as error:
        raise Mistake(place, str(error)) from None


def known_name(given: str, known: Iterable[str], what: str) -> str:
    """The known spelling of a name in any letter case."""
    names = {name.lower(): name for name in known}
    if given.strip().lower() in names:
        return names[given.strip().lower()]
    hint = suggestion(given, names.values()) or f" Use one of: {', '.join(names.values())}."
    raise ValueError(f"unknown {what} {quoted(given)}.{hint}")


def without_repeats(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{quoted(name)} is given twice. Remove one.")
        found[name] = value
    return found


class Option(Generic[T]):
    @overload
    def __init__(self: "Option[T | None]", read: Callable[[Any], T]) -> None: ...
    @overload
    def __init__(self, read: Callable[[Any], T], default: T) -> None: ...
    def __init__(self, read: Callable[[Any], Any], default: Any = None) -> None:
        self.read = read
        self._default: T = default

    def __set_name__(self, _: type, attribute: str) -> None:
        self.attribute = attribute

    def __get__(self, section: "Section", _: type) -> T:
        value: T = section.given.get(self.attribute, self._default)
        return value


class Section:
    def __init__(self, given: dict[str, Any] | None = None) -> None:
        self.given = given or {}
        """What the user wrote, by attribute."""

    @classmethod
    def names(cls) -> list[str]:
        return list(cls._options())

    @classmethod
    def read(cls, given: Any) -> Self:
        given = cls._from_text(given) if isinstance(given, str) else given
        options = cls._options()
        if not isinstance(given, dict | None):
            raise ValueError(f"this must be a mapping, with names such as {cls.names()[-1]}.")
        written = without_repeats(
            (known_name(str(name), options, "name"), value) for name, value in (given or {}).items()
        )
        # An empty prefix overrides an inherited one. Any other empty value is the same as none.
        return cls(
            {
                options[name].attribute: read_at(name, options[name].read, value)
                for name, value in written.items()
                if value is not None and (value != "" or name == "InstanceIdPrefix")
            }
        )

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return text

    @classmethod
    def _spell(cls, attribute: str) -> str:
        return attribute.title().replace("_", "")

    @classmethod
    @cache
    def _options(cls) -> dict[str, Option[Any]]:
        members = (member for base in reversed(cls.__mro__) for member in vars(base).values())
        return {cls._spell(member.attribute): member for member in members if isinstance(member, Option)}
