"""What the examples share: a local Dapr, the example's workflow app, and a live Drasi query that feeds the reaction."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from dapr.ext.workflow import DaprWorkflowClient

from drasi_workflows import Decision, DrasiWorkflowsError, Reaction
from drasi_workflows.local import LocalDapr
from drasi_workflows.local.drasi import LocalQuery, local_query
from drasi_workflows.transports.pump import pump

_PATIENCE_SECONDS = 60


class Stage:
    def __init__(self, rows: LocalQuery, decisions: asyncio.Queue[Decision]) -> None:
        self.rows = rows
        """Stands in for the database that Drasi watches."""
        self.client = DaprWorkflowClient()
        self._decisions = decisions

    async def reaction(self) -> str:
        """Waits for the reaction's next decision, prints it, and returns its instance id."""
        decision = await asyncio.wait_for(self._decisions.get(), _PATIENCE_SECONDS)
        parts = (decision.outcome, decision.instance_id, decision.event, decision.reason)
        print("  reaction:", *filter(None, parts))
        return decision.instance_id or ""

    async def ending(self, instance: str) -> None:
        """Waits for the workflow to end, and prints what Dapr has stored of it."""
        wait = self.client.wait_for_workflow_completion
        state = await asyncio.to_thread(wait, instance, timeout_in_seconds=_PATIENCE_SECONDS)
        assert state
        print(f"  result: {instance} {state.runtime_status.name} {state.serialized_output}")


def play(folder: Path, label: str, story: Callable[[Stage], Awaitable[None]]) -> None:
    """Runs the folder's `query.cypher`, `reaction.yaml` and `workflows.py` over nodes with that label."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        with LocalDapr() as dapr:
            sidecar = dapr.sidecar(folder.name)
            # Unbuffered, the app would write a line and its end apart, and one of ours could come between.
            buffered = {"PYTHONUNBUFFERED": ""}
            dapr.workflow_app(sidecar, [sys.executable, folder / "workflows.py"], buffered, quiet=False)
            os.environ.update(sidecar.env)
            asyncio.run(_play(folder, label, story))
    except DrasiWorkflowsError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


async def _play(folder: Path, label: str, story: Callable[[Stage], Awaitable[None]]) -> None:
    decisions = asyncio.Queue[Decision]()
    async with Reaction.from_file(folder / "reaction.yaml", observers=[decisions.put_nowait]) as reaction:
        (query_id,) = reaction.config.queries
        cypher = (folder / "query.cypher").read_text()
        async with local_query(query_id, cypher, label) as rows, asyncio.TaskGroup() as tasks:
            delivery = tasks.create_task(pump(_messages(rows), reaction.handle))
            await story(Stage(rows, decisions))
            delivery.cancel()


async def _messages(rows: LocalQuery) -> AsyncIterator[bytes]:
    while True:
        yield await rows.events.get()
