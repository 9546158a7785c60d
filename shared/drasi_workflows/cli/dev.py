"""`dev`: a local Dapr on SQLite, and the user's workflow app."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drasi_workflows.cli.common import ConfigOption, JsonOption, load_config
from drasi_workflows.errors import InputError, SetupError
from drasi_workflows.text import printable

if TYPE_CHECKING:
    from drasi_workflows.local.components import Component


def dev(
    app: Annotated[
        list[str] | None,
        typer.Argument(
            help="A Python file or, after `--`, any command. Default: workflows.py, if it exists."
        ),
    ] = None,
    config: ConfigOption = None,
    json: JsonOption = False,
    http_port: Annotated[int, typer.Option(envvar="DAPR_HTTP_PORT", min=1, max=65535)] = 3500,
    grpc_port: Annotated[int, typer.Option(envvar="DAPR_GRPC_PORT", min=1, max=65535)] = 50001,
    data: Annotated[Path, typer.Option(help="Where state is kept between runs.")] = Path(".drasi-workflows"),
    components: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="A folder of further Dapr components.")
    ] = None,
) -> None:
    """Run a local Dapr and your workflow app until Ctrl-C."""
    from drasi_workflows.cli.output import print_json
    from drasi_workflows.local import LocalDapr

    command = _command(app)
    token = os.environ.get("DAPR_API_TOKEN") or None
    needed = _components(config, data.resolve(), http_port, token)
    flags = [f"--resources-path={components.resolve()}"] if components else []
    with suppress(KeyboardInterrupt), LocalDapr(data) as dapr:
        (dapr.folder / ".gitignore").write_text("*\n")
        sidecar = dapr.sidecar(
            "dev", needed, token=token, http_port=http_port, grpc_port=grpc_port, flags=flags
        )
        watched = [sidecar.process]
        if command:
            watched.append(dapr.workflow_app(sidecar, command, quiet=False))
        if json:
            print_json({"httpPort": http_port, "grpcPort": grpc_port, "data": str(dapr.folder)})
        else:
            print(
                f"Dapr is ready: DAPR_HTTP_PORT={http_port} DAPR_GRPC_PORT={grpc_port}. Ctrl-C stops it.",
                flush=True,
            )
        while not (ended := [each for each in watched + dapr.vital if each.exit_code is not None]):
            time.sleep(0.2)
        log = f" See {ended[0].log}." if ended[0].log else ""
        raise SetupError(f"{Path(ended[0].command[0]).name} exited with code {ended[0].exit_code}.{log}")


def _command(app: list[str] | None) -> list[str]:
    command = app or (["workflows.py"] if Path("workflows.py").exists() else [])
    if command and command[0].lower().endswith((".yaml", ".yml")):
        raise InputError("`dev` takes the workflow app. Name the configuration with --config.")
    if not (command and command[0].endswith(".py")):
        return command
    if not Path(command[0]).is_file():
        raise InputError(f"{printable(command[0])}: no such file. `drasi-workflows init` writes an example.")
    return [sys.executable, *command]


def _components(config: Path | None, data: Path, http_port: int, token: str | None) -> "list[Component]":
    """Whatever store and bindings the configuration names. A binding leads back to this one sidecar."""
    from drasi_workflows.config import settings
    from drasi_workflows.local import sqlite_store, workflow_binding

    store, bindings = "statestore", set()
    if config or os.environ.get(settings.REACTION_CONFIG) or Path(settings.DEFAULT_CONFIG_FILE).exists():
        loaded = load_config(config)
        store = loaded.state_store or store
        bindings = {query.route.binding for query in loaded.queries.values() if query.route.binding}
    return [
        sqlite_store(store, data / "state.db", actors=True),
        *(workflow_binding(name, http_port, token) for name in bindings),
    ]
