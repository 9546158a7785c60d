"""Carries out a Dockerfile's COPY and pip steps in a clean folder, with Python 3.13 as the base image."""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from infra.checks.programs import attempt, output
from tests.support.installs import ROOT, installed, worker_python


def instructions(name, context=ROOT):
    lines = (context / "infra" / "docker" / f"{name}.Dockerfile").read_text().splitlines()
    return [tuple(line.split(" ", 1)) for line in lines if line and not line.startswith("#")]


def build_context(context=ROOT):
    """The files that .dockerignore lets through. The last rule that matches a file or a folder above it decides."""
    rules = [
        line for line in (context / ".dockerignore").read_text().splitlines() if not line.startswith("#")
    ]

    def matches(rule, path):
        pattern = rule.removeprefix("!").removeprefix("**/")
        is_anchored = "**/" not in rule
        return any(
            each.match(pattern) and (not is_anchored or len(each.parts) == len(Path(pattern).parts))
            for each in (path, *path.parents[:-1])
        )

    def files_in(folder):
        for path in folder.iterdir():
            relative = path.relative_to(context)
            if next((rule for rule in reversed(rules) if matches(rule, relative)), "!").startswith("!"):
                yield from files_in(path) if path.is_dir() else [relative]

    return set(files_in(context))


@dataclass
class Image:
    root: Path
    context: Path = ROOT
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
        files = build_context(self.context)
        for source in sources:
            if source == ".":
                copies = {file: file for file in files}
            else:
                copies = {file: file.name for file in files if Path("/", file).match(f"/{source}")}
            assert copies or "*" in source, f".dockerignore keeps {source} from the build."
            for file, name in copies.items():
                (self.path(target) / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.context / file, self.path(target) / name)


def build(name, folder, context=ROOT):
    """As in Docker, the steps up to the install of requirements.txt are cached until they or it change.

    A project's image takes those layers too, which saves it the downloads, and then carries out all its own steps.
    """
    steps = instructions(name)
    split = 1 + next(index for index, step in enumerate(steps) if "-r requirements.txt" in step[1])

    def first_layers(root):
        output(attempt(worker_python(), "-m", "venv", root / "usr" / "local"))
        Image(root).carry_out(steps[:split])

    stamp = f"{steps[:split]}\n{(ROOT / 'requirements.txt').read_text()}"
    shutil.copytree(
        installed(f"image-{name}", first_layers, stamp), folder, symlinks=True, dirs_exist_ok=True
    )
    image = Image(folder, context)
    cached = split if context == ROOT else 0
    steps = instructions(name, context)
    image.carry_out(steps[:cached], cached=True)
    image.carry_out(steps[cached:])
    return image
