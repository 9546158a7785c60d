"""The Reaction document as users write it. None means "not given": defaults are filled in on resolving."""

import json
from typing import Any, Literal

from drasi_workflows.config import values
from drasi_workflows.config.resolved import ActionKind, IdStrategy, IfFinished, IfMissing, IfRunning
from drasi_workflows.config.sections import Option, Section, read_at, without_repeats
from drasi_workflows.text import printable

MAX_ACTIONS = 100


class Transform(Section):
    transform_type: Option[str] = Option(values.one_of(Literal["None", "JMESPath"]), "JMESPath")
    expression = Option(values.expression)

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return {"Expression": text}


class Targeting(Section):
    """Set on an action, or on the query for all of its actions."""

    workflow_name = Option(values.name)
    instance_id_strategy: Option[IdStrategy | None] = Option(values.one_of(IdStrategy))
    instance_id_prefix = Option(values.id_prefix)
    if_running: Option[IfRunning | None] = Option(values.one_of(IfRunning))
    if_finished: Option[IfFinished | None] = Option(values.one_of(IfFinished))
    if_missing: Option[IfMissing | None] = Option(values.one_of(IfMissing))


class ActionSection(Targeting):
    event_name = Option(values.name)
    when = Option(values.expression)
    input_transform = Option(Transform.read)
    action: Option[ActionKind | None] = Option(values.one_of(ActionKind))

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return {"Action": text}


def _actions(given: Any) -> list[ActionSection]:
    if not isinstance(given, list):
        return [ActionSection.read(given)]
    if len(given) > MAX_ACTIONS:
        raise ValueError(f"this lists more than {MAX_ACTIONS} actions. Move some into the workflow.")
    return [read_at(f"[{index}]", ActionSection.read, action) for index, action in enumerate(given)]


class Tuning(Section):
    """Set on the reaction, or on a query to override it."""

    workflow_binding = Option(values.name)
    workflow_app_id = Option(values.name)
    settle = Option(values.duration_ms)
    reorder_window = Option(values.duration_ms)
    clock_skew = Option(values.duration_ms, 5_000)
    debounce = Option(values.duration_ms, 0)
    debounce_max_wait = Option(values.duration_ms)
    delete_grace = Option(values.duration_ms, 0)
    ignore_before = Option(values.time_ms, 0)


class Properties(Tuning):
    max_starts_per_second = Option(values.rate)
    default_query = Option(values.name)
    state_store_name = Option(values.name)


class QuerySection(Tuning, Targeting):
    added_action: Option[list[ActionSection]] = Option(_actions, [])
    updated_action: Option[list[ActionSection]] = Option(_actions, [])
    deleted_action: Option[list[ActionSection]] = Option(_actions, [])
    ignore_fields: Option[tuple[str, ...]] = Option(values.names, ())
    inbox = Option(values.switch, False)
    ledger_generation = Option(values.generation, 1)
    key_field: Option[tuple[str, ...]] = Option(values.names, ())

    @classmethod
    def _from_text(cls, text: str) -> Any:
        try:
            return json.loads(text, object_pairs_hook=without_repeats)
        except json.JSONDecodeError:
            return _parse_json5(text) if text.strip() else None


def _queries(given: Any) -> dict[str, QuerySection]:
    if not isinstance(given, dict):
        raise ValueError("this must be a mapping from each query's id to its options.")
    by_id = without_repeats((values.name(id), query) for id, query in given.items())
    return {id: read_at(id, QuerySection.read, query) for id, query in by_id.items()}


class _Resource(Section):
    """Drasi's own part of the document."""

    @classmethod
    def _spell(cls, attribute: str) -> str:
        return attribute[0] + super()._spell(attribute)[1:]


class Spec(_Resource):
    kind = Option(values.one_of(Literal["DaprWorkflows"]))
    # For the reaction's pod, and of no concern here.
    identity = Option(bool)
    services = Option(bool)
    tag = Option(bool)
    properties = Option(Properties.read, Properties())
    queries: Option[dict[str, QuerySection]] = Option(_queries, {})


class Document(_Resource):
    kind = Option(values.one_of(Literal["Reaction"]))
    api_version = Option(values.one_of(Literal["v1"]))
    name = Option(values.name)
    spec = Option(Spec.read, Spec())


def _parse_json5(text: str) -> Any:
    # Imported late and tried second: it is a hundred times slower than plain JSON.
    import json5

    try:
        return json5.loads(text, object_pairs_hook=without_repeats)
    except ValueError as error:
        detail = printable(str(error).replace("<string>:", "line "), 200).rstrip(".")
        raise ValueError(
            f"this text is not valid JSON ({detail}). Correct it, or drop the `|` to write it as YAML."
        ) from None
