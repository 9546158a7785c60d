"""The programs that check the deployments. A missing one is installed from conda-forge."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.installs import ROOT, conda

CLI = Path(sys.executable).parent / "drasi-workflows"


def helm():
    return conda("helm", "kubernetes-helm=4.2.0") / "helm"


def kubernetes(program):
    """`kube-apiserver`, `kubectl` or `etcd`."""
    packages = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"]
    return conda("kubernetes", *packages) / program


def bicep(*arguments):
    prefix = conda("bicep", "bicep=0.29.47", "dotnet-runtime=8").parent
    env = {"CONDA_PREFIX": str(prefix), "DOTNET_ROOT": str(prefix / "lib" / "dotnet"), "DOTNET_LTTNG": "0"}
    return attempt(prefix / "bin" / "bicep", *arguments, env=env)


def attempt(*command, env=None, cwd=ROOT, input=""):
    return subprocess.run(
        [str(part) for part in command],
        env=os.environ | (env or {}),
        cwd=cwd,
        input=input,
        capture_output=True,
        text=True,
        timeout=280,
    )


def output(result):
    """What a command printed. It must have succeeded."""
    assert result.returncode == 0, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return result.stdout
