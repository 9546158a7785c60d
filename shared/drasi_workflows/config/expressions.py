"""JMESPath, checked at load, with `change()`, its names at the root, and the RFC's quoted forms."""

import re
from collections.abc import Callable
from typing import Any

import jmespath
from jmespath import exceptions, functions, lexer

from drasi_workflows.config.metering import MeteredInterpreter, Node, metered, written
from drasi_workflows.errors import Unusable
from drasi_workflows.rows import ABSENT, Row, follow
from drasi_workflows.text import quoted, suggestion

Context = Callable[[], dict[str, Any]]

MAX_LENGTH = 20_000
MAX_DEPTH = 100

CONTEXT_NAMES = frozenset(
    {"op", "key", "changeId", "queryId", "sequence", "sourceTimeMs", "data", "before", "after", "changes"}
    | {"addedResults", "updatedResults", "deletedResults"}
)
_FROM_BEFORE = frozenset({"before", "changes", "updatedResults"})
_SIGNATURES: dict[str, Any] = {
    **{name: entry["signature"] for name, entry in functions.Functions.FUNCTION_TABLE.items()},
    "change": (),
}
# These nodes give their own input to the first child only; the rest see that child's result.
_CHAINS = {"subexpression", "index_expression", "pipe", "projection", "value_projection", "filter_projection"}


class Expression:
    def __init__(self, text: str) -> None:
        """Raises ValueError, with the remedy, for an expression that could never work."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"the expression is longer than {MAX_LENGTH} characters. Shorten it.")
        try:
            parsed: Any = jmespath.compile(text).parsed
            self._tree: Any = _rewrite(parsed, _quoted_values(text), at_root=True, depth=0)
        except RecursionError:
            raise _too_deep() from None
        except exceptions.JMESPathError as error:
            where = f" at character {error.lex_position + 1}" if hasattr(error, "lex_position") else ""
            raise ValueError(
                f"{quoted(text)} is not valid JMESPath{where}. Check its brackets, and "
                "write numbers in backticks and text in single quotes: total > `100` && status == 'open'."
            ) from None
        self.text = text
        self.reads_before = _reads_before(self._tree)
        """Whether its result can depend on the values that the row had before an update."""
        self._written_tree = written(self._tree)
        self._interpreter = _Interpreter()

    def evaluate(self, row: Row, context: Context) -> Any:
        """The result is small enough to be written as JSON. Raises Unusable."""
        return self._run(self._written_tree, row, context)

    def holds(self, row: Row, context: Context) -> bool:
        """By JMESPath's rule, in which 0 is true."""
        value = self._run(self._tree, row, context)
        return not (value is None or value is False or value in ("", [], {}))

    def _run(self, tree: Node, row: Row, context: Context) -> Any:
        self._interpreter.begin(context)
        # JMESPath's own messages quote the row's values, so none of them is passed on.
        try:
            return self._interpreter.visit(tree, row)
        except exceptions.JMESPathTypeError as error:
            expected = " or ".join(error.expected_types)
            raise Unusable(f"{error.function_name}() got a value that is no {expected}") from None
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise Unusable(f"the expression does not fit this row ({type(error).__name__})") from None


class _Interpreter(MeteredInterpreter):
    def begin(self, context: Context) -> None:
        self.refill()
        self._make_context = context
        self._context: dict[str, Any] | None = None

    def context(self) -> dict[str, Any]:
        """Made once, because that compares whole rows and a projection may ask for each element."""
        self._context = self._context or self._make_context()
        return self._context

    def visit_change(self, node: Node, value: Any) -> Any:
        return self.context()

    def visit_context_name(self, node: Node, row: Row) -> Any:
        name = node["value"]
        return row[name] if name in row else self.context()[name]

    def visit_quoted_value(self, node: Node, row: Row) -> Any:
        name = node["value"]
        found = follow(row, name)
        if found is ABSENT:
            found = follow(self.context(), re.sub(r"^data\.(?=changes(\.|$))", "", name))
        if found is ABSENT:
            return name if " " in name and not name.startswith("data.") else None
        return found


def _quoted_values(text: str) -> set[str]:
    """The quoted names that are a whole value inside `{...}`."""
    tokens = list(lexer.Lexer().tokenize(text))
    return {
        token["value"]
        for previous, token, following in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if (previous["type"], token["type"]) == ("colon", "quoted_identifier")
        and following["type"] in ("comma", "rbrace")
    }


def _rewrite(node: Node, quoted_values: set[str], *, at_root: bool, depth: int) -> Node:
    """A checked copy: JMESPath caches and shares its trees."""
    if depth > MAX_DEPTH:
        raise _too_deep()
    kind, name = node["type"], node.get("value")
    if kind == "slice":
        if node["children"][2] == 0:
            raise ValueError("a slice cannot have a step of 0. Leave the step out.")
        return node
    if kind == "field" and at_root and name in CONTEXT_NAMES:
        return {**node, "type": "context_name"}
    if kind == "function_expression":
        _check_call(node["value"], len(node["children"]))
        if name == "change":
            return {**node, "type": "change"}
    if kind == "key_val_pair" and at_root:
        value = node["children"][0]
        if value["type"] == "field" and value["value"] in quoted_values:
            return {**node, "children": [{**value, "type": "quoted_value"}]}
    children = []
    for index, child in enumerate(node["children"]):
        keeps_input = kind != "expref" and (index == 0 or kind not in _CHAINS)
        children.append(_rewrite(child, quoted_values, at_root=at_root and keeps_input, depth=depth + 1))
    return metered({**node, "children": children})


def _reads_before(node: Node) -> bool:
    if node["type"] in ("context_name", "quoted_value"):
        return not _FROM_BEFORE.isdisjoint(node["value"].split("."))
    children = (child for child in node["children"] if isinstance(child, dict))
    return node["type"] == "change" or any(map(_reads_before, children))


def _check_call(name: str, given: int) -> None:
    if name not in _SIGNATURES:
        hint = suggestion(name, _SIGNATURES) or f" Use one of: {', '.join(sorted(_SIGNATURES))}."
        raise ValueError(f"JMESPath has no function {quoted(name)}.{hint}")
    signature = _SIGNATURES[name]
    open_ended = bool(signature and signature[-1].get("variadic"))
    if given < len(signature) or (given > len(signature) and not open_ended):
        least = "at least " if open_ended else ""
        raise ValueError(
            f"{name}() takes {least}{len(signature)} argument(s), not {given}. Correct the call."
        )


def _too_deep() -> ValueError:
    return ValueError(f"the expression nests deeper than {MAX_DEPTH} levels. Flatten it.")
