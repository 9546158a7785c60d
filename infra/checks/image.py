"""Carries out a Dockerfile's COPY and pip steps in a clean folder, with Python 3.13 as the base image."""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from infra.checks.documents import INFRA
from infra.checks.programs import attempt, output
from tests.support.installs import ROOT, installed, worker_python


def instructions(name):
    lines = (INFRA / "docker" / f"{name}.Dockerfile").read_text().splitlines()
    return [tuple(line.split(" ", 1)) for line in lines if line and not line.startswith("#")]


def build_context():
    """The paths that .dockerignore lets through. It leaves out everything else."""
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    return {rule[1:] for rule in rules if rule.startswith("!")}


@dataclass
class Image:
    root: Path
    settings: dict = field(default_factory=dict)
    """The last argument of each instruction that only describes the image, such as USER or CMD."""
    variables: dict = field(default_factory=dict)

    def path(self, inside):
        return self.root / os.path.join(self.settings.get("WORKDIR", "/"), inside).lstrip("/")

    @property
    def env(self):
        moved = {k: str(self.path(v)) if v.startswith("/") else v for k, v in self.variables.items()}
        return moved | {"PATH": f"{self.path('/usr/local/bin')}:{os.defpath}", "PYTHONPATH": ""}

    def command(self, args=None):
        """What a container runs, given these arguments or none."""
        program, *rest = json.loads(self.settings["ENTRYPOINT"]) + (args or json.loads(self.settings["CMD"]))
        return [self.path("/usr/local/bin") / program, *rest]

    def run(self, *command, env=None):
        return attempt(*command, env=self.env | (env or {}), cwd=self.path("."))

    def carry_out(self, steps, *, cached=False):
        for instruction, argument in steps:
            if instruction == "ENV":
                self.variables.update([argument.split("=", 1)])
            elif instruction not in ("COPY", "RUN"):
                self.settings[instruction] = argument
            elif instruction == "COPY" and not cached:
                self._copy(*argument.split())
            elif argument.startswith("python -m pip ") and not cached:
                output(self.run("sh", "-c", argument))

    def _copy(self, *paths):
        *sources, target = paths
        self.path(target).mkdir(parents=True, exist_ok=True)
        for source in sources:
            assert source in build_context(), f".dockerignore keeps {source} from the build."
            if (ROOT / source).is_dir():
                ignore = shutil.ignore_patterns("__pycache__")
                shutil.copytree(ROOT / source, self.path(target), ignore=ignore, dirs_exist_ok=True)
            else:
                shutil.copy(ROOT / source, self.path(target))


def build(name, folder):
    """As in Docker, the steps up to the install of requirements.txt are cached until they or it change."""
    steps = instructions(name)
    split = 1 + next(index for index, step in enumerate(steps) if "-r requirements.txt" in step[1])

    def first_layers(root):
        output(attempt(worker_python(), "-m", "venv", root / "usr" / "local"))
        Image(root).carry_out(steps[:split])

    stamp = f"{steps[:split]}\n{(ROOT / 'requirements.txt').read_text()}"
    shutil.copytree(
        installed(f"image-{name}", first_layers, stamp), folder, symlinks=True, dirs_exist_ok=True
    )
    image = Image(folder)
    image.carry_out(steps[:split], cached=True)
    image.carry_out(steps[split:])
    return image
