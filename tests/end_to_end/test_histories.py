"""The main job: drasi-lib -> Azurite -> the real worker -> Dapr."""

import asyncio
import random

import pytest

from drasi_workflows.local.drasi import local_query
from tests.host import Host
from tests.support.messages import document

KEYS = 200
QUERY = "MATCH (o:Order) RETURN o.id AS id, o.v AS v, o.last AS last"


def histories(dice):
    """By key, its rows. Every third key ends its workflow by its last row, and every third by a delete."""
    found = {}
    for key in range(KEYS):
        length = dice.randint(1, 5)
        rows = [{"id": key, "v": v, "last": key % 3 == 0 and v == length - 1} for v in range(length)]
        found[key] = rows + [None] * (key % 3 == 1)
    return found


async def drasi_messages(rows_by_key, dice):
    """The keys' changes interleave at the source, too."""
    turns = [key for key, rows in rows_by_key.items() for _ in rows]
    dice.shuffle(turns)
    remaining = {key: iter(rows) for key, rows in rows_by_key.items()}
    async with local_query("orders", QUERY, "Order") as query:
        for key in turns:
            row = next(remaining[key])
            await (query.write(str(key), row) if row else query.delete(str(key)))
        return await query.take(len(turns))


@pytest.mark.parametrize(
    ("queues", "in_flight"),
    [({"batchSize": 16, "newBatchThreshold": 16}, range(17, 33)), ({}, range(33, 513))],
    ids=["32 in flight", "the shipped host.json"],
)
def test_every_workflow_sees_its_own_history_once_and_in_order(stack, queue, name, queues, in_flight):
    dice = random.Random(3)
    rows_by_key = histories(dice)
    messages = asyncio.run(drasi_messages(rows_by_key, dice)) * 2
    dice.shuffle(messages)
    queue.send(messages)

    with Host(document(name), stack.env | queue.env, queues=queues) as host:
        queue.wait_until_empty(240)
        functions = host.functions()

    stack.expect(f"{name}-", {key: [list(filter(None, rows))] for key, rows in rows_by_key.items()})
    for key in rows_by_key:
        stack.wait_for_status(f"{name}-{key}", ("COMPLETED", "TERMINATED", "RUNNING")[key % 3])
    handler = functions["on_queue_message"]
    assert handler["invoked"] - handler["failed"] == len(messages)
    assert handler["failed"] > 0, "no change ever waited behind a gap, so the shuffle proved nothing"
    assert handler["most_at_once"] in in_flight
    assert functions["on_poison_message"]["invoked"] == 0
