"""Dapr component documents."""

from pathlib import Path
from typing import Any

Component = dict[str, Any]


def component(name: str, type: str, version: str = "v1", /, **metadata: str) -> Component:
    entries = [{"name": key, "value": value} for key, value in metadata.items()]
    return {
        "apiVersion": "dapr.io/v1alpha1",
        "kind": "Component",
        "metadata": {"name": name},
        "spec": {"type": type, "version": version, "metadata": entries},
    }


def sqlite_store(name: str, file: Path, *, actors: bool) -> Component:
    return component(
        name,
        "state.sqlite",
        connectionString=str(file),
        busyTimeout="10s",
        actorStateStore=str(actors).lower(),
    )


def workflow_binding(name: str, owner_http_port: int, token: str | None = None) -> Component:
    """An output binding to the workflow API of the sidecar that owns the workflows."""
    secret = {"securityToken": token, "securityTokenHeader": "dapr-api-token"} if token else {}
    url = f"http://127.0.0.1:{owner_http_port}/v1.0/workflows/dapr"
    return component(name, "bindings.http", url=url, **secret)
