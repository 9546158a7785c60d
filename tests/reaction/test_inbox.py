"""The reaction's side of the inbox, against kit workflows on real Dapr."""

import asyncio
import json
import sys

import pytest

from drasi_workflows import RetryLater
from drasi_workflows.config import Route
from drasi_workflows.envelope import INBOX_EVENT, envelope
from drasi_workflows.errors import Unclear
from drasi_workflows.transports.pump import pump
from tests.support.messages import document, history, row
from tests.support.stack import Stack, connection_to


@pytest.fixture(scope="module")
def stack(dapr):
    with Stack(dapr, app=[sys.executable, "-m", "tests.reaction.inbox_app"]) as running:
        yield running


def inbox(name, **options):
    return document(name, Inbox=True, WorkflowName="Reader", DeletedAction="CancelWorkflow", **options)


async def deliver(reaction, bodies):
    async def queue():
        for body in bodies:
            yield body

    async with asyncio.timeout(200):
        await pump(queue(), reaction.handle)


async def test_one_instance_takes_10_000_changes_once_and_in_order(stack, name):
    async with stack.reaction(inbox(name)) as reaction:
        await deliver(reaction, history(*(row(1, v) for v in range(10_000))))
    stack.expect(f"{name}-", {1: [list(range(10_000))]})


async def test_a_row_that_leaves_is_cleaned_up_before_its_return_starts_the_id_again(stack, name):
    async with stack.reaction(inbox(name)) as reaction:
        await deliver(reaction, history(row(1, 0), row(1, 1), row(1, 2), None, row(1, 3)))
    stack.expect(f"{name}-", {1: [[0, 1, 2, "cleaned up"], [3]]})


async def test_a_raise_that_is_repeated_after_a_lost_reply_is_seen_once(stack, name, monkeypatch):
    monkeypatch.setattr("drasi_workflows.runtime.worker.LEASE_SECONDS", 1.5)
    raises = []
    async with stack.reaction(inbox(name)) as reaction:
        engine = reaction.services.callers[Route()]._engine
        raise_event = engine.raise_event

        async def losing_the_first_reply(*call):
            raises.append(await raise_event(*call))
            if len(raises) == 1:
                raise Unclear("lost")

        monkeypatch.setattr(engine, "raise_event", losing_the_first_reply)
        await deliver(reaction, history(*(row(1, v) for v in range(3))))
    assert len(raises) == 2
    stack.expect(f"{name}-", {1: [[0, 1, 2]]})


async def test_a_workflow_that_does_not_read_holds_its_sender_back_and_then_gets_everything(stack, name):
    bodies = history(row(1, 0, asleep=True), *(row(1, v, note="x" * 40_000) for v in range(1, 150)))
    async with stack.reaction(inbox(name)) as reaction:
        with pytest.raises(RetryLater, match="not ready"):
            for body in bodies:
                await reaction.handle(body)
        assert stack.status(f"{name}-1") == "RUNNING"
        connection = connection_to(stack.sidecar)
        wake = json.dumps([envelope("wake", "message", "wake", None)]).encode()
        await connection.engine(Route()).raise_event(f"{name}-1", INBOX_EVENT, wake)
        await connection.close()
        await deliver(reaction, bodies)
    stack.expect(f"{name}-", {1: [list(range(150))]})


async def test_a_change_that_races_its_workflows_close_is_either_read_or_parked(stack, name):
    keys = range(30)
    async with stack.reaction(inbox(name, IfMissing="Park")) as reaction:

        async def race(key):
            add, last, late = history(
                row(key, 0), row(key, 1, last=True), row(key, 2, last=True), first=1 + 3 * key
            )
            await deliver(reaction, [add, last])
            await asyncio.sleep(key / 300)
            await deliver(reaction, [late])

        await asyncio.gather(*map(race, keys))
        parked = {int(entry.key) async for entry in reaction.parked.entries()}
    stack.expect(f"{name}-", {key: [[0, 1] if key in parked else [0, 1, 2]] for key in keys})
