"""Reads the configuration from a file, or from what Drasi gives a native reaction."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from drasi_workflows.config import settings
from drasi_workflows.config.conflicts import check_conflicts
from drasi_workflows.config.document import Document, Properties
from drasi_workflows.config.resolved import Config
from drasi_workflows.config.resolving import resolve
from drasi_workflows.errors import ConfigError
from drasi_workflows.text import printable

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 100


def load_file(path: str | os.PathLike[str]) -> Config:
    return load_text(_read(Path(path)), printable(str(path)))


def load_text(text: str | bytes, source: str = "configuration") -> Config:
    """The file may hold other Drasi resources too."""
    documents = [document for document in _parse_yaml(text, source) if document is not None]
    if len(documents) > 1:
        documents = [d for d in documents if str(_get(_get(d, "spec"), "kind")).lower() == "daprworkflows"]
    if len(documents) != 1:
        raise ConfigError(
            f"{source}: it must hold exactly one Reaction with `spec.kind: DaprWorkflows`, "
            f"not {len(documents)}. `drasi-workflows init` writes an example."
        )
    return _validate(documents[0], source)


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
        "queries": {file.name: _query_file(file) for file in files},
    }
    name = env.get(settings.DRASI_PUBSUB, "drasi-pubsub").removeprefix("drasi-pubsub-")
    return _validate({"name": name, "spec": spec}, str(folder))


def _query_file(file: Path) -> Any:
    text = _read(file).decode("utf-8-sig", "replace")
    is_json = text.lstrip().startswith(("{", "/"))
    return text if is_json else next(iter(_parse_yaml(text, str(file))), None)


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


def _parse_yaml(text: str | bytes, source: str) -> list[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(yaml.load_all(text))
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = printable(str(error.problem), 200)
        remedy = "Indent with spaces, not tabs." if "'\\t'" in problem else "Correct the YAML there."
        if (b"\xc2\xa0" in text) if isinstance(text, bytes) else ("\xa0" in text):
            remedy += " The file holds a non-breaking space, which YAML does not take for a space."
        raise ConfigError(f"{source}: {line}{problem}. {remedy}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
        problem = printable(str(error).partition("\n")[0], 200)
        raise ConfigError(f"{source}: {problem}. Save it as YAML, in UTF-8.") from None


def _validate(document: Any, source: str) -> Config:
    try:
        config = resolve(Document.read(document), source)
        check_conflicts(config)
    except ValueError as mistake:
        raise ConfigError(f"{source}: {str(mistake).removeprefix('spec.')}") from None
    except RecursionError:
        raise ConfigError(f"{source}: a query's JSON is nested too deeply. Flatten it.") from None
    return config


def _get(mapping: Any, name: str) -> Any:
    pairs = mapping.items() if isinstance(mapping, dict) else ()
    return next((value for key, value in pairs if str(key).lower() == name), None)
