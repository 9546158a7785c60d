"""`run`: handles messages from files, a Storage Queue or Drasi's own topics."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drasi_workflows.cli.common import ConfigOption, ExitCode, PathsArgument, config_and_files
from drasi_workflows.errors import InputError
from drasi_workflows.transports import IN_FLIGHT, PATIENCE_SECONDS

if TYPE_CHECKING:
    import asyncio

    from drasi_workflows.decision import Decision
    from drasi_workflows.runtime.reaction import Reaction


def run(
    paths: PathsArgument = None,
    config: ConfigOption = None,
    json: Annotated[bool, typer.Option("--json", help="Print each step as `plan --json` does.")] = False,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Consume this Azure Storage Queue.")
    ] = None,
    listen: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="PORT", help="Be Drasi's native reaction on this port."),
    ] = None,
    health_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="PORT", help="With --queue: serve /healthz and /readyz."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    in_flight: Annotated[int, typer.Option(min=1, help="Messages handled at once.")] = IN_FLIGHT,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="With files: how long Dapr may stay unreachable.")
    ] = PATIENCE_SECONDS,
) -> None:
    """Handle messages for real: from files, standard input, a queue, or Drasi's topics."""
    import asyncio

    from drasi_workflows.cli.output import print_json, tally
    from drasi_workflows.runtime.reaction import Reaction

    loaded, files = config_and_files(config, paths)
    if sum(map(bool, (files, queue, listen))) > 1:
        raise InputError("Give one source of messages: files, --queue or --listen.")
    counts = Counter[str]()

    def observe(decision: "Decision") -> None:
        counts[decision.outcome] += 1
        if json:
            print_json(decision)

    reaction = Reaction(loaded, observers=[observe])
    if queue or listen:
        return asyncio.run(_serve(reaction, queue, listen, host, listen or health_port, in_flight))
    if not asyncio.run(_run_files(reaction, files, in_flight, wait)):
        print(f"Stopped: {tally(counts)}. Run it again to go on.", file=sys.stderr)
        raise typer.Exit(128 + signal.SIGTERM)
    print(f"Done: {tally(counts)}.", file=sys.stderr if json else sys.stdout)
    if counts["park"]:
        kept = (
            "See `drasi-workflows parked list`."
            if loaded.state_store
            else "With no StateStoreName, only your input keeps it."
        )
        print(f"Something was parked. {kept}", file=sys.stderr)
    raise typer.Exit(ExitCode.PARKED if counts["park"] else ExitCode.DONE)


async def _run_files(reaction: "Reaction", files: Sequence[Path], in_flight: int, patience: float) -> bool:
    """False if SIGTERM stopped it. The calls that were under way are then recorded, so that none is repeated."""
    import asyncio

    from drasi_workflows.runtime.redelivery import ENDED_FILES, FILES
    from drasi_workflows.transports.files import stream_messages
    from drasi_workflows.transports.pump import pump

    async with reaction:
        work = asyncio.create_task(
            pump(
                stream_messages(files),
                partial(reaction.handle, transport=FILES),
                do_after_end=partial(reaction.handle, transport=ENDED_FILES),
                in_flight=in_flight,
                patience_seconds=patience,
            )
        )
        _cancel_on_sigterm(work)
        try:
            await work
        except asyncio.CancelledError:
            if (this := asyncio.current_task()) and this.cancelling():
                raise
            return False
    return True


def _cancel_on_sigterm(task: "asyncio.Task[Any]") -> None:
    signal.signal(signal.SIGTERM, lambda *_: task.done() or task.get_loop().call_soon_threadsafe(task.cancel))


async def _serve(
    reaction: "Reaction", queue: str | None, listen: int | None, host: str, port: int | None, in_flight: int
) -> None:
    """Until SIGTERM or Ctrl-C."""
    import asyncio
    from contextlib import AsyncExitStack, suppress

    from drasi_workflows.config import settings
    from drasi_workflows.transports import server

    this = asyncio.current_task()
    assert this
    _cancel_on_sigterm(this)
    routes = server.health_routes(reaction)
    if listen:
        pubsub = (
            os.environ.get(settings.DRASI_PUBSUB) or os.environ.get(settings.PUBSUB_NAME) or "drasi-pubsub"
        )
        routes += server.subscription_routes(reaction, pubsub, os.environ.get(settings.APP_API_TOKEN))
    with suppress(asyncio.CancelledError):
        async with AsyncExitStack() as stack:
            stack.push_async_callback(reaction.close)
            if port:
                await stack.enter_async_context(server.serving(routes, host, port))
            if queue:
                from drasi_workflows.transports.storage_queue import QueueConsumer, open_queue

                await QueueConsumer(
                    reaction, await stack.enter_async_context(open_queue(queue)), in_flight
                ).run()
            # A sidecar finishes starting only once its app listens, so this comes after `serving`.
            await reaction.wait_for_dapr()
            await asyncio.Event().wait()
