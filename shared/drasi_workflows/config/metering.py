"""Bounds the time and memory that an expression may take on one row.

`[@, @]` doubles a value at no cost, because both halves are one object. The cost comes when something goes through
the value: a comparison, a function, a flattening, or writing it as JSON. So each of those first pays for the value's
full size from a budget, and so does each step. Work is counted and not timed, so that a row gets the same answer on
every machine and delivery.
"""

from typing import Any

from jmespath import visitor

from drasi_workflows.errors import Unusable

Node = dict[str, Any]

MAX_VALUE_DEPTH = 200

# All in one unit: reading a character of text.
_BUDGET = 64_000_000
_STEP = 32
_NEW_CONTAINER = 64
_VALUE = 8
_WRITING_FACTOR = 4

_WRITES_TEXT = {"to_string", "join"}
_READS_NOTHING = {"length", "type", "not_null", "to_array"}


def metered(node: Node) -> Node:
    """The node, made to pay for the values that it goes through."""
    kind, name = node["type"], node.get("value")
    is_call = kind == "function_expression" and name not in _READS_NOTHING
    if not is_call and kind not in ("comparator", "flatten", "expref"):
        return node
    weighed = written if is_call and name in _WRITES_TEXT else _read
    node = {**node, "children": [weighed(child) for child in node["children"]]}
    return {**node, "type": "join"} if is_call and name == "join" else node


def written(node: Node) -> Node:
    """The node, made to pay for turning its value into text."""
    return {"type": "weighed", "value": _WRITING_FACTOR, "children": [node]}


def _read(node: Node) -> Node:
    return {"type": "weighed", "value": 1, "children": [node]}


class MeteredInterpreter(visitor.TreeInterpreter):
    def __init__(self) -> None:
        super().__init__()
        self._visitors: dict[str, Any] = {}
        self.refill()

    def refill(self) -> None:
        self._left = _BUDGET

    def visit(self, node: Node, value: Any) -> Any:  # type: ignore[override]
        self._left -= _STEP
        if self._left < 0:
            raise _too_costly()
        kind = node["type"]
        if kind not in self._visitors:
            self._visitors[kind] = getattr(self, f"visit_{kind}")
        return self._visitors[kind](node, value)

    def visit_multi_select_list(self, node: Any, value: Any) -> Any:
        self._left -= _NEW_CONTAINER
        return super().visit_multi_select_list(node, value)

    def visit_multi_select_dict(self, node: Any, value: Any) -> Any:
        self._left -= _NEW_CONTAINER
        return super().visit_multi_select_dict(node, value)

    def visit_join(self, node: Node, value: Any) -> Any:
        separator, parts = (self.visit(child, value) for child in node["children"])
        if isinstance(separator, str) and isinstance(parts, list):
            self._pay(_WRITING_FACTOR * _text_size(separator) * len(parts))
        return self._functions.call_function("join", [separator, parts])  # type: ignore[attr-defined]

    def visit_weighed(self, node: Node, value: Any) -> Any:
        result = self.visit(node["children"][0], value)
        self._pay(node["value"] * _size(result, self._left // node["value"], MAX_VALUE_DEPTH))
        return result

    def _pay(self, cost: int) -> None:
        self._left -= cost
        if self._left < 0:
            raise _too_costly()


def _size(value: Any, limit: int, levels: int) -> int:
    """Counted only until it passes the limit."""
    kind = type(value)
    if kind is str:
        return _VALUE + _text_size(value)
    if kind is int:
        return _VALUE + int.bit_length(value) // 3
    if kind is not list and kind is not dict:
        return _VALUE
    if not levels:
        raise Unusable(f"the expression builds a value that nests more than {MAX_VALUE_DEPTH} levels")
    size = _VALUE + (sum(map(len, value)) if kind is dict else 0)
    for part in value.values() if kind is dict else value:
        size += _size(part, limit - size, levels - 1)
        if size > limit:
            break
    return size


def _text_size(text: str) -> int:
    # Beyond ASCII, a character takes up to four bytes, and more as an escape.
    return len(text) if text.isascii() else 4 * len(text)


def _too_costly() -> Unusable:
    return Unusable("the expression takes too much work or memory on this row. Simplify it.")
