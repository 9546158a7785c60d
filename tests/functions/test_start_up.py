"""What `register` refuses, and what it warns of in `host.json`."""

import json

import azure.functions as func
import pytest

from drasi_workflows.errors import ConfigError
from drasi_workflows.functions import host_json, register
from tests.end_to_end.running import no_dapr
from tests.support.installs import ROOT
from tests.support.messages import document

GOOD = {"maxDequeueCount": 20000, "visibilityTimeout": "00:00:05", "messageEncoding": "none"}
QUEUE = {"DRASI_QUEUE_NAME": "changes", "DRASI_QUEUE_CONNECTION": "unused"}


def host(**queues):
    return json.dumps({"extensions": {"queues": GOOD | queues}})


@pytest.fixture
def warnings(tmp_path):
    def of(text, env=None):
        (tmp_path / "host.json").write_bytes(text.encode())
        return host_json.warnings(tmp_path / "host.json", env or {})

    return of


@pytest.mark.parametrize(
    "text",
    [
        (ROOT / "host.json").read_text(),
        "\ufeff// Ours\r\n" + host().upper(),
        host(maxDequeueCount="500"),
        host(maxDequeueCount=2, visibilityTimeout="1.00:00:00"),
        host(maxDequeueCount=2**31 - 1),
    ],
    ids=["ours", "as an editor saved it", "a number as text", "days", "no limit"],
)
def test_a_host_json_that_outlasts_a_day_draws_no_warning(warnings, text):
    assert warnings(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"version": "2.0"}', ["after 5 deliveries, which can take as little as 0 s", "not in base64"]),
        (host(maxDequeueCount=100), ["as little as 495 s"]),
        (host(visibilityTimeout="00:00:00"), ["after 20000 deliveries"]),
        (host(messageEncoding="base64"), ["not in base64"]),
        (host(visibilityTimeout="soon"), ["cannot be read"]),
        ("{", ["cannot be read"]),
        ("", ["cannot be read"]),
    ],
)
def test_a_host_json_that_would_poison_early_draws_a_warning(warnings, text, expected):
    assert all(part in warning for part, warning in zip(expected, warnings(text), strict=True))


def test_an_app_setting_overrides_host_json(warnings):
    setting = "AzureFunctionsJobHost__extensions__queues__maxDequeueCount"
    assert "after 3 deliveries" in warnings(host(), {setting: "3"})[0]
    assert warnings(host(maxDequeueCount=3), {setting: "20000"}) == []


@pytest.fixture
def registered(tmp_path, monkeypatch):
    """Gives the names of the functions that these settings register."""
    (tmp_path / "reaction.yaml").write_text(json.dumps(document()))
    (tmp_path / "host.json").write_text(host())

    def names(settings):
        for name, value in (settings | no_dapr() | {"AzureWebJobsScriptRoot": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        register(app := func.FunctionApp())
        return [function.get_function_name() for function in app.get_functions()]

    return names


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"DRASI_QUEUE_NAME": "changes"}, "set DRASI_QUEUE_CONNECTION"),
        ({"DRASI_SERVICE_BUS_QUEUE": "changes"}, "set DRASI_SERVICE_BUS_CONNECTION"),
        ({"DRASI_HEALTH_ROUTE": "health"}, "no trigger"),
        ({"DRASI_SERVER_TOKEN": "x" * 32}, "set DRASI_QUEUE_NAME"),
        (QUEUE | {"DRASI_SERVER_TOKEN": "x" * 32, "DRASI_HTTP_ROUTE": "/drasi-server"}, "is taken"),
        (QUEUE | {"DRASI_SERVER_TOKEN": " " * 32}, "at least 16 characters"),
    ],
)
def test_settings_under_which_a_trigger_would_be_dead_or_open_stop_start_up(registered, settings, advice):
    with pytest.raises(ConfigError, match=advice):
        registered(settings)


def test_an_identity_is_a_connection_too(registered):
    settings = {"DRASI_QUEUE_NAME": "changes", "DRASI_QUEUE_CONNECTION__queueServiceUri": "unused"}
    assert registered(settings) == ["on_queue_message", "on_poison_message"]
