"""Imports a workflow app for its workflows alone. No worker can start in this process afterwards."""

import importlib.util
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import sdk
from drasi_workflows.authoring.errors import for_log
from drasi_workflows.errors import InputError
from drasi_workflows.text import printable


class _WouldStart(BaseException):
    """Ends the import. What follows a start expects a worker to be running."""


def _refuse_start(_: WorkflowRuntime) -> None:
    raise _WouldStart if threading.current_thread() is threading.main_thread() else SystemExit


@dataclass(frozen=True)
class WorkflowApp:
    package: str
    runtimes: list[WorkflowRuntime]

    def runtime_of(self, workflow: str) -> WorkflowRuntime:
        """Any, if none has that workflow."""
        return max(self.runtimes, key=lambda runtime: sdk.has_workflow(runtime, workflow))


def load_app(name: str) -> WorkflowApp:
    """`name` is a Python file or a module. Its `if __name__ == "__main__":` does not run."""
    runtimes: list[WorkflowRuntime] = []
    initialize = WorkflowRuntime.__init__

    def collect(runtime: WorkflowRuntime, *arguments: Any, **options: Any) -> None:
        initialize(runtime, *arguments, **options)
        runtimes.append(runtime)

    patch.object(WorkflowRuntime, "start", _refuse_start).start()
    try:
        with patch.object(WorkflowRuntime, "__init__", collect), suppress(_WouldStart):
            spec = _find(name)
            # Its package may have imported it already.
            if spec.loader and (name.endswith(".py") or name not in sys.modules):
                # Unlike an import, this keeps a module that ends early. Its annotations are read from it later.
                module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{printable(name)} could not be imported: {for_log(error)}: {error}") from None
    if not runtimes:
        raise InputError(
            f"Importing {printable(name)} made no WorkflowRuntime. "
            "Name the file or module that registers the workflows, outside any function."
        )
    return WorkflowApp(Path(name).name.partition(".")[0], runtimes)


def _find(name: str) -> ModuleSpec:
    """With the import path that `python FILE` or `python -m MODULE` would have."""
    path = Path(name).resolve()
    if name.endswith(".py"):
        sys.path.insert(0, str(path.parent))
        spec = importlib.util.spec_from_file_location(path.stem, path) if path.is_file() else None
    else:
        sys.path.insert(0, str(Path.cwd()))
        spec = importlib.util.find_spec(name) if all(map(str.isidentifier, name.split("."))) else None
    if not spec:
        raise InputError(
            f"{printable(name)}: no such file or module. Name the workflow app, such as workflows.py."
        )
    return spec
