import pytest

from drasi_workflows.authoring.replay.history import DEFAULT_STEPS
from tests.authoring.harness import App, Kit
from tests.support import servers


@pytest.fixture(scope="session")
def kit_app(dapr, redis):
    store = servers.redis_store("statestore", redis, actors=True)
    with App(dapr.sidecar("kit", [store])).running() as app:
        yield app


@pytest.fixture(params=[DEFAULT_STEPS, 1], ids=["usual", "continuing"])
def kit(kit_app, request):
    """Runs a test twice: as usual, and with a history that is long after every step."""
    kit = Kit(kit_app, request.param)
    yield kit
    kit.open_gates()


@pytest.fixture
def usual_kit(kit_app):
    """For what has no place at which it could continue as new."""
    kit = Kit(kit_app, DEFAULT_STEPS)
    yield kit
    kit.open_gates()
