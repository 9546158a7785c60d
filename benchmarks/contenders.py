"""Each contender feeds a load to a track, and returns its calls to the sidecar by kind."""

import asyncio
import json
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import aiohttp

from benchmarks import glue
from benchmarks.track import PREFIX, configuration
from drasi_workflows.dapr.sidecar import Sidecar
from drasi_workflows.runtime.caller import CALLS_AT_ONCE
from drasi_workflows.transports.pump import pump

LIMIT = "bare engine calls"
SERIAL = "glue, one at a time"
THREADED = "glue, 32 threads"
OURS = "drasi-workflows"
INBOX = "drasi-workflows, inbox"
HOLES = "drasi-workflows, sequence with holes"
AGENTS = "dapr-agents-ext-drasi"


def bare(track, load):
    """The engine's limit: one HTTP call per change, as many at once as we make, and nothing else."""

    async def send(session, share):
        for event in share:
            row = glue.row_of(event)
            id = f"{PREFIX}{row['id']}"
            path = f"Follow/start?instanceID={id}" if event["addedResults"] else f"{id}/raiseEvent/Changed"
            async with session.post(f"/v1.0/workflows/dapr/{path}", json=row) as response:
                await response.read()

    async def main():
        async with aiohttp.ClientSession(track.env["DAPR_HTTP_ENDPOINT"]) as session:
            await asyncio.gather(
                *(send(session, share) for share in glue.by_key(map(json.loads, load.bodies), CALLS_AT_ONCE))
            )

    asyncio.run(main())
    return Counter(engine=len(load.bodies))


def sdk_glue(run):
    def feed(track, load):
        client = glue.client_for("127.0.0.1", str(track.sidecar.grpc_port))
        run(client, map(json.loads, load.bodies))
        client.close()
        return Counter(engine=len(load.bodies))

    return feed


@contextmanager
def counted_calls():
    calls, call = Counter(), Sidecar.call

    def counting(sidecar, method, path, *arguments, **options):
        if path.startswith("/state"):
            calls["store read" if path.endswith("/bulk") else "store write"] += 1
        elif path.startswith("/workflows"):
            calls["status" if method == "GET" else "engine"] += 1
        return call(sidecar, method, path, *arguments, **options)

    with patch.object(Sidecar, "call", counting):
        yield calls


def ours(**options):
    """`Reaction.handle` with default settings, and as many messages in flight as `host.json` allows."""

    def feed(track, load):
        async def queue():
            for body in load.bodies:
                yield body

        async def main():
            async with track.reaction(configuration(**options)) as reaction:
                await pump(queue(), reaction.handle)

        with counted_calls() as calls:
            asyncio.run(main())
        return calls

    return feed


FEEDS = {
    LIMIT: bare,
    SERIAL: sdk_glue(glue.one_at_a_time),
    THREADED: sdk_glue(glue.on_threads),
    OURS: ours(),
    INBOX: ours(inbox=True),
    HOLES: ours(),
}
