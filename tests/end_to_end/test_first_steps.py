"""`init`, `dev` and `demo`, as a newcomer runs them."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from drasi_workflows.local import LocalSidecar, cache_folder, find_program, free_port, wait_until
from drasi_workflows.local.process import port_is_free
from drasi_workflows.local.programs import VERSIONS
from tests.end_to_end.running import running
from tests.support.messages import packed
from tests.support.stack import cli

READY = "Dapr is ready"
SIGNALS = [signal.SIGINT, signal.SIGTERM]


@pytest.fixture
def temporary(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    return folder


@pytest.fixture
def env(temporary):
    return {"DAPR_HTTP_PORT": str(free_port()), "DAPR_GRPC_PORT": str(free_port()), "TMPDIR": str(temporary)}


@pytest.fixture
def project(tmp_path):
    assert cli("init", tmp_path / "project").returncode == 0
    return tmp_path / "project"


def status(env, instance):
    sidecar = LocalSidecar(None, int(env["DAPR_HTTP_PORT"]), 0, None)
    return sidecar.get(f"/workflows/dapr/{instance}").get("runtimeStatus")


def home(folder):
    return {"HOME": str(folder), "XDG_CACHE_HOME": str(cache_folder().parent)}


def has_started(command, program):
    return lambda: any(program in line for line in command.family().values())


def assert_nothing_is_left(command, temporary):
    command.wait()
    wait_until(lambda: not command.family(), "its processes to end", 10)
    assert list(temporary.iterdir()) == []


def test_the_steps_that_init_prints_work_and_dev_keeps_its_state(tmp_path, env):
    printed = cli("init", cwd=tmp_path).stdout.splitlines()[1:]
    plan, dev, run = (shlex.split(line, comments=True)[1:] for line in printed)
    assert "order-1" in cli(*plan, cwd=tmp_path).stdout
    order = {"orderId": 3, "status": "new"}
    add = packed(6, None, order, query="open-orders", time_ms=1798761606000)
    ship = packed(7, order, order | {"status": "shipped"}, query="open-orders", time_ms=1798761607000)

    with running(*dev, env=env, cwd=tmp_path) as first:
        first.wait_for(READY)
        assert cli(*run, env=env, cwd=tmp_path).stdout == "Done: 2 start, 2 raise, 1 terminate.\n"
        first.wait_for("order-1 is now {'orderId': 1, 'status': 'shipped', 'total': 40}")
        first.wait_until(lambda: status(env, "order-1") == "COMPLETED", "order 1 to complete")
        assert status(env, "order-2") == "TERMINATED"
        assert cli("run", "reaction.yaml", input=add.decode(), env=env, cwd=tmp_path).returncode == 0
        first.wait_for("order-3 is now")
        assert first.listens_on() == {"127.0.0.1"}
        first.signal(signal.SIGINT)
        assert first.wait() == 0

    with running(*dev, env=env, cwd=tmp_path) as second:
        second.wait_for(READY)
        assert cli(*run, env=env, cwd=tmp_path).stdout == "Done: 5 skip.\n"
        assert cli("run", "reaction.yaml", input=ship.decode(), env=env, cwd=tmp_path).returncode == 0
        second.wait_until(lambda: status(env, "order-3") == "COMPLETED", "order 3 to complete")
        assert "order-1" not in second.output


def test_init_overwrites_nothing(project):
    (project / "workflows.py").write_text("mine")
    result = cli("init", project)
    assert (result.returncode, (project / "workflows.py").read_text()) == (2, "mine")


@pytest.mark.parametrize("number", [*SIGNALS, signal.SIGHUP])
def test_dev_leaves_nothing_behind_even_of_an_app_behind_a_shell(project, env, temporary, number):
    app = f"{shlex.quote(sys.executable)} workflows.py; echo ended"
    with running("dev", "--", "sh", "-c", app, env=env, cwd=project) as dev:
        dev.wait_for(READY)
        dev.signal(number)
        assert_nothing_is_left(dev, temporary)


def test_dev_leaves_nothing_behind_when_ctrl_c_is_pressed_again_and_again(project, env, temporary):
    with running("dev", env=env, cwd=project) as dev:
        dev.wait_for(READY)
        wait_until(lambda: dev.signal(signal.SIGINT) or len(dev.family()) < 3, "dev to stop its processes")
        assert_nothing_is_left(dev, temporary)


def test_dev_ends_with_its_app_and_says_so(project, env, temporary):
    (project / "workflows.py").write_text("raise SystemExit(7)")
    with running("dev", env=env, cwd=project) as dev:
        assert dev.wait() == 2
        assert "exited with code 7" in dev.output
        assert_nothing_is_left(dev, temporary)


def test_dev_starts_the_scheduler_again_when_it_crashes(project, env, temporary):
    with running("dev", env=env, cwd=project) as dev:

        def schedulers():
            return {id for id, line in dev.family().items() if "--etcd-data-dir" in line}

        dev.wait_for(READY)
        (crashed,) = schedulers()
        os.kill(crashed, signal.SIGKILL)
        dev.wait_until(lambda: schedulers() - {crashed}, "a new scheduler")
        dev.signal(signal.SIGINT)
        assert dev.wait() == 0
        assert_nothing_is_left(dev, temporary)


def test_a_scheduler_that_can_never_start_ends_dev(env, tmp_path):
    script(tmp_path / ".dapr" / "bin" / "scheduler", "exit 5")
    with running("dev", env=env | home(tmp_path), cwd=tmp_path) as dev:
        assert dev.wait() == 2
        assert "scheduler exited with code 5" in dev.output


def test_a_second_dev_on_the_same_state_is_refused(project, env):
    with running("dev", env=env, cwd=project) as first:
        first.wait_for(READY)
        with running("dev", "--http-port", free_port(), "--grpc-port", free_port(), cwd=project) as second:
            assert second.wait() == 2
            assert "is in use by another Dapr" in second.output


def test_the_demo_passes_and_leaves_nothing_behind(env, temporary):
    with running("demo", "--json", env=env) as demo:
        assert demo.wait() == 0, demo.output
        assert_nothing_is_left(demo, temporary)
        found = [json.loads(line) for line in demo.output.splitlines() if line.startswith("{")]
    assert [each["status"] for each in found] == ["COMPLETED", "RUNNING", "TERMINATED", "RUNNING", "RUNNING"]
    assert found[1]["received"] == [{"total": 30}, {"total": 45}, {"status": "paid"}]


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("moment", ["starting Dapr", "delivering"])
def test_an_interrupted_demo_leaves_nothing_behind(env, temporary, number, moment):
    with running("demo", env=env) as demo:
        if moment == "delivering":
            demo.wait_for("2. Each is delivered")
        else:
            demo.wait_until(has_started(demo, "placement"), "placement to start")
        demo.signal(number)
        assert_nothing_is_left(demo, temporary)
        assert "4. Read back" not in demo.output


@pytest.fixture
def newcomer(tmp_path, env):
    """A user with an empty home and cache, and nothing on the PATH."""
    (tmp_path / "bin").mkdir()
    return env | {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PATH": str(tmp_path / "bin"),
    }


def script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)


@pytest.mark.parametrize("command", ["demo", "dev"])
def test_with_neither_dapr_nor_go_the_message_says_how_to_get_them(newcomer, tmp_path, command):
    result = cli(command, env=newcomer, cwd=tmp_path)
    assert result.returncode == 2
    assert "`dapr init --slim`" in result.stderr
    assert "https://go.dev/dl/" in result.stderr


def test_the_users_own_dapr_is_preferred_to_the_one_in_the_cache(env, tmp_path):
    for name in VERSIONS:
        note = f"echo {name} >> {shlex.quote(str(tmp_path / 'used'))}"
        script(tmp_path / ".dapr" / "bin" / name, f'{note}\nexec {shlex.quote(str(find_program(name)))} "$@"')
    with running("dev", env=env | home(tmp_path), cwd=tmp_path) as dev:
        dev.wait_for(READY)
    assert sorted((tmp_path / "used").read_text().split()) == sorted(VERSIONS)


def test_a_build_of_dapr_that_is_interrupted_leaves_nothing_behind(newcomer, tmp_path, temporary):
    script(tmp_path / "bin" / "go", f"{shutil.which('sleep')} 100")
    with running("dev", env=newcomer, cwd=tmp_path) as dev:
        dev.wait_for("This happens once")
        dev.wait_until(has_started(dev, "sleep"), "the build to begin")
        dev.signal(signal.SIGTERM)
        assert_nothing_is_left(dev, temporary)
    assert list(tmp_path.glob("cache/drasi-workflows/dapr/*/*")) == []


def test_a_port_that_one_process_has_chosen_is_not_offered_to_another():
    taken = free_port()
    choose = (
        "from drasi_workflows.local import process;"
        f"process._PORTS = [{taken}] * 1000 + [*range(32_000, 32_020)]; print(process.free_port())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", choose], timeout=60)) != taken
    assert port_is_free(taken)
