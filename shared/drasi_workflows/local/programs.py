"""Finds Dapr's three programs, or builds them once as Go module tools."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import platformdirs

from drasi_workflows.errors import SetupError
from drasi_workflows.local.process import Process

# The 1.17 scheduler serves both versions of daprd.
VERSIONS = {"daprd": "1.18.12", "placement": "1.18.12", "scheduler": "1.17.21"}
_GO_SETTINGS = {"GOTOOLCHAIN": "go1.27.3", "CGO_ENABLED": "0", "GOWORK": "off"}
# Dapr's own pin, which a dependent module does not inherit. The scheduler does not compile without it.
_PINNED_MODULE = "go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
_PROGRESS_SECONDS = 20


def cache_folder() -> Path:
    return platformdirs.user_cache_path("drasi-workflows")


def find_program(name: str) -> Path:
    """The user's own copy where there is one, else ours."""
    own = shutil.which(name, path=Path.home() / ".dapr" / "bin")
    # Other products also install a "scheduler", so only daprd's own folder is searched on the PATH.
    if not own and (daprd := shutil.which("daprd")):
        own = shutil.which(name, path=Path(daprd).parent)
    return Path(own) if own else build_program(name, VERSIONS[name])


def build_program(name: str, version: str) -> Path:
    """That exact version, from the cache if it was built before."""
    program = cache_folder() / "dapr" / version / (f"{name}.exe" if os.name == "nt" else name)
    if program.exists():
        return program
    if not shutil.which("go"):
        raise SetupError(
            f"Dapr's {name} was not found. Install the Dapr CLI (https://docs.dapr.io/getting-started/) "
            "and run `dapr init --slim`, or install Go (https://go.dev/dl/) and it will be built for you."
        )
    program.parent.mkdir(parents=True, exist_ok=True)
    package = f"github.com/dapr/dapr/cmd/{name}"
    stamp = f"-X github.com/dapr/dapr/pkg/buildinfo.version={version}"
    label = f"Dapr {name} {version}"
    _say(f"Building {label} into {program.parent}. This happens once; all of Dapr takes about 7 minutes.")
    with tempfile.TemporaryDirectory(dir=program.parent) as module:
        _go(module, label, "mod", "init", "tools")
        _go(module, label, "mod", "edit", "-replace", f"{_PINNED_MODULE}={_PINNED_MODULE}@v0.60.0")
        _go(module, f"{label}: downloading", "get", "-tool", f"{package}@v{version}")
        flags = ["-o", program.name, "-tags", "stablecomponents", "-ldflags", stamp]
        _go(module, f"{label}: compiling", "build", *flags, package)
        Path(module, program.name).replace(program)
    return program


def _go(module: str, label: str, *arguments: str) -> None:
    began, log = time.monotonic(), Path(module, "go.log")
    go = Process(["go", *arguments], log, _GO_SETTINGS | {"GOTMPDIR": module}, cwd=Path(module))
    try:
        go.start()
        while not go.wait(_PROGRESS_SECONDS):
            _say(f"  {label}, {time.monotonic() - began:.0f} s")
    finally:
        go.stop()
    if go.exit_code:
        raise SetupError(f"{label}: `go {arguments[0]}` failed:\n{log.read_text(errors='replace')[-2000:]}")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
