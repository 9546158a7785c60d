"""The environment variables that the package reads."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from drasi_workflows.errors import ConfigError

REACTION_CONFIG = "REACTION_CONFIG"
QUEUE_NAME = "DRASI_QUEUE_NAME"
QUEUE_CONNECTION = "DRASI_QUEUE_CONNECTION"
SERVICE_BUS_QUEUE = "DRASI_SERVICE_BUS_QUEUE"
SERVICE_BUS_CONNECTION = "DRASI_SERVICE_BUS_CONNECTION"
PUBSUB_NAME = "DRASI_PUBSUB_NAME"
TOPIC_NAME = "DRASI_TOPIC_NAME"
HTTP_ROUTE = "DRASI_HTTP_ROUTE"
SERVER_TOKEN = "DRASI_SERVER_TOKEN"
HEALTH_ROUTE = "DRASI_HEALTH_ROUTE"
APP_API_TOKEN = "APP_API_TOKEN"
# Set by Drasi for a native reaction.
DRASI_PUBSUB = "PubsubName"
DRASI_QUERY_FOLDER = "QueryConfigPath"

DEFAULT_CONFIG_FILE = "reaction.yaml"


@dataclass(frozen=True)
class DaprSettings:
    http_url: str
    grpc_address: str
    token: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls, env: Mapping[str, str] = os.environ) -> Self:
        host = env.get("DAPR_RUNTIME_HOST") or "127.0.0.1"
        url = env.get("DAPR_HTTP_ENDPOINT") or f"http://{host}:{env.get('DAPR_HTTP_PORT') or 3500}"
        grpc = env.get("DAPR_GRPC_ENDPOINT") or f"{host}:{env.get('DAPR_GRPC_PORT') or 50001}"
        if not _is_url(url):
            raise ConfigError(
                "DAPR_HTTP_ENDPOINT must be a URL such as http://127.0.0.1:3500, and DAPR_HTTP_PORT a number."
            )
        return cls(url.rstrip("/"), grpc, env.get("DAPR_API_TOKEN", "").strip() or None)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
