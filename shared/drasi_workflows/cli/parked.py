"""`parked`: lists, shows, retries and drops what could not be applied."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drasi_workflows.cli.common import ConfigOption, ExitCode, JsonOption, load_config, with_ledger
from drasi_workflows.errors import InputError
from drasi_workflows.text import printable, quoted

if TYPE_CHECKING:
    from drasi_workflows.runtime.reaction import Reaction
    from drasi_workflows.store.parked import Parked

app = typer.Typer(help="List, show, retry or drop what could not be applied.", no_args_is_help=True)

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID...]")]
All = Annotated[bool, typer.Option("--all", help="Every entry, oldest first.")]
QueryFilter = Annotated[str | None, typer.Option(help="Only this query's entries.")]

_TABLE_ROWS = 100
_ROWS_PER_WRITE = 500


@app.command("list")
def list_entries(
    query: QueryFilter = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Default: 100 in a table, all with --json.")
    ] = None,
    all: All = False,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """List the entries, oldest first."""
    from drasi_workflows.cli.output import Table, print_json

    most = limit or (None if all or json else _TABLE_ROWS)
    table = Table(("ID", "PARKED", "QUERY", "KEY", "REASON"))

    def write(rows: list[dict[str, Any]]) -> None:
        print_json(*rows) if json else table.print(list(row.values()) for row in rows)
        rows.clear()

    async def work(reaction: "Reaction") -> None:
        count, rows = 0, list[dict[str, Any]]()
        async for entry in _chosen(reaction, None, query):
            if (count := count + 1) > (most or count):
                break
            rows.append(_summary(entry))
            if len(rows) == _ROWS_PER_WRITE:
                write(rows)
        write(rows)
        if not json and (count == 0 or count > (most or count)):
            print("There are more: add --all." if count else "Nothing is parked.")

    with_ledger(load_config(config), work)


@app.command()
def show(
    ids: Ids = None,
    all: All = False,
    query: QueryFilter = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Show entries with their original content."""
    from drasi_workflows.cli.output import as_json, print_json

    async def work(reaction: "Reaction") -> None:
        async for entry in _chosen(reaction, ids, query):
            details = _summary(entry) | _content(entry)
            if json:
                print_json(details)
            else:
                for name, value in details.items():
                    if value is not None:
                        print(f"{name}: {printable(value if isinstance(value, str) else as_json(value))}")
                print()

    _require_choice(ids, all)
    with_ledger(load_config(config), work)


@app.command()
def retry(
    ids: Ids = None,
    all: All = False,
    query: QueryFilter = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Take entries through the present configuration. A change is applied once, and never over a newer one."""
    from drasi_workflows.operations import retry as operation

    counts = _for_each(ids, all, query, config, json, operation.retry)
    raise typer.Exit(ExitCode.PARKED if counts["parked again"] or counts["kept"] else ExitCode.DONE)


@app.command()
def drop(
    ids: Ids = None,
    all: All = False,
    query: QueryFilter = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Delete entries for good."""

    async def remove(reaction: "Reaction", entry: "Parked") -> tuple[str, str | None]:
        return "dropped" if await reaction.parked.remove(entry) else "parked again", None

    _for_each(ids, all, query, config, json, remove)


def _for_each(
    ids: list[str] | None,
    all: bool,
    query: str | None,
    config: Path | None,
    json: bool,
    act: Callable[["Reaction", "Parked"], Awaitable[tuple[str, str | None]]],
) -> Counter[str]:
    from drasi_workflows.cli.output import print_json, tally
    from drasi_workflows.transports.pump import pump

    counts = Counter[str]()

    async def work(reaction: "Reaction") -> None:
        async def one(entry: "Parked") -> None:
            result, reason = await act(reaction, entry)
            counts[result] += 1
            if json:
                print_json({"id": entry.id, "result": result, "reason": reason})
            elif reason and counts[result] <= _TABLE_ROWS:
                print(f"{entry.id}  {result}: {printable(reason)}")

        await pump(_chosen(reaction, ids, query), one)

    _require_choice(ids, all)
    with_ledger(load_config(config), work)
    if not json:
        print(f"Done: {tally(counts)}.")
    return counts


def _require_choice(ids: list[str] | None, all: bool) -> None:
    if bool(ids) == all:
        raise InputError("Give either the ids of entries or --all. `drasi-workflows parked list` shows them.")


async def _chosen(reaction: "Reaction", ids: list[str] | None, query: str | None) -> AsyncIterator["Parked"]:
    parked = reaction.parked
    if ids:
        found = {id: await parked.get(id.strip().lower()) for id in ids}
        if unknown := [id for id, entry in found.items() if entry is None]:
            raise InputError(
                f"Nothing is parked as {quoted(unknown[0])}. `drasi-workflows parked list` shows the ids."
            )
        for entry in sorted(filter(None, found.values()), key=lambda entry: entry.ordinal):
            yield entry
        return
    async with aclosing(parked.entries()) as entries:
        async for entry in entries:
            if query in (None, entry.query):
                yield entry


def _summary(entry: "Parked") -> dict[str, Any]:
    from drasi_workflows.timing import iso_time

    when = iso_time(entry.parked_ms)
    return {"id": entry.id, "parkedAt": when, "query": entry.query, "key": entry.key, "reason": entry.reason}


def _content(entry: "Parked") -> dict[str, Any]:
    if change := entry.change:
        place = {"sequence": change.sequence, "sourceTimeMs": change.time_ms}
        return {"content": {"op": change.op, **place, "before": change.before, "after": change.after}}
    try:
        return {"content": (entry.content or b"").decode()}
    except UnicodeDecodeError:
        return {"content": None, "contentBase64": entry.content}
