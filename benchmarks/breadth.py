"""Every feature through every interface, on small and large inputs. Processes are timed with their start-up."""

import json
import os
import subprocess
from contextlib import ExitStack
from functools import partial

from benchmarks import agents
from benchmarks.loads import load
from benchmarks.race import RATE
from benchmarks.singles import CLI, run_measured, write_lines
from benchmarks.track import configuration, track, undisturbed
from drasi_workflows.local import free_port, wait_until
from tests.host import Host, Queue
from tests.support import servers
from tests.support.messages import packed, row


def breadth(results, store, scale):
    add = partial(results.add, store)
    keys = int(500 * scale)
    for name, shape in {
        "rows of 100 B": {"row_bytes": 100},
        "rows of 4 KB": {"row_bytes": 4_000},
        "rows of 40 KB": {"row_bytes": 40_000},
        "200 queries": {"queries": 200},
        "2 replicas": {"replicas": 2},
        "4 replicas": {"replicas": 4},
        "ten times the keys": {"keys": 10 * keys},
    }.items():
        add("run on files", name, RATE, undisturbed(partial(_files, store, **{"keys": keys, **shape})))
    for name in ("function app", "run --queue"):
        add("from Azurite", name, RATE, undisturbed(_queue, store, keys, name))
    add("from Redis Streams, one at a time", "run --listen", RATE, undisturbed(_listener, store, keys // 2))
    _reconcile(add, store, scale)
    _parked(add, store, scale)


def _files(store, replicas=1, **shape):
    stream = load(per_key=4, **shape)
    with track(store) as running:
        config = running.config_file(queries=shape.get("queries", 1))
        # Dealt out 32 at a time, as a queue does.
        shares = [
            [b for n, b in enumerate(stream.bodies) if n // 32 % replicas == r] for r in range(replicas)
        ]
        files = [write_lines(config.with_name(f"{n}.jsonl"), share) for n, share in enumerate(shares)]
        return running.rate(stream, partial(_run_all, running, config, files))


def _run_all(running, config, files):
    options = {"env": os.environ | running.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen([*CLI, "run", config, file], **options) for file in files]
    assert [process.wait(900) for process in processes] == [0] * len(files)


def _queue(store, keys, name):
    stream = load(keys, 4)
    with servers.azurite() as account, track(store) as running, ExitStack() as hosts:
        queue = Queue(account)
        queue.send(stream.bodies)
        env = running.env | queue.env
        if name == "function app":
            return running.rate(stream, lambda: hosts.enter_context(Host(configuration(), env)))
        command = [*CLI, "run", running.config_file(), "--queue", queue.name]
        return running.rate(stream, lambda: running.dapr.run(command, env))


def _listener(store, keys):
    stream, port = load(keys, 4), free_port()
    with servers.redis() as redis, track(store) as running:
        components = [running.store, agents.redis_pubsub(redis, concurrency="1", processingTimeout="30m")]
        config, http, grpc = running.config_file(), free_port(), free_port()
        env = {"DAPR_HTTP_PORT": str(http), "DAPR_GRPC_PORT": str(grpc), "PubsubName": "pubsub"}
        running.dapr.run([*CLI, "run", config, "--listen", port], env)
        flags = [f"--app-port={port}"]
        sidecar = running.dapr.sidecar(
            running.app_id, components, http_port=http, grpc_port=grpc, flags=flags
        )
        wait_until(lambda: sidecar.metadata().get("subscriptions"), "the listener to subscribe")
        publish = partial(
            agents.publish, sidecar, "orders-results", [json.loads(body) for body in stream.bodies], at_once=1
        )
        return running.rate(stream, publish)


def _command(add, running, label, *arguments):
    seconds, megabytes = run_measured([*CLI, *arguments, "--config", running.config_file()], running.env)
    add(label, arguments[0], "s", seconds)
    add(label, arguments[0], "MB", megabytes)


def _reconcile(add, store, scale):
    with track(store) as running:
        file = running.recording.with_name("rows.json")
        for count, flags in ((2_000, ["--apply", "--rate", "10000"]), (100_000, ["--adopt"]), (100_000, [])):
            count = int(count * scale)
            file.write_text(json.dumps([row(key, note="x" * 200) for key in range(count)]))
            _command(
                add,
                running,
                f"{count:,} rows {' '.join(flags[:1])}".strip(),
                "reconcile",
                "orders",
                "--from",
                file,
                *flags,
            )
        _command(add, running, f"one of {count:,} rows", "explain", "orders", "7")


def _parked(add, store, scale):
    count = int(100_000 * scale)
    with track(store) as running:
        file = write_lines(
            running.recording.with_name("bad.jsonl"), [packed(n, None, {"v": n}) for n in range(count)]
        )
        _command(add, running, f"parking {count:,} rows", "run", file)
        for arguments in (["list"], ["list", "--json"], ["retry", "--all"], ["drop", "--all"]):
            _command(add, running, f"{count:,} entries, {' '.join(arguments)}", "parked", *arguments)
