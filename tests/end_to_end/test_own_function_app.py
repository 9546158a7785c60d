"""The project that `init --functions` writes: from a built wheel, outside the checkout, in the real worker."""

import json
import os
import sys
import zipfile

import pytest

from drasi_workflows.local import wait_until
from tests.end_to_end.test_installed import UV, run, wheel
from tests.host import Host
from tests.host.publishing import publish
from tests.support.installs import ROOT, worker_python
from tests.support.stack import cli, unique

OWN_FUNCTION = """

@app.route("hello", methods=["GET"])
def hello(req: func.HttpRequest) -> func.HttpResponse:
    return func.HttpResponse("mine")
"""


def install(target, *requirements, cwd=None):
    """Without the dependencies, which the worker's Python has in the very versions."""
    run(
        *UV,
        "pip",
        "install",
        "--python",
        worker_python(),
        "--no-deps",
        "--target",
        target,
        *requirements,
        cwd=cwd,
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def project(built, tmp_path_factory):
    folder, tool = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("tool")
    install(tool, built)
    env = os.environ | {"PYTHONPATH": str(tool)}
    run(worker_python(), "-m", "drasi_workflows", "init", "--functions", folder, cwd=tool, env=env)
    return folder


@pytest.fixture
def published(project, tmp_path):
    """As Azure builds it."""
    files = publish(project, app := tmp_path / "app")
    assert not {"local.settings.json", "infra", "test_workflows.py"} & {file.parts[0] for file in files}
    ours, *pins = [
        line for line in (app / "requirements.txt").read_text().splitlines() if line[:1] not in "#"
    ]
    assert pins == (ROOT / "requirements.txt").read_text().splitlines()
    install(app / ".python_packages" / "lib" / "site-packages", ours, cwd=app)
    return app


@pytest.fixture
def settings(project, queue):
    return json.loads((project / "local.settings.json").read_text())["Values"] | queue.env


def test_it_drives_its_own_workflow_beside_a_function_of_the_users(dapr, published, project, settings, queue):
    with (published / "function_app.py").open("a") as file:
        file.write(OWN_FUNCTION)
    sidecar = dapr.sidecar(unique())
    packages = {"PYTHONPATH": str(published / ".python_packages" / "lib" / "site-packages")}
    app = dapr.workflow_app(sidecar, [worker_python(), published / "workflows.py"], packages)
    queue.send((project / "changes.jsonl").read_bytes().splitlines())

    def statuses():
        return [sidecar.get(f"/workflows/dapr/order-{key}").get("runtimeStatus") for key in (1, 2)]

    try:
        with Host(None, settings | sidecar.env, app=published) as host:
            assert list(host.functions()) == ["on_queue_message", "on_poison_message", "hello"]
            assert host.request("GET", "/api/hello").body == b"mine"
            wait_until(lambda: statuses() == ["COMPLETED", "TERMINATED"], "both workflows to end")
            assert app.log.read_text().count("order-1 is now") == 3
            assert "host.json" not in host.log
    finally:
        app.kill()
        sidecar.process.kill()


def test_it_warns_at_start_up_of_the_hosts_default_settings(stack, published, settings):
    (published / "host.json").write_text('{"version": "2.0"}')
    with Host(None, settings | stack.env, app=published) as host:
        assert "host.json lets the host poison a message after 5 deliveries" in host.log


def test_its_sandbox_test_passes_and_can_fail(project, published, tmp_path):
    (test := published / "test_workflows.py").write_bytes((project / "test_workflows.py").read_bytes())
    env = os.environ | {"PYTHONPATH": str(published / ".python_packages" / "lib" / "site-packages")}
    command = (sys.executable, "-m", "pytest", "-q", test)
    assert "2 passed" in run(*command, cwd=published, env=env)
    config = published / "reaction.yaml"
    config.write_text(config.read_text().replace("OrderChanged", "Misspelt"))
    with pytest.raises(AssertionError, match="1 failed, 1 passed"):
        run(*command, cwd=published, env=env)


def test_a_checkout_and_a_wheel_write_one_project_which_carries_the_whole_package(built, project, tmp_path):
    def files(folder):
        found = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
        return {
            name: path.suffix == ".whl" or (path.read_bytes(), path.stat().st_mode)
            for name, path in found.items()
        }

    assert cli("init", "--functions", tmp_path).returncode == 0
    assert files(tmp_path) == files(project)
    for folder in (tmp_path, project):
        with zipfile.ZipFile(folder / built.name) as carried, zipfile.ZipFile(built) as original:
            assert sorted(carried.namelist()) == sorted(original.namelist())


def test_an_existing_app_is_not_overwritten(tmp_path):
    (tmp_path / "host.json").write_text("mine")
    result = cli("init", "--functions", tmp_path)
    assert (result.returncode, "already has host.json" in result.stderr) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("host.json", "mine")]
