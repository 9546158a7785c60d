"""Finds a missing `await` in a workflow's source, before the workflow runs.

A helper that is called and dropped runs no code at all, so nothing else could notice it.
"""

import ast
import inspect
import textwrap
import typing
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from drasi_workflows.authoring.machines.machine import Definition
from drasi_workflows.authoring.replay.awaiting import not_awaited
from drasi_workflows.authoring.replay.flow import Flow


def refuse_forgotten_calls(workflow: Any) -> None:
    """Reads a function or a machine's methods, and the helpers that they call by name."""
    machine = workflow if isinstance(workflow, type) else None
    unread = Definition(machine).methods() if machine else [workflow]
    seen = set(unread)
    while unread:
        function = inspect.unwrap(unread.pop())
        if not (tree := _source_of(function)):
            continue
        names = _names_in(function, tree) | {"flow": Flow, "self": machine}
        inner_helpers = _inner_helpers(tree)
        for call in _dropped_calls(tree):
            if _waits(_named(call.func, names)) or ast.unparse(call.func) in inner_helpers:
                place = (
                    f"{function.__code__.co_filename}:{function.__code__.co_firstlineno + call.lineno - 1}"
                )
                raise TypeError(f"{place}: {not_awaited(ast.unparse(call.func))}")
        called = [_named(node.func, names) for node in ast.walk(tree) if isinstance(node, ast.Call)]
        helpers = {each for each in called if _waits(each) and _is_users(each)} - seen
        seen |= helpers
        unread.extend(helpers)


def _source_of(function: Any) -> ast.AST | None:
    with suppress(OSError, SyntaxError):
        if isinstance(function, FunctionType) and function.__name__ != "<lambda>":
            return ast.parse(textwrap.dedent(inspect.getsource(function)))
    return None


def _names_in(function: FunctionType, tree: ast.AST) -> dict[str, Any]:
    """What the names stand for that the function does not bind itself."""
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        names[name] = None
        with suppress(ValueError):
            names[name] = cell.cell_contents
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names[name] = None
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) if name != function.__name__:
                names[name] = None
    return names


def _inner_helpers(tree: ast.AST) -> set[str]:
    """The names that an `async def` inside the function binds, and nothing else does."""
    helpers, others = set[str](), set[str]()
    for node in ast.walk(tree):
        match node:
            case ast.AsyncFunctionDef(name=name, decorator_list=[], col_offset=indent) if indent:
                helpers.add(name)
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.FunctionDef(name=name):
                others.add(name)
    return helpers - others


def _dropped_calls(tree: ast.AST) -> Iterator[ast.Call]:
    """Those that are a whole statement, or are only tested for truth."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.Expr(value=ast.Call() as call)
                | ast.If(test=ast.Call() as call)
                | ast.While(test=ast.Call() as call)
                | ast.UnaryOp(op=ast.Not(), operand=ast.Call() as call)
            ):
                yield call


def _named(node: ast.expr, names: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute) and isinstance(owner := _named(node.value, names), type | ModuleType):
        return inspect.getattr_static(owner, node.attr, None)
    return names.get(node.id) if isinstance(node, ast.Name) else None


def _waits(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    if _is_users(function):
        return inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function)
    return typing.get_origin(function.__annotations__.get("return")) is Coroutine


def _is_users(function: FunctionType) -> bool:
    return function.__module__ != Flow.__module__
