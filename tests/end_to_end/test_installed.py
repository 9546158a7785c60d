"""The package as users install it, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.installs import ROOT
from tests.support.messages import history, row

UV = (sys.executable, "-m", "uv")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=280, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    run(*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Everything"]):
        run("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_command_starts_workflows(stack, name, config, tmp_path, source):
    programs = tmp_path / "venv" / "bin"
    run(*UV, "venv", "--python", sys.executable, programs.parent)
    requirement = source(tmp_path / "source")
    run(*UV, "pip", "install", "--python", programs / "python", "-c", ROOT / "requirements.txt", requirement)
    shutil.rmtree(tmp_path / "source")
    rows = [row(1), row(1, 1)]
    (tmp_path / "changes.jsonl").write_bytes(b"\n".join(history(*rows)))
    outside = {"cwd": tmp_path, "env": os.environ | stack.env | {"PYTHONPATH": ""}}

    run(programs / "drasi-workflows", "run", config, "changes.jsonl", **outside)

    stack.expect(f"{name}-", {1: [rows]})
    where = run(
        programs / "python", "-c", "import drasi_workflows; print(drasi_workflows.__file__)", **outside
    )
    assert where.startswith(str(programs.parent))
    run(programs / "drasi-workflows", "init", "starter", **outside)
    assert "start" in run(
        programs / "drasi-workflows", "plan", "starter/reaction.yaml", "starter/changes.jsonl", **outside
    )
