"""`plan`: what messages would do, without Dapr."""

import gc
from collections import Counter
from itertools import islice
from operator import attrgetter

import typer

from drasi_workflows.cli.common import ConfigOption, ExitCode, JsonOption, PathsArgument, config_and_files

_LINES_PER_WRITE = 1000


def plan(paths: PathsArgument = None, config: ConfigOption = None, json: JsonOption = False) -> None:
    """Show what messages would do, as if all arrived at once. Needs no Dapr."""
    from drasi_workflows import planning
    from drasi_workflows.cli.output import DECISION_HEADINGS, Table, decision_row, print_json, tally
    from drasi_workflows.transports.files import read_messages

    loaded, files = config_and_files(config, paths)
    # Every row stays until the end, so the collector would only walk over them again and again.
    gc.disable()
    decisions = planning.plan(loaded, read_messages(files))
    table, counts = Table(DECISION_HEADINGS), Counter[str]()
    while part := list(islice(decisions, _LINES_PER_WRITE)):
        counts.update(map(attrgetter("outcome"), part))
        if json:
            print_json(*part)
        else:
            table.print(map(decision_row, part))
    gc.enable()
    if not json:
        print(f"Plan: {tally(counts)}.")
    raise typer.Exit(ExitCode.PARKED if counts["park"] else ExitCode.DONE)
