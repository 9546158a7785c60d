import pytest
from hypothesis import HealthCheck, settings

from drasi_workflows.local import LocalDapr
from tests.support import servers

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
