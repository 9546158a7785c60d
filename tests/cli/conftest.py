import json

import pytest

from tests.support.messages import document
from tests.support.stack import cli, json_lines


class Operator:
    """Runs commands on the shared stack, with the configuration in REACTION_CONFIG."""

    def __init__(self, stack, name, folder):
        self.stack, self.name, self.folder = stack, name, folder
        self.config = folder / "reaction.yaml"
        self.configure()

    def configure(self, **options):
        self.config.write_text(json.dumps(document(self.name, **options)))

    def __call__(self, *arguments, code=0, **options):
        result = cli(*arguments, env=self.stack.env | {"REACTION_CONFIG": str(self.config)}, **options)
        assert result.returncode == code, result.stdout + result.stderr
        return result

    def json(self, *arguments, **options):
        return json_lines(self(*arguments, "--json", **options).stdout)

    def send(self, *bodies, code=0):
        return self.json("run", input=b"\n".join(bodies).decode(), code=code)

    def expect(self, runs):
        self.stack.expect(f"{self.name}-", runs)

    def file(self, content):
        path = self.folder / "rows.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path


@pytest.fixture
def operator(stack, name, tmp_path):
    return Operator(stack, name, tmp_path)
