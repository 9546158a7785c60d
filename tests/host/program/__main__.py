"""The host's process. It runs where `drasi_workflows` is not installed, and takes its options as JSON."""

import asyncio
import json
import logging
import os
import sys
from pathlib import Path

from aiohttp import web
from host_front import routes
from host_listener import QueueListener, QueueOptions
from host_worker import load_functions

_LARGEST_REQUEST_BYTES = 100 * 1024 * 1024


async def main(options):
    app = Path(options["app"])
    os.chdir(app)
    functions = await load_functions(app)
    written = json.loads((app / "host.json").read_text()).get("extensions", {}).get("queues", {})
    queue_options = QueueOptions.from_host_json(written | options["queues"])
    listeners = [
        QueueListener(
            each,
            queue_options,
            lease_seconds=options["lease_seconds"],
            older_by_seconds=options["older_by_seconds"],
        )
        for each in functions
        if each.kind == "queueTrigger"
    ]
    front = web.Application(client_max_size=_LARGEST_REQUEST_BYTES)
    front.add_routes(routes(functions, options["key"]))
    runner = web.AppRunner(front, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", options["port"]).start()
    await asyncio.gather(asyncio.Event().wait(), *(listener.run() for listener in listeners))


logging.basicConfig(level=logging.WARNING)
asyncio.run(main(json.loads(sys.argv[1])))
