"""What every mapping of the document has in common: names in any letter case, and mistakes that say where."""

from collections.abc import Iterable
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic.alias_generators import to_pascal

from drasi_workflows.text import printable, quoted, suggestion

T = TypeVar("T")


class Mistake(ValueError):
    def __init__(self, place: str, remedy: str) -> None:
        super().__init__(f"{printable(place, 300)}: {remedy}" if place else remedy)


class Section(BaseModel):
    """Its validators raise ValueError with the remedy. pydantic adds the place."""

    # Only the whole document's validator is needed, and building one for each class slows start-up.
    model_config = ConfigDict(alias_generator=to_pascal, defer_build=True)

    @classmethod
    def names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return text

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        given = cls._from_text(given) if isinstance(given, str) else given
        names = cls.names()
        if not isinstance(given, dict | None):
            raise ValueError(f"this must be a mapping, with names such as {names[-1]}.")
        spelt = without_repeats(
            (known_name(str(name), names, "name"), value) for name, value in (given or {}).items()
        )
        # An empty prefix overrides an inherited one. Any other empty value is the same as none.
        written = {
            name: value
            for name, value in spelt.items()
            if value is not None and (value != "" or name == "InstanceIdPrefix")
        }
        try:
            return validate(written)
        except ValidationError as error:
            # pydantic goes by the order of the fields. The user is told the first mistake in the file.
            first: Any = min(error.errors(), key=lambda each: list(written).index(str(each["loc"][0])))
            raise ValidationError.from_exception_data(error.title, [first]) from None


def mistake_of(error: ValidationError) -> Mistake:
    first = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
    return Mistake(place.removeprefix("."), str(first["ctx"]["error"]))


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
