"""The options, exit codes and set-up that several commands share."""

import os
from collections.abc import Awaitable, Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from drasi_workflows.errors import InputError
from drasi_workflows.text import quoted, suggestion

if TYPE_CHECKING:
    from rich.progress import Progress

    from drasi_workflows.config import Config, Query
    from drasi_workflows.runtime.reaction import Reaction

T = TypeVar("T")


class ExitCode(IntEnum):
    DONE = 0
    PARKED = WOULD_BREAK = 1
    BAD_INPUT = 2
    UNREACHABLE = 3


ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The Reaction file. Default: REACTION_CONFIG, then reaction.yaml."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
QueryArgument = Annotated[str, typer.Argument(metavar="QUERY", help="A query's id.")]
KeyArgument = Annotated[
    str,
    typer.Argument(
        metavar="KEY",
        help="The row's key. Join several columns with ':'.",
        callback=lambda key: os.fsencode(key).decode(errors="replace"),
    ),
]
PathsArgument = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[CONFIG] [FILE...]", help="Messages come from the files, or from standard input."
    ),
]


def load_config(path: Path | None) -> "Config":
    from drasi_workflows.config import load_drasi_environment, load_file, settings

    named = path or os.environ.get(settings.REACTION_CONFIG)
    under_drasi = settings.DRASI_PUBSUB in os.environ or settings.DRASI_QUERY_FOLDER in os.environ
    if not named and under_drasi:
        return load_drasi_environment()
    return load_file(named or settings.DEFAULT_CONFIG_FILE)


def config_and_files(option: Path | None, paths: Sequence[Path] | None) -> tuple["Config", Sequence[Path]]:
    """The first path is the configuration, unless that is named elsewhere and the path looks like messages."""
    from drasi_workflows.config import settings

    paths = paths or []
    if option or not paths:
        return load_config(option), paths
    suffix = paths[0].suffix.lower()
    named_elsewhere = bool(os.environ.get(settings.REACTION_CONFIG))
    if (
        (named_elsewhere and suffix not in (".yaml", ".yml"))
        or suffix in (".jsonl", ".ndjson")
        or str(paths[0]) == "-"
    ):
        return load_config(None), paths
    return load_config(paths[0]), paths[1:]


def find_query(config: "Config", id: str) -> "Query":
    if id not in config.queries:
        hint = suggestion(id, config.queries) or f" It has: {', '.join(list(config.queries)[:20])}."
        raise InputError(f"{config.source} has no query {quoted(id)}.{hint}")
    return config.queries[id]


def progress_bar() -> "Progress":
    """On standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def with_ledger(config: "Config", work: Callable[["Reaction"], Awaitable[T]]) -> T:
    """For the operators' commands, which fail at once if Dapr is not reachable."""
    import asyncio

    from drasi_workflows.runtime.reaction import Reaction

    async def connected() -> T:
        reaction = Reaction(config)
        try:
            assert reaction.ledger
            await reaction.check()
            return await work(reaction)
        finally:
            await reaction.close()

    return asyncio.run(connected())
