"""The input of a run that has more to know than the user's value. Every part is optional."""

from typing import Any

from drasi_workflows.errors import DrasiWorkflowsError

MARK = "drasi.snapshot"
VERSION = 1


def pack(**parts: Any) -> dict[str, Any]:
    return {MARK: VERSION, **parts}


def unpack(input: Any) -> dict[str, Any]:
    if not (isinstance(input, dict) and MARK in input):
        return {"value": input}
    if input[MARK] != VERSION:
        raise DrasiWorkflowsError(
            f"This instance was saved in format {input[MARK]!r}, and this release reads format {VERSION}. "
            "Upgrade drasi-workflows in every replica of the workflow app."
        )
    return input
