import pytest
from hypothesis import HealthCheck, settings

from drasi_workflows.local import LocalDapr
from tests.support import servers
from tests.support.stack import Stack, unique

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dapr():
    """Placement and the scheduler. Each user adds sidecars under app ids of its own."""
    with LocalDapr() as local:
        yield local


@pytest.fixture(scope="session")
def redis():
    with servers.redis() as server:
        yield server


@pytest.fixture(scope="session")
def azurite():
    with servers.azurite() as connection_string:
        yield connection_string


@pytest.fixture(scope="session")
def stack(dapr):
    """A sidecar on SQLite with the recording app. Tests share it, each under a reaction name of its own."""
    with Stack(dapr) as running:
        yield running


@pytest.fixture
def name():
    return unique()
