"""What a type checker and an editor see of the kit."""

import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

from drasi_workflows import Decision, DrasiWorkflowsError, authoring, testing

ROOT = Path(__file__).parents[2]
PACKAGES = [authoring, testing]


def test_mypy_infers_every_result_and_finds_every_planted_mistake():
    app = Path(__file__).with_name("typed_app.py")
    others = [
        ROOT / f"examples/kit/{name}.py"
        for name in ("inbox", "values", "between_workflows", "client", "topics")
    ]
    command = [sys.executable, "-m", "mypy", "--strict", app, *others]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=280).stdout
    found = {(Path(file).name, int(line)) for file, line in re.findall(r"(?m)^(.+?):(\d+): error", report)}
    lines = enumerate(app.read_text().splitlines(), 1)
    planted = {(app.name, number) for number, line in lines if line.endswith("# wrong")}
    assert len(planted) > 15
    assert found == planted, report


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("drasi_workflows.")


def public_members(owner):
    members = {name: getattr(each, "fget", each) for name, each in vars(owner).items() if name[0] != "_"}
    members = {name: getattr(each, "__func__", each) for name, each in members.items()}
    return {name: each for name, each in members.items() if inspect.isfunction(each)}


def classes_in(hint):
    if isinstance(hint, list | tuple):
        return {each for part in hint for each in classes_in(part)}
    origin = typing.get_origin(hint) or hint
    return ({origin} if isinstance(origin, type) and is_ours(origin) else set()) | classes_in(
        list(typing.get_args(hint))
    )


def exported():
    return [getattr(package, name) for package in PACKAGES for name in package.__all__]


def test_every_type_that_reaches_a_user_is_exported():
    hints = []
    for each in filter(is_ours, exported()):
        functions = public_members(each).values() if isinstance(each, type) else [each]
        for function in filter(inspect.isfunction, functions):
            for form in (function, *typing.get_overloads(function)):
                hints += typing.get_type_hints(form).values()
        if isinstance(each, type) and each is not authoring.Machine:
            hints += typing.get_type_hints(each).values()
    errors = {each for each in vars(authoring.errors).values() if isinstance(each, type) and is_ours(each)}
    reached = classes_in(hints) | errors - {authoring.errors.ContinueAsNew, DrasiWorkflowsError}
    assert {each.__name__ for each in reached if each not in [*exported(), Decision]} == set()


def test_every_public_class_function_and_method_has_a_docstring():
    named = {each.__name__: each for each in exported() if inspect.isclass(each) or inspect.isfunction(each)}
    for owner in filter(inspect.isclass, list(named.values())):
        named |= {f"{owner.__name__}.{name}": each for name, each in public_members(owner).items()}
    # A dataclass without one gets its signature.
    assert [name for name, each in named.items() if (each.__doc__ or f"{name}(").startswith(f"{name}(")] == []
