"""Drasi's ways of writing a Reaction: a query's options inside a string, and a property as a secret.

This turns them into plain mappings and values, which `document` then validates.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from drasi_workflows.config.document import Properties, QuerySection
from drasi_workflows.config.sections import Mistake, known_name, without_repeats
from drasi_workflows.config.yaml_text import YamlReader
from drasi_workflows.text import Secret, printable, quoted, suggestion

_VALUE_KINDS = ("Secret", "Inline", "Integer", "Boolean", "List")
_is_variable_name = re.compile(r"[A-Z][A-Z0-9]*(_+[A-Za-z0-9]+)+").fullmatch


def get(mapping: Any, name: str) -> Any:
    """By a name in any letter case."""
    pairs = mapping.items() if isinstance(mapping, dict) else ()
    return next((value for key, value in pairs if str(key).strip().lower() == name), None)


def make_plain(document: Any, env: Mapping[str, str], yaml: YamlReader) -> tuple[str, ...]:
    """Edits the document. Returns the properties that it took out, which are only for the pod's environment."""
    spec = get(document, "spec")
    queries, properties = get(spec, "queries"), get(spec, "properties")
    if isinstance(queries, dict):
        for id, options in queries.items():
            try:
                queries[id] = _parse_options(options, yaml) if isinstance(options, str) else options
            except ValueError as error:
                raise Mistake(f"queries.{id}", str(error)) from None
    if not isinstance(properties, dict):
        return ()
    passed_on = [name for name, given in properties.items() if _is_for_environment(str(name), given)]
    for name in passed_on:
        del properties[name]
    for name, given in properties.items():
        try:
            known = known_name(str(name), Properties.names(), "name")
        except ValueError as error:
            raise Mistake("properties", str(error)) from None
        try:
            properties[name] = _value_of(known, given, env) if isinstance(given, dict) else given
        except ValueError as error:
            raise Mistake(f"properties.{known}", str(error)) from None
    return tuple(map(str, passed_on))


def _parse_options(text: str, yaml: YamlReader) -> Any:
    """JSON, JSON with comments, or YAML."""
    text = text.removeprefix("\ufeff")
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError:
        if not text.lstrip().startswith(("{", "/")):
            return _parse_yaml(text, yaml)
    # Imported late and tried second: it is a hundred times slower than plain JSON.
    import json5

    try:
        return json5.loads(text, object_pairs_hook=without_repeats)
    except ValueError as error:
        detail = printable(str(error).replace("<string>:", "line "), 200).rstrip(".")
    try:
        return _parse_yaml(text, yaml)
    except ValueError:
        raise ValueError(f"this text is not valid JSON ({detail}), nor YAML. Correct it.") from None


def _parse_yaml(text: str, yaml: YamlReader) -> Any:
    try:
        documents = [each for each in yaml.read(text, QuerySection) if each is not None]
    except ValueError as error:
        raise ValueError(f"in this query's text, {error}") from None
    if len(documents) > 1:
        raise ValueError("this text holds several YAML documents. Remove the `---` between them.")
    return documents[0] if documents else None


def _is_for_environment(name: str, given: Any) -> bool:
    """Drasi makes a variable of every property, such as DAPR_API_TOKEN. A misspelt option is not one of those."""
    is_secret = str(get(given, "kind")).lower() == "secret"
    if not (is_secret or _is_variable_name(name)):
        return False
    return not suggestion(name.replace("_", ""), Properties.names(), likeness=0.85)


def _value_of(name: str, given: dict[Any, Any], env: Mapping[str, str]) -> Any:
    kind = str(get(given, "kind")).strip().capitalize()
    if kind not in _VALUE_KINDS:
        raise ValueError(
            "this must be a value, or a secret such as {kind: Secret, name: orders, key: store}."
        )
    if kind != "Secret":
        return get(given, "value")
    secret, key = get(given, "name"), get(given, "key")
    if not (isinstance(secret, str | int) and isinstance(key, str | int)):
        raise ValueError("a Secret needs the `name` of a Kubernetes secret, and a `key` in it.")
    if not (value := env.get(name, "").strip()):
        raise ValueError(
            f"it comes from the key {quoted(str(key))} of the secret {quoted(str(secret))}, which is not here. "
            f"Drasi passes it as the environment variable {name}. Anywhere else, set that variable."
        )
    return Secret(value, label=f"<secret {secret}/{key}>")
