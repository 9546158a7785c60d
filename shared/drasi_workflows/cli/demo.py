"""`demo`: real Drasi, real Dapr, and a queue that does its worst."""

import json as json_text
import random
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drasi_workflows.cli.common import JsonOption
from drasi_workflows.errors import SetupError

if TYPE_CHECKING:
    from drasi_workflows.local import LocalSidecar

_FOLDER = Path(__file__).parents[1] / "demo"


def demo(json: JsonOption = False) -> None:
    """Watch orders become workflows, although their changes arrive shuffled and twice."""
    import asyncio

    from drasi_workflows.cli.output import Table, print_json, tally
    from drasi_workflows.demo import story
    from drasi_workflows.local import LocalDapr, wait_until

    def say(text: str) -> None:
        print(text, file=sys.stderr if json else sys.stdout, flush=True)

    # Dapr first: if it is missing we exit at once, and drasi-lib can abort a process that exits right after it.
    with LocalDapr() as dapr:
        messages = asyncio.run(story.messages())
        say(f"1. Drasi runs this query, and five orders cause {len(messages)} events:\n   {story.QUERY}")
        sidecar = dapr.sidecar("demo")
        dapr.workflow_app(sidecar, [sys.executable, "-m", "drasi_workflows.demo.workflows"])
        shuffled = random.sample(messages * 2, len(messages) * 2)
        numbers = " ".join(str(json_text.loads(message)["sequence"]) for message in shuffled)
        say(f"2. Each is delivered twice, in this order:\n   {numbers}")
        say(f"3. The reaction decides: {tally(asyncio.run(_deliver(sidecar, shuffled)))}.")
        expected = [(order.ends_as, order.events) for order in story.ORDERS]

        def as_expected() -> bool:
            found[:] = [_read_back(sidecar, f"order-{order.id}") for order in story.ORDERS]
            return [(each["status"], each["received"]) for each in found] == expected

        found: list[dict[str, Any]] = []
        with suppress(SetupError):
            wait_until(as_expected, "the workflows", seconds=30)
        correct = as_expected()
    say("4. Read back from Dapr:\n")
    if json:
        print_json(*found)
    else:
        Table(("WORKFLOW", "THE ORDER", "STARTED WITH", "RECEIVED", "STATUS")).print(
            (each["instanceId"], order.story, *_short(each))
            for order, each in zip(story.ORDERS, found, strict=True)
        )
    if not correct:
        raise SetupError("The workflows did not see what the story says. That is a fault: please report it.")
    say(
        "\nEach workflow saw its own order's changes, once and in order. `drasi-workflows init` starts yours."
    )


async def _deliver(sidecar: "LocalSidecar", messages: list[bytes]) -> Counter[str]:
    from drasi_workflows.config import load_file
    from drasi_workflows.config.settings import DaprSettings
    from drasi_workflows.dapr.connection import DaprConnection
    from drasi_workflows.runtime.reaction import Reaction
    from drasi_workflows.transports.pump import pump

    async def queue() -> AsyncIterator[bytes]:
        for message in messages:
            yield message

    counts = Counter[str]()
    connection = DaprConnection(DaprSettings.from_environment(sidecar.env))
    observers = [lambda d: counts.update([d.cause if d.cause == "duplicate" else d.outcome])]
    async with Reaction(load_file(_FOLDER / "reaction.yaml"), connection, observers=observers) as reaction:
        await pump(queue(), reaction.handle)
    return counts


def _read_back(sidecar: "LocalSidecar", instance: str) -> dict[str, Any]:
    state = sidecar.get(f"/workflows/dapr/{instance}")
    properties = state.get("properties", {})
    input, published, output = (
        json_text.loads(properties.get(f"dapr.workflow.{name}") or "null")
        for name in ("input", "custom_status", "output")
    )
    status = state.get("runtimeStatus")
    return {
        "instanceId": instance,
        "input": input,
        "received": (published or {}).get("status") or [],
        "status": status,
        "output": output,
    }


def _short(found: dict[str, Any]) -> tuple[str, str, str]:
    order = found["input"] or {}
    received = ", ".join(f"{name}={value}" for event in found["received"] for name, value in event.items())
    ending = f": {found['output']}" if found["output"] else ""
    return f"{order.get('city')}, {order.get('total')}", received, f"{found['status']}{ending}"
