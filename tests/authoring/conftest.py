from contextlib import closing

import pytest

from drasi_workflows.authoring.replay.history import DEFAULT_STEPS
from tests.authoring.harness import App, Kit, SandboxApp
from tests.support import servers


@pytest.fixture(scope="session")
def kit_app(dapr, redis):
    store = servers.redis_store("statestore", redis, actors=True)
    with App(dapr.sidecar("kit", [store])).running() as app:
        yield app


@pytest.fixture(params=["sandbox", "dapr"])
def app(request):
    """Runs a test in the sandbox and on real Dapr. That they agree is the sandbox's contract."""
    if request.param == "dapr":
        yield request.getfixturevalue("kit_app")
    else:
        with SandboxApp().running() as sandboxed:
            yield sandboxed


@pytest.fixture(params=[DEFAULT_STEPS, 1], ids=["usual", "continuing"])
def kit(app, request):
    """Runs a test twice: as usual, and with a history that is long after every step."""
    with closing(Kit(app, request.param)) as kit:
        yield kit


@pytest.fixture
def usual_kit(app):
    """For what has no place at which it could continue as new."""
    with closing(Kit(app, DEFAULT_STEPS)) as kit:
        yield kit
