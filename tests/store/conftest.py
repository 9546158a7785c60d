import json
from contextlib import AsyncExitStack

import pytest

from drasi_workflows.config import load_text
from tests.support import servers
from tests.support.messages import document
from tests.support.stack import connection_to, unique


@pytest.fixture
def own_redis():
    """For a test to fill or kill."""
    with servers.redis() as server:
        yield server


@pytest.fixture
def redis_store(own_redis):
    return servers.redis_store("statestore", own_redis, actors=False, keyPrefix="none", redisMaxRetries="-1")


@pytest.fixture
def start_sidecar(dapr):
    started = []

    def start(*components):
        started.append(dapr.sidecar(unique(), components))
        return started[-1]

    yield start
    for sidecar in started:
        sidecar.process.kill()


@pytest.fixture
async def checked():
    """Gives a sidecar's `statestore` as a reaction has it after start-up."""
    async with AsyncExitStack() as cleanup:

        async def check(sidecar):
            connection = connection_to(sidecar)
            cleanup.push_async_callback(connection.close)
            state = connection.state("statestore")
            await connection.check(load_text(json.dumps(document())))
            return state

        yield check
