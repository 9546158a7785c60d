import pytest

from infra.checks.chart import VARIANTS
from infra.checks.cluster import api_server
from tests.conftest import azurite, dapr, redis

__all__ = ["azurite", "dapr", "redis"]


@pytest.fixture(scope="session")
def rendered():
    return {name: release.render() for name, release in VARIANTS.items()}


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as started:
        yield started
