import json

import pytest

from tests.host import Queue
from tests.support.messages import document


@pytest.fixture
def queue(azurite):
    return Queue(azurite)


@pytest.fixture
def config(name, tmp_path):
    """A file with the usual Reaction document."""
    file = tmp_path / "reaction.yaml"
    file.write_text(json.dumps(document(name)))
    return file
