import functools
import json

import pytest

from infra.checks import image
from infra.checks.chart import VARIANTS
from infra.checks.cluster import api_server
from infra.checks.documents import INFRA
from infra.checks.programs import CLI, attempt, bicep, output
from tests.conftest import azurite, dapr, redis

__all__ = ["azurite", "dapr", "redis"]


@pytest.fixture(scope="session")
def rendered():
    return {name: release.render() for name, release in VARIANTS.items()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Gives an image by the name of its Dockerfile."""
    return functools.cache(lambda name: image.build(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """What `init --functions` writes."""
    folder = tmp_path_factory.mktemp("project")
    output(attempt(CLI, "init", "--functions", folder))
    return folder


@pytest.fixture(scope="session")
def project_images(project, tmp_path_factory):
    return functools.cache(lambda name: image.build(name, tmp_path_factory.mktemp(name), project))


@pytest.fixture(scope="session")
def arm():
    """main.bicep, compiled. A warning is a failure."""
    result = bicep("build", INFRA / "azure" / "main.bicep", "--stdout")
    assert result.stderr == ""
    return json.loads(output(result))


@pytest.fixture(scope="session")
def app_settings(arm):
    """The Function App's settings. Their values are template expressions."""
    return arm["resources"]["functionApp"]["properties"]["template"]["resources"]["app::settings"][
        "properties"
    ]
