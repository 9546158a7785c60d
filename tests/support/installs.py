"""Finds the programs that tests need, and installs a missing one from its registry. Nothing is skipped."""

import fcntl
import glob
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from drasi_workflows.local import build_program, cache_folder, find_program

ROOT = Path(__file__).parents[2]
AZURITE = "3.35.0"
FUNCTIONS_RUNTIME = "1.3.0"
DAPRD_VERSIONS = ["1.18.12", "1.17.21"]
IS_ROOT = os.geteuid() == 0


@contextmanager
def _locked(name):
    cache_folder().mkdir(parents=True, exist_ok=True)
    with open(cache_folder() / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def installed(name, install, stamp=""):
    """A folder in the cache that `install(folder)` has filled. It is filled anew when `stamp` changes."""
    folder = cache_folder() / name
    done = folder / ".installed"
    with _locked(name):
        if not done.exists() or done.read_text() != stamp:
            print(f"Installing {name} into {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            done.write_text(stamp)
    return folder


def _run(*command, **options):
    if not shutil.which(command[0]):
        raise RuntimeError(f"The tests need {command[0]}: install it and run them again.")
    subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr, timeout=1800, **options)


def conda(name, *packages):
    """The bin folder of an environment with these conda-forge packages."""

    def create(folder):
        _run("micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", *packages)

    return installed(name, create, " ".join(packages)) / "bin"


def _debian(package):
    with _locked("apt"):
        _run("apt-get", "update", "-qq")
        _run(
            "apt-get", "install", "-qq", "-y", package, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        )


def redis_server():
    if not shutil.which("redis-server") and IS_ROOT and not shutil.which("micromamba"):
        _debian("redis-server")
    return shutil.which("redis-server") or conda("redis", "redis-server") / "redis-server"


def postgres_folder():
    """PostgreSQL refuses to run as root, and no other user can read root's cache: root gets Debian's."""
    pattern = "/usr/lib/postgresql/*/bin/initdb"
    if IS_ROOT and not glob.glob(pattern):
        _debian("postgresql")
    found = max(glob.glob(pattern), default=None) or shutil.which("initdb")
    return Path(found).resolve().parent if found else conda("postgresql", "postgresql")


def mongod():
    return conda("mongodb", "mongodb") / "mongod"


def azurite(service="queue"):
    def install(folder):
        folder.mkdir()
        _run("npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, f"azurite@{AZURITE}")

    return installed("azurite", install, AZURITE) / "node_modules" / ".bin" / f"azurite-{service}"


def environment(name, python, *requirements, stamp=""):
    """The interpreter of a virtual environment of its own."""

    def install(folder):
        _run(python, "-m", "venv", folder)
        uv = [sys.executable, "-m", "uv", "pip", "install", "-q"]
        _run(*uv, "--python", folder / "bin" / "python", *requirements, cwd=ROOT)

    return installed(name, install, " ".join([*requirements, stamp])) / "bin" / "python"


def _python_3_13():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in [shutil.which("python3.13"), *pyenv.glob("versions/3.13*/bin/python3.13")]:
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    return conda("python-3.13", "python=3.13") / "python"


def worker_python():
    """Python 3.13 with `requirements.txt` and Microsoft's worker, and without this package: as in Azure."""
    requirements = ["-r", "requirements.txt", f"azure-functions-runtime=={FUNCTIONS_RUNTIME}"]
    return environment("worker", _python_3_13(), *requirements, stamp=(ROOT / "requirements.txt").read_text())


if __name__ == "__main__":
    for program in ("daprd", "placement", "scheduler"):
        find_program(program)
    for version in DAPRD_VERSIONS:
        build_program("daprd", version)
    for install in (redis_server, postgres_folder, mongod, azurite, worker_python):
        install()
