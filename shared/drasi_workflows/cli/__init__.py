"""The `drasi-workflows` command. Each command imports what it needs only when it runs, to start quickly."""

import gc
import logging
import os
import signal
import sys

import typer

from drasi_workflows.cli import check, demo, dev, explain, forget, init, parked, plan, reconcile, replay, run
from drasi_workflows.cli.common import ExitCode
from drasi_workflows.errors import DrasiWorkflowsError, RetryLater

app = typer.Typer(
    help="Start, signal, restart and end Dapr workflows from Drasi query changes, once and in order.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo.demo, init.init, check.check, plan.plan):
    app.command()(command)
app.command(context_settings={"ignore_unknown_options": True})(dev.dev)
for operation in (run.run, explain.explain, reconcile.reconcile, forget.forget, replay.replay):
    app.command()(operation)
app.add_typer(parked.app, name="parked")


def main() -> None:
    # The default makes the collector walk over all that is imported, several times, before any work is done.
    gc.set_threshold(20_000)
    level = logging.getLevelNamesMapping().get(os.environ.get("DRASI_LOG_LEVEL", "").upper(), logging.WARNING)
    handler = logging.StreamHandler()
    log = logging.getLogger("drasi_workflows")
    log.setLevel(level)
    log.addHandler(handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # So that whatever a command has started is stopped, as on Ctrl-C.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        app(prog_name="drasi-workflows")
    except DrasiWorkflowsError as error:
        print(error, file=sys.stderr)
        sys.exit(ExitCode.UNREACHABLE if isinstance(error, RetryLater) else ExitCode.BAD_INPUT)
