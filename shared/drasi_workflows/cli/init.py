"""`init`: writes a starter that runs."""

from pathlib import Path
from typing import Annotated

import typer

from drasi_workflows.cli.common import JsonOption
from drasi_workflows.errors import InputError
from drasi_workflows.text import printable

_FILES = ("reaction.yaml", "workflows.py", "changes.jsonl")
_NEXT = """
  drasi-workflows plan reaction.yaml changes.jsonl   # what would happen
  drasi-workflows dev workflows.py                   # a local Dapr, and the workflow
  drasi-workflows run reaction.yaml changes.jsonl    # for real, in a second terminal"""
_NEXT_FOR_FUNCTIONS = """
  pip install -r requirements.txt pytest
  pytest                                                # the workflow, in a sandbox
  drasi-workflows dev workflows.py                      # a local Dapr, and the workflow
  azurite --inMemoryPersistence --skipApiVersionCheck   # the queue, in a second terminal
  func start                                            # the function app, in a third"""


def init(
    folder: Annotated[Path, typer.Argument()] = Path(),
    functions: Annotated[
        bool, typer.Option("--functions", help="Add a function app, a test, and the files that deploy them.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Write a starter configuration, a workflow and some changes."""
    from drasi_workflows.cli.function_project import PROGRAMS, project_files
    from drasi_workflows.cli.output import print_json

    label = printable(str(folder))
    files = {name: (Path(__file__).parent / "starter" / name).read_bytes() for name in _FILES}
    if functions:
        files |= project_files()
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{label} already has {_listed(taken)}. Nothing was written: name another folder.")
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            if name in PROGRAMS:
                (folder / name).chmod(0o755)
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}. Name a folder that you can write to.") from None
    if json:
        print_json({"files": [str(folder / name) for name in files]})
    else:
        where = "" if folder == Path() else f", in {label}"
        print(f"Wrote {_listed(list(files))}. Next{where}:{_NEXT_FOR_FUNCTIONS if functions else _NEXT}")


def _listed(names: list[str]) -> str:
    """A folder stands for its files."""
    return ", ".join(dict.fromkeys("".join(name.partition("/")[:2]) for name in names))
