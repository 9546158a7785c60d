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


def init(folder: Annotated[Path, typer.Argument()] = Path(), json: JsonOption = False) -> None:
    """Write a starter configuration, a workflow and some changes."""
    from drasi_workflows.cli.output import print_json

    label = printable(str(folder))
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise InputError(f"{label} already has {', '.join(taken)}. Nothing was written: name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes((Path(__file__).parent / "starter" / name).read_bytes())
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}. Name a folder that you can write to.") from None
    if json:
        print_json({"files": [str(folder / name) for name in _FILES]})
    else:
        print(f"Wrote {', '.join(_FILES)}. Next{'' if folder == Path() else f', in {label}'}:{_NEXT}")
