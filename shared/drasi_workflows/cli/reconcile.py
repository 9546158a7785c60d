"""`reconcile`: compares a query's current result with the ledger and the engine."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from drasi_workflows.cli.common import (
    ConfigOption,
    ExitCode,
    JsonOption,
    QueryArgument,
    find_query,
    load_config,
    progress_bar,
    with_ledger,
)

if TYPE_CHECKING:
    from drasi_workflows.operations.reconcile import Finding
    from drasi_workflows.runtime.reaction import Reaction

_TABLE_ROWS = 100
_ADVICE = {
    "missing": "--apply acts on it as an add; --adopt only records it",
    "changed": "--apply acts on it as an update",
    "gone": "--apply acts on it as a delete",
    "failed": "--retry-failed starts its workflow again",
    "newer": "left alone: the ledger changed after this result was taken",
    "busy": "left alone: its own changes are under way",
    "no instance": "left alone: its workflow was purged, or never started",
    "damaged": "left alone: its record cannot be read, so restore it or erase it with `forget`",
    "not unique": "left alone: several rows have this key, so KeyField needs another column",
}


def reconcile(
    query: QueryArgument,
    source: Annotated[
        str,
        typer.Option(
            "--from", metavar="URL|FILE", help="Drasi's view, drasi-server's results, or JSON rows."
        ),
    ],
    apply: Annotated[bool, typer.Option("--apply", help="Act on missing, changed and gone rows.")] = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Record missing rows, and start nothing for them.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Start failed workflows again.")
    ] = False,
    rate: Annotated[float, typer.Option(min=0.01, help="Rows acted on per second, at most.")] = 200,
    allow_empty: Annotated[bool, typer.Option("--allow-empty", help="Accept a result with no rows.")] = False,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Find rows whose changes were missed. It only shows a plan unless told to act."""
    from drasi_workflows.cli.output import Table, print_json, tally
    from drasi_workflows.operations.reconcile import Reconciler, Remedies
    from drasi_workflows.operations.result_set import read_result_set

    loaded = load_config(config)
    chosen = find_query(loaded, query)
    states, outcomes, shown = Counter[str](), Counter[str](), list[tuple[str, str, str]]()

    async def work(reaction: "Reaction") -> None:
        with progress_bar() as progress:
            bar = progress.add_task("Reconciling", total=None)

            def report(finding: "Finding") -> None:
                progress.advance(bar, finding.state != "gone")
                states[finding.state] += 1
                done = [f"{d.outcome} ({d.reason})" if d.reason else d.outcome for d in finding.done]
                outcomes.update(decision.outcome for decision in finding.done)
                if finding.state == "in step":
                    return
                if json:
                    print_json(
                        {
                            "query": chosen.id,
                            "key": finding.key,
                            "state": finding.state,
                            "steps": finding.done,
                        }
                    )
                elif len(shown) < _TABLE_ROWS:
                    shown.append((finding.key, finding.state, "; ".join(done) or _ADVICE[finding.state]))

            async with read_result_set(chosen, source, allow_empty=allow_empty) as result:
                progress.update(bar, total=len(result.names))
                if result.keyless:
                    states["without a key"] = result.keyless
                await Reconciler(reaction, chosen, result, Remedies(apply, adopt, retry_failed, rate)).run(
                    report
                )

    with_ledger(loaded, work)
    Table(("KEY", "STATE", "DONE" if outcomes else "PLAN")).print(sorted(shown, key=lambda row: row[::-1]))
    if len(shown) == _TABLE_ROWS:
        print(f"Only the first {_TABLE_ROWS} are shown. --json shows all.")
    typer.echo(f"Rows: {tally(states)}. Done: {tally(outcomes)}.", err=json)
    raise typer.Exit(ExitCode.PARKED if outcomes["park"] else ExitCode.DONE)
