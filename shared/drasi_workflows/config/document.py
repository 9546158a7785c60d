"""The Reaction document as users write it. None means "not given": defaults are filled in on resolving."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from drasi_workflows.config.resolved import ActionKind, IdStrategy, IfFinished, IfMissing, IfRunning
from drasi_workflows.config.values import (
    Compiled,
    DurationMs,
    IdPrefix,
    Name,
    Names,
    TimeMs,
    any_case,
    known_name,
)
from drasi_workflows.text import printable, quoted

TransformType = Literal["None", "JMESPath"]
MAX_ACTIONS = 100


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, frozen=True, defer_build=True)

    @classmethod
    def names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return text

    @model_validator(mode="before")
    @classmethod
    def _match_names(cls, given: Any) -> dict[str, Any]:
        given = cls._from_text(given) if isinstance(given, str) else given
        if not isinstance(given, dict | None):
            raise ValueError(f"this must be a mapping, with names such as {cls.names()[-1]}.")
        known = cls.names()
        pairs = [(known_name(str(name), known, "name"), value) for name, value in (given or {}).items()]
        # An empty prefix overrides an inherited one. Any other empty value is the same as none.
        return {
            name: value
            for name, value in _without_repeats(pairs).items()
            if value is not None and (value != "" or name == "InstanceIdPrefix")
        }


class Transform(Section):
    transform_type: Annotated[TransformType, any_case(TransformType)] = "JMESPath"
    expression: Compiled | None = None

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return {"Expression": text}


class Targeting(Section):
    """Set on an action, or on the query for all of its actions."""

    workflow_name: Name | None = None
    instance_id_strategy: Annotated[IdStrategy, any_case(IdStrategy)] | None = None
    instance_id_prefix: IdPrefix | None = None
    if_running: Annotated[IfRunning, any_case(IfRunning)] | None = None
    if_finished: Annotated[IfFinished, any_case(IfFinished)] | None = None
    if_missing: Annotated[IfMissing, any_case(IfMissing)] | None = None


class ActionSection(Targeting):
    event_name: Name | None = None
    when: Compiled | None = None
    input_transform: Transform | None = None
    action: Annotated[ActionKind, any_case(ActionKind)] | None = None

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return {"Action": text}


def _as_list(given: Any) -> list[Any]:
    actions = given if isinstance(given, list) else [given]
    if len(actions) > MAX_ACTIONS:
        raise ValueError(f"this lists more than {MAX_ACTIONS} actions. Move some into the workflow.")
    return actions


Actions = Annotated[list[ActionSection], BeforeValidator(_as_list)]


class Tuning(Section):
    """Set on the reaction, or on a query to override it."""

    workflow_binding: Name | None = None
    workflow_app_id: Name | None = None
    settle: DurationMs = 250
    reorder_window: DurationMs = 30_000
    clock_skew: DurationMs = 5_000
    debounce: DurationMs = 0
    debounce_max_wait: DurationMs | None = None
    delete_grace: DurationMs = 0
    ignore_before: TimeMs | None = None


class Properties(Tuning):
    max_starts_per_second: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    default_query: Name | None = None
    state_store_name: Name | None = None


class QuerySection(Tuning, Targeting):
    added_action: Actions = []
    updated_action: Actions = []
    deleted_action: Actions = []
    ignore_fields: Names = ()
    inbox: bool = False
    ledger_generation: Annotated[int, Field(ge=1)] = 1
    key_field: Names = ()

    @classmethod
    def _from_text(cls, text: str) -> Any:
        try:
            return json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError:
            return _parse_json5(text) if text.strip() else None


class Spec(Section):
    model_config = ConfigDict(alias_generator=str.lower)

    kind: Annotated[str, any_case(Literal["DaprWorkflows"])] = "DaprWorkflows"
    # Drasi's own, for the reaction's pod.
    identity: Any = None
    services: Any = None
    tag: Any = None
    properties: Properties = Field(default_factory=Properties)
    queries: dict[Name, QuerySection] = {}


class Document(Section):
    model_config = ConfigDict(alias_generator=str.lower)

    kind: Annotated[str, any_case(Literal["Reaction"])] = "Reaction"
    api_version: Annotated[str, any_case(Literal["v1"])] = Field("v1", alias="apiVersion")
    name: Name | None = None
    spec: Spec = Field(default_factory=Spec)


def _parse_json5(text: str) -> Any:
    # Imported late and tried second: it is a hundred times slower than plain JSON.
    import json5

    try:
        return json5.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        detail = printable(str(error).replace("<string>:", "line "), 200).rstrip(".")
        raise ValueError(
            f"this text is not valid JSON ({detail}). Correct it, or drop the `|` to write it as YAML."
        ) from None


def _without_repeats(pairs: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{quoted(name)} is given twice. Remove one.")
        found[name] = value
    return found
