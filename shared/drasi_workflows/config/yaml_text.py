"""Parses YAML within limits. An alias counts as all that it stands for, or 700 bytes could mean gigabytes."""

import re
import warnings
from functools import partial
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent

from drasi_workflows.config.sections import Section, known_name
from drasi_workflows.text import printable

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 100
MAX_VALUES = 100_000
_MAX_DIGITS = 1000
# The parser quotes what it found: a duplicate's values, an alias, a tag. Any of them may be a password.
_values_of_duplicate = re.compile(r'(?s) with value ".*')
_quoted_words = re.compile(r"""(?s):? ?(?<!\w)(['"])(?!<|\\?.\1).*\1""")


class YamlReader:
    """For one configuration. The texts inside it, such as a query's, share its limits."""

    def __init__(self) -> None:
        self.values = self.characters = 0

    def read(self, text: str | bytes, section: type[Section]) -> list[Any]:
        """Its documents, one of which is to be read as `section`. Raises ValueError with the remedy."""
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth = MAX_DEPTH
        yaml.Composer = partial(_CountingComposer, self)  # type: ignore[assignment]
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(yaml.load_all(text))
        except _TooLarge as error:
            raise ValueError(error.cause(section)) from None
        except MarkedYAMLError as error:
            raise ValueError(_explained(error, text)) from None
        except (YAMLError, RecursionError) as error:
            problem = printable(str(error).partition("\n")[0], 200)
            raise ValueError(f"{problem}. Save it as YAML, in UTF-8.") from None
        except (ValueError, TypeError, LookupError, AssertionError):
            raise ValueError(
                "a value is not the date, number or other type that YAML takes it for. Put it in quotes."
            ) from None


def _explained(error: MarkedYAMLError, text: str | bytes) -> str:
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    number = error.problem_mark.line + 1 if error.problem_mark else 0
    problem = _without_values(str(error.problem))
    remedy = "Indent with spaces, not tabs." if "'\\t'" in problem else "Correct the YAML there."
    if any(line.lstrip().startswith("//") for line in text.splitlines()[max(0, number - 2) : number]):
        remedy = "Begin a comment with #. Only JSON in a query's string may have //."
    if "\xa0" in text:
        remedy += " The file holds a non-breaking space, which YAML does not take for a space."
    return f"line {number}: {problem}. {remedy}" if number else f"{problem}. {remedy}"


def _without_values(problem: str) -> str:
    if problem.startswith("found duplicate key"):
        return printable(_values_of_duplicate.sub("", problem), 200)
    return printable(_quoted_words.sub("", problem), 200)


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
    def __init__(self, total: YamlReader, loader: Any = None) -> None:
        super().__init__(loader)
        self._total = total
        self._values_at_start = total.values
        self._sizes: dict[Any, tuple[int, int]] = {}
        """The values and characters of each finished node that has an anchor."""
        self._first_name: str | None = None

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, total = self.parser.peek_event(), self._total
        values_before, characters_before = total.values, total.characters
        if (
            self.depth == 1
            and total.values == self._values_at_start + 1
            and index is None
            and isinstance(event, ScalarEvent)
        ):
            self._first_name = event.value
        total.values += 1
        node = super().compose_node(parent, index)
        if isinstance(event, AliasEvent):
            # An alias inside its own anchor never ends.
            values, characters = self._sizes.get(node, (MAX_VALUES, 0))
            total.values += values - 1
            total.characters += characters
        else:
            total.characters += len(event.value) if isinstance(event, ScalarEvent) else 0
            if event.anchor is not None:
                self._sizes[node] = (total.values - values_before, total.characters - characters_before)
        if str(node.tag).endswith(":int") and len(node.value) > _MAX_DIGITS:
            raise ComposerError(None, None, f"a number has more than {_MAX_DIGITS} digits", event.start_mark)
        if total.values > MAX_VALUES or total.characters > MAX_BYTES:
            raise _TooLarge(event.start_mark.line + 1, self._first_name)
        return node
