"""Latency, cold start, `plan` and memory."""

import asyncio
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import drasi_workflows
from benchmarks import glue
from benchmarks.contenders import OURS, SERIAL
from benchmarks.loads import load
from benchmarks.track import configuration, track

LATENCY = "one change, idle"
COLD = "cold start"
JSON_LOADS = "json.loads"
CLI = [sys.executable, "-m", "drasi_workflows"]
COMMAND = "drasi-workflows run"
_HANDLE_ONE = """import asyncio, sys
from drasi_workflows import Reaction
async def main():
    async with Reaction.from_file(sys.argv[1]) as reaction:
        await reaction.handle(sys.stdin.buffer.read())
asyncio.run(main())"""
_IDLE_SECONDS = 0.03
_READ_ALL = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def run_measured(command, env=None):
    """Seconds, and peak memory in MB. A small process in between measures it: our own child would inherit our peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        began = time.perf_counter()
        timed = [sys.executable, "-S", "-c", _PEAK, peak.name, *map(str, command)]
        subprocess.run(
            timed,
            env=os.environ | (env or {}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        return time.perf_counter() - began, int(peak.read()) / 1024


_PEAK = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status) > 1)"""


def write_lines(path, bodies):
    path.write_bytes(b"\n".join(bodies) + b"\n")
    return path


def latency(results, store):
    """From handing over the message until the workflow has seen it, for starts and updates alike."""
    stream = load(25, 4)

    async def median_ms(running, handle):
        times = []
        with running.recording.open("rb") as recording:
            for body in stream.bodies:
                await asyncio.sleep(_IDLE_SECONDS)
                began = time.time()
                await handle(body)
                while not (line := recording.readline()):
                    await asyncio.sleep(0.005)
                times.append(json.loads(line)[3] - began)
        return 1000 * statistics.median(times)

    async def with_glue(running):
        client = glue.client_for("127.0.0.1", str(running.sidecar.grpc_port))

        async def handle(body):
            glue.apply(client, json.loads(body))

        return await median_ms(running, handle)

    async def with_ours(running):
        async with running.reaction(configuration()) as reaction:
            return await median_ms(running, reaction.handle)

    for contender, measure in ((SERIAL, with_glue), (OURS, with_ours)):
        with track(store) as running:
            results.add(store, LATENCY, contender, "ms", asyncio.run(measure(running)))


def cold_start(results, store):
    """From starting the process until the first workflow runs."""
    # The SDK was compiled when it was installed, as an installed copy of this package would be.
    compileall.compile_dir(Path(drasi_workflows.__file__).parent, quiet=1)
    for contender in (SERIAL, OURS, COMMAND):
        with track(store) as running:
            script = {
                SERIAL: [sys.executable, glue.__file__],
                OURS: [sys.executable, "-c", _HANDLE_ONE, running.config_file()],
                COMMAND: [*CLI, "run", running.config_file()],
            }[contender]
            began = time.time()
            subprocess.run(
                script,
                input=load(1, 1).bodies[0],
                env=os.environ | running.env,
                check=True,
                stdout=subprocess.DEVNULL,
            )
            running.wait_for_lines(1)
            results.add(
                store, COLD, contender, "ms", 1000 * (json.loads(running.recording.read_text())[3] - began)
            )


def plan(results, scale):
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "reaction.yaml")
        config.write_text(json.dumps(configuration()))
        for changes in (int(100_000 * scale), int(1_000_000 * scale)):
            file = write_lines(Path(folder, "changes.jsonl"), load(changes // 10, 10).bodies)
            for contender, command in (
                (JSON_LOADS, [sys.executable, "-c", _READ_ALL, file]),
                (OURS, [*CLI, "plan", config, file, "--json"]),
            ):
                seconds, megabytes = run_measured(command)
                results.add("none", f"plan, {changes:,}", contender, "s", seconds)
            results.add("none", f"plan, {changes:,}", OURS, "MB", megabytes)


def memory(results, store, scale):
    for keys in (int(10_000 * scale), int(100_000 * scale)):
        with track(store) as running:
            file = write_lines(running.recording.with_name("changes.jsonl"), load(keys, 1).bodies)
            _, megabytes = run_measured([*CLI, "run", running.config_file(), file], running.env)
            running.wait_for_lines(keys)
            assert len(running.runs()) == keys
            results.add(store, f"run, {keys:,} keys", OURS, "MB", megabytes)
