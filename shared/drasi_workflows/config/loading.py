"""Reads the configuration from a file, or from what Drasi gives a native reaction."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from drasi_workflows.config import settings
from drasi_workflows.config.conflicts import check_conflicts
from drasi_workflows.config.conventions import get, make_plain
from drasi_workflows.config.document import Document, Properties
from drasi_workflows.config.resolved import Config
from drasi_workflows.config.resolving import resolve
from drasi_workflows.config.sections import Mistake, mistake_of
from drasi_workflows.config.yaml_text import MAX_BYTES, YamlReader
from drasi_workflows.errors import ConfigError
from drasi_workflows.text import printable


def load_file(path: str | os.PathLike[str]) -> Config:
    return load_text(_read(Path(path)), printable(str(path)))


def load_text(
    text: str | bytes, source: str = "configuration", env: Mapping[str, str] = os.environ
) -> Config:
    """The file may hold other Drasi resources too. `env` has the values of the properties that are secrets."""
    yaml = YamlReader()
    try:
        documents = [document for document in yaml.read(text, Document) if document is not None]
    except ValueError as error:
        raise ConfigError(f"{source}: {error}") from None
    if len(documents) > 1:
        documents = [d for d in documents if str(get(get(d, "spec"), "kind")).lower() == "daprworkflows"]
    if len(documents) != 1:
        raise ConfigError(
            f"{source}: it must hold exactly one Reaction with `spec.kind: DaprWorkflows`, "
            f"not {len(documents)}. `drasi-workflows init` writes an example."
        )
    return _validate(documents[0], source, env=env, yaml=yaml)


def load_drasi_environment(env: Mapping[str, str] = os.environ) -> Config:
    """Properties are environment variables, and each query is a file named by its id."""
    folder = Path(env.get(settings.DRASI_QUERY_FOLDER) or "/etc/queries")
    if not folder.is_dir():
        raise ConfigError(f"{folder}: no such folder. Outside Drasi, name a configuration file.")
    # Kubernetes keeps its own links in a mounted folder, under names that begin with a dot.
    files = sorted(file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))
    known = {name.lower() for name in Properties.names()}
    spec = {
        "properties": {name: value for name, value in env.items() if name.lower() in known},
        "queries": {file.name: _read(file).decode(errors="replace") for file in files},
    }
    name = env.get(settings.DRASI_PUBSUB, "drasi-pubsub").removeprefix("drasi-pubsub-")
    return _validate({"name": name, "spec": spec}, str(folder), env=env, yaml=YamlReader())


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"{printable(str(path))}: {error.strerror}. Name a Reaction file, "
            "or write one with `drasi-workflows init`."
        ) from None
    if len(content) > MAX_BYTES:
        raise ConfigError(
            f"{printable(str(path))}: it is larger than 1 MiB. Split it into several reactions."
        )
    return content


def _validate(document: Any, source: str, *, env: Mapping[str, str], yaml: YamlReader) -> Config:
    try:
        variables = make_plain(document, env, yaml)
        config = resolve(Document.model_validate(document), source, variables)
        check_conflicts(config)
    except (ValidationError, Mistake) as error:
        mistake = error if isinstance(error, Mistake) else mistake_of(error)
        raise ConfigError(f"{source}: {str(mistake).removeprefix('spec.')}") from None
    except RecursionError:
        raise ConfigError(f"{source}: a query's JSON is nested too deeply. Flatten it.") from None
    return config
