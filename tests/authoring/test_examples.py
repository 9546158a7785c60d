import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.authoring.harness import pubsub
from tests.support import servers

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("example", sorted((ROOT / "examples/kit").glob("*.py")), ids=lambda path: path.stem)
def test_a_page_starts_from_an_example_that_prints_what_the_page_says(dapr, redis, example):
    name = example.stem.replace("_", "-")
    code, printed = re.findall(r"```\w+\n(.*?)```", (ROOT / f"docs/kit/{name}.md").read_text(), re.DOTALL)[:2]
    assert code == example.read_text()
    sidecar = dapr.sidecar(
        f"kit-{name}", [servers.redis_store("statestore", redis, actors=True), pubsub(redis)]
    )
    env = os.environ | sidecar.env
    ran = subprocess.run([sys.executable, example], env=env, capture_output=True, text=True, timeout=120)
    sidecar.process.kill()
    assert (ran.returncode, ran.stdout) == (0, printed), ran.stderr
