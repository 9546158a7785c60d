"""The main job on rows that flip between two values: drasi-lib -> Azurite -> the real worker -> Dapr."""

import asyncio
import random

from drasi_workflows.local.drasi import local_query
from tests.end_to_end.streams import WARM_UP_MESSAGES
from tests.host import Host
from tests.support.messages import row
from tests.support.stack import cli_json

QUERY = "MATCH (o:Order) RETURN o.id AS id, o.v AS v"
KEYS = range(WARM_UP_MESSAGES)
VALUES = [0, 1, 0, 1, 0, 1, 0, 1]


async def drasi_messages(rows):
    async with local_query("orders", QUERY, "Order") as query:
        for each in rows:
            await query.write(str(each["id"]), each)
        return await query.take(len(rows))


def test_every_workflow_sees_every_flip_once_and_in_order(stack, queue, name, config):
    messages = asyncio.run(drasi_messages([row(key, value) for value in VALUES for key in KEYS]))
    adds, updates = messages[: len(KEYS)], messages[len(KEYS) :] * 2
    random.Random(3).shuffle(updates)

    # With few in flight, a message is overtaken by seconds and not only by its neighbours.
    with Host(config, stack.env | queue.env, queues={"batchSize": 16, "newBatchThreshold": 16}):
        queue.send(adds, in_order=True)
        queue.wait_until_empty()
        queue.send(updates)
        queue.wait_until_empty(180)

    stack.expect(f"{name}-", {key: [[row(key, value) for value in VALUES]] for key in KEYS}, 30)
    assert cli_json("parked", "list", "--config", config, env=stack.env) == []
