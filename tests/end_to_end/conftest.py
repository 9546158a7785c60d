import pytest

from tests.host import Queue


@pytest.fixture
def queue(azurite):
    return Queue(azurite)
