"""`replay`: finds the running instances that new code would break, before it is deployed."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from drasi_workflows.cli.common import ExitCode, JsonOption, progress_bar
from drasi_workflows.errors import InputError
from drasi_workflows.text import quoted

if TYPE_CHECKING:
    from drasi_workflows.authoring import Client
    from drasi_workflows.operations.replay import Replay
    from drasi_workflows.operations.workflow_app import WorkflowApp

_CALL_SECONDS = 5


def replay(
    app: Annotated[
        str, typer.Argument(metavar="APP", help="The new code: a Python file or a module.")
    ] = "workflows.py",
    instance: Annotated[
        str | None, typer.Argument(metavar="INSTANCE", help="Replay only this one, and list its events.")
    ] = None,
    until: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop at the instance's event N, under pdb.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Replay the running workflows on new code, and name those it would break. It changes nothing."""
    from drasi_workflows.authoring import Client
    from drasi_workflows.cli.output import Table, print_json, tally
    from drasi_workflows.operations.debugger import debug
    from drasi_workflows.operations.workflow_app import load_app

    if until and (json or instance is None):
        raise InputError(
            "--until takes an instance and no --json, as in: replay workflows.py order-1 --until 7"
        )
    # What the app prints must not get into the report.
    with redirect_stdout(sys.stderr):
        loaded = load_app(app)
    with Client(timeout_seconds=_CALL_SECONDS) as client:
        if instance is None:
            with redirect_stdout(sys.stderr):
                causes = [(each.instance, each.workflow, each.cause()) for each in _running(client, loaded)]
        else:
            one = _named(client, loaded, instance)
            if not (json or until):
                Table(("N", "EVENT", "DETAIL")).print(one.events())
            with redirect_stdout(sys.stdout if until else sys.stderr):
                causes = [(instance, one.workflow, debug(one, until) if until else one.cause())]
    broken = sorted(row for row in causes if row[2])
    if json:
        print_json(*(dict(zip(("instanceId", "workflow", "cause"), row, strict=True)) for row in broken))
    else:
        Table(("INSTANCE", "WORKFLOW", "CAUSE")).print(broken)
    counts = Counter("would break" if cause else "fit" for *_, cause in causes)
    typer.echo(f"Instances: {tally(counts)}.", err=json)
    raise typer.Exit(ExitCode.WOULD_BREAK if broken else ExitCode.DONE)


def _running(client: "Client", app: "WorkflowApp") -> "Iterator[Replay]":
    """One that has not begun, or was purged meanwhile, has no history."""
    with progress_bar() as progress:
        bar = progress.add_task("Listing", total=None)
        ids = [each.instance_id for each in client.list() if each.is_running or each.outcome == "stalled"]
        progress.update(bar, description="Replaying", total=len(ids))
        for id in ids:
            if (found := _read(client, app, id)).workflow:
                yield found
            progress.advance(bar)


def _named(client: "Client", app: "WorkflowApp", id: str) -> "Replay":
    try:
        found = _read(client, app, id)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not found.workflow:
        raise InputError(f"The instance {quoted(id)} does not exist in this sidecar's app, or has not begun.")
    return found


def _read(client: "Client", app: "WorkflowApp", id: str) -> "Replay":
    from drasi_workflows.operations.replay import Replay

    return Replay(app, id, client.connection.run(client.connection.within(_CALL_SECONDS).history(id)))
