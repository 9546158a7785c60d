"""Parses YAML within limits. An alias counts as all that it stands for, or 700 bytes could mean gigabytes."""

import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent

from drasi_workflows.config.sections import Section, known_name
from drasi_workflows.errors import ConfigError
from drasi_workflows.text import printable

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 100
MAX_VALUES = 100_000
_MAX_DIGITS = 1000


def parse_yaml(text: str | bytes, source: str, section: type[Section]) -> list[Any]:
    """Its documents, one of which is to be read as `section`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    yaml.Composer = _CountingComposer
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(yaml.load_all(text))
    except _TooLarge as error:
        raise ConfigError(f"{source}: {error.cause(section)}") from None
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = printable(str(error.problem), 200)
        remedy = "Indent with spaces, not tabs." if "'\\t'" in problem else "Correct the YAML there."
        if (b"\xc2\xa0" in text) if isinstance(text, bytes) else ("\xa0" in text):
            remedy += " The file holds a non-breaking space, which YAML does not take for a space."
        raise ConfigError(f"{source}: {line}{problem}. {remedy}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
        problem = printable(str(error).partition("\n")[0], 200)
        raise ConfigError(f"{source}: {problem}. Save it as YAML, in UTF-8.") from None


class _TooLarge(Exception):
    def __init__(self, line: int, first_name: str | None) -> None:
        self._line, self._first_name = line, first_name

    def cause(self, section: type[Section]) -> str:
        """If the file does not even begin like the section, that says more than its size."""
        try:
            if self._first_name:
                known_name(self._first_name, section.names(), "name")
        except ValueError as error:
            return str(error)
        return (
            f"line {self._line}: with its aliases written out, the file has more than {MAX_VALUES:,} names "
            "and values, or 1 MiB. Use fewer aliases, or split it into several reactions."
        )


class _CountingComposer(Composer):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._values = self._characters = 0
        self._sizes: dict[Any, tuple[int, int]] = {}
        """The values and characters of each finished node that has an anchor."""
        self._first_name: str | None = None

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        values_before, characters_before = self._values, self._characters
        if self.depth == 1 and self._values == 1 and index is None and isinstance(event, ScalarEvent):
            self._first_name = event.value
        self._values += 1
        node = super().compose_node(parent, index)
        if isinstance(event, AliasEvent):
            # An alias inside its own anchor never ends.
            values, characters = self._sizes.get(node, (MAX_VALUES, 0))
            self._values += values - 1
            self._characters += characters
        else:
            self._characters += len(event.value) if isinstance(event, ScalarEvent) else 0
            if event.anchor is not None:
                self._sizes[node] = (self._values - values_before, self._characters - characters_before)
        if str(node.tag).endswith(":int") and len(node.value) > _MAX_DIGITS:
            raise ComposerError(None, None, f"a number has more than {_MAX_DIGITS} digits", event.start_mark)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise _TooLarge(event.start_mark.line + 1, self._first_name)
        return node
