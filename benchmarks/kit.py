"""What the workflow kit costs on a real Dapr: `python -m benchmarks.kit [store]`."""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from dapr.ext.workflow import DaprWorkflowClient, WorkflowRuntime

from drasi_workflows.authoring import Client, Flow, Machine, Topic, Workflows, rpc
from drasi_workflows.authoring.client.connection import Deadline
from drasi_workflows.envelope import INBOX_EVENT, envelope
from drasi_workflows.local import LocalDapr, component
from tests.support import servers

EVENTS, CHANGES, REPEATS = 50, 10_000, 10
PAYLOADS = {"500 B": "x" * 500, "50 KB": "x" * 50_000}
# The plain workflow continues as new as often as the kit does, since a longer history only slows it.
PLAIN_EVENTS_PER_RUN = 25
TOPIC = Topic("pubsub", "echo")


def work(_: object, value: Any) -> None:
    """The activity costs nothing, so that the engine and the kit are all that is timed."""


def plain_events(context: Any, left: int) -> Any:
    for done in range(min(left, PLAIN_EVENTS_PER_RUN)):
        context.set_custom_status(f'{{"status": {left - done}}}')
        yield context.call_activity(work, input=(yield context.wait_for_external_event("change")))
    if left > PLAIN_EVENTS_PER_RUN:
        context.continue_as_new(left - PLAIN_EVENTS_PER_RUN, save_events=True)


async def kit_events(flow: Flow, left: int) -> None:
    for remaining in range(left, 0, -1):
        if flow.history_is_long:
            flow.continue_as_new(remaining)
        flow.status = remaining
        await flow.call(work, (await flow.receive("change")).data)


async def kit_batches(flow: Flow, count: int) -> None:
    while True:
        if flow.history_is_long:
            flow.continue_as_new(count)
        numbers = [each.data[0] for each in await flow.receive_all("change")]
        if numbers != list(range(count, count + len(numbers))):
            raise ValueError(f"A change after {count} was lost or repeated.")
        await flow.call(work, numbers)
        count += len(numbers)
        flow.status = count


async def saga(flow: Flow, payload: str) -> None:
    for _ in range(3):
        await flow.call(work, payload)
        flow.add_compensation(work, payload)
    await flow.compensate()


def plain_saga(context: Any, payload: str) -> Any:
    for _ in range(6):
        yield context.call_activity(work, input=payload)


async def echo(flow: Flow, payload: str) -> None:
    channel = await flow.channel(TOPIC)
    for _ in range(REPEATS):
        await flow.put(TOPIC, payload)
        await channel.take()


class Echo(Machine):
    last: str = ""

    @rpc
    def swap(self, flow: Flow, payload: str) -> str:
        previous, self.last = self.last, payload
        return previous


def serve() -> None:
    workflows = Workflows(WorkflowRuntime())
    workflows.activity(work)
    workflows.machine(Echo)
    workflows.subscribe(TOPIC)
    for plain in (plain_events, plain_saga):
        workflows.runtime.register_workflow(plain)
    for function in (kit_events, kit_batches, saga, echo):
        workflows.workflow(function)
    workflows.serve()


def _milliseconds(action: Callable[[], object], count: int) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000 / count


def _await_status(client: Client, id: str, status: int) -> None:
    for pause in Deadline(60).pauses():
        time.sleep(pause)
        state = client.connection.dapr.get_workflow_state(id)
        if state and json.loads(state.serialized_custom_status or "{}").get("status") == status:
            return
    raise TimeoutError(f"The status never became {status}: {client.describe(id)}")


def _events(client: Client, contender: str, *, in_turn: bool) -> float:
    """Both get the same single raises, so that only the workflow's side differs."""
    id = client.start(f"{contender}_events", EVENTS)
    send = partial(client.connection.dapr.raise_workflow_event, id)

    def run() -> None:
        for n in range(EVENTS):
            if in_turn:
                _await_status(client, id, EVENTS - n)
            if contender == "kit":
                send(INBOX_EVENT, data=[envelope(f"change-{n}", "message", "change", PAYLOADS["500 B"])])
            else:
                send("change", data=PAYLOADS["500 B"])
        client.result(id)

    return _milliseconds(run, EVENTS)


def _thousands(client: Client) -> list[float]:
    id = client.start(kit_batches, 0)

    def run(first: int) -> None:
        client.send_all(id, "change", ([n, PAYLOADS["500 B"]] for n in range(first, first + 1000)))
        _await_status(client, id, first + 1000)

    times = [_milliseconds(partial(run, first), 1000) for first in range(0, CHANGES, 1000)]
    client.terminate(id)
    return times


def _runs(client: Client, workflow: Callable[..., Any], payload: str, count: int) -> None:
    for _ in range(count):
        client.result(client.start(workflow, payload))


def _calls(client: Client, id: str, payload: str) -> None:
    for _ in range(REPEATS * 2):
        client.call(id, Echo.swap, payload)


def _round(client: Client, number: int) -> Iterator[tuple[str, str, str, float]]:
    contenders = ["kit", "plain"][:: -1 if number % 2 else 1]
    # In a burst, Dapr pauses some raises for a second, and their number decides the time.
    for load, in_turn in (("each after the last is handled", True), ("in a burst", False)):
        for contender in contenders:
            yield (
                f"{EVENTS} events, {load}",
                contender,
                "ms per event",
                _events(client, contender, in_turn=in_turn),
            )
    times = _thousands(client)
    yield f"{CHANGES:,} changes on one instance", "first thousand", "ms per change", times[0]
    yield f"{CHANGES:,} changes on one instance", "last thousand", "ms per change", times[-1]
    for size, payload in PAYLOADS.items():
        for contender in contenders:
            sagas = partial(_runs, client, saga if contender == "kit" else plain_saga, payload, 5)
            yield f"saga of 3 steps, undone, {size}", contender, "ms per saga", _milliseconds(sagas, 5)
        actions = partial(_runs, client, echo, payload, 1)
        yield f"put and take, {size}", "kit", "ms per action", _milliseconds(actions, REPEATS)
        calls = partial(_calls, client, client.start(Echo), payload)
        yield f"RPC, {size}", "kit", "ms per call", _milliseconds(calls, REPEATS * 2)


def measure(store: str = "redis", rounds: int = 3) -> list[dict[str, Any]]:
    values: dict[tuple[str, ...], list[float]] = defaultdict(list)
    with servers.state_store(store) as state, servers.redis() as broker, LocalDapr() as dapr:
        pubsub = component("pubsub", "pubsub.redis", redisHost=f"127.0.0.1:{broker.port}")
        sidecar = dapr.sidecar("kit-benchmark", [state, pubsub])
        command = [sys.executable, "-c", "from benchmarks.kit import serve; serve()"]
        dapr.workflow_app(sidecar, command, {"PYTHONPATH": str(Path(__file__).parents[1])})
        with Client(DaprWorkflowClient("127.0.0.1", str(sidecar.grpc_port)), timeout_seconds=60) as client:
            _runs(client, echo, "warm-up", 1)
            for number in range(rounds):
                for *row, value in _round(client, number):
                    values[tuple(row)].append(value)
    return [
        {"load": load, "contender": contender, "unit": unit, "values": each}
        for (load, contender, unit), each in values.items()
    ]


if __name__ == "__main__":
    for row in measure(*sys.argv[1:2]):  # type: ignore[arg-type]
        median, rounds = statistics.median(row["values"]), " ".join(f"{each:.2f}" for each in row["values"])
        print(f"{row['load']:42} {row['contender']:15} {median:8.2f} {row['unit']:14} ({rounds})")
