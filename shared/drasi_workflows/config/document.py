"""The Reaction document as users write it. None means "not given": defaults are filled in on resolving."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator
from pydantic.alias_generators import to_camel

from drasi_workflows.config.resolved import ActionKind, IdStrategy, IfFinished, IfMissing, IfRunning
from drasi_workflows.config.sections import Section, without_repeats
from drasi_workflows.config.values import (
    DurationMs,
    Generation,
    IdPrefix,
    JmesPath,
    Name,
    Names,
    Rate,
    Switch,
    TimeMs,
    name,
    one_of,
)

MAX_ACTIONS = 100


class Transform(Section):
    transform_type: Annotated[str, one_of(Literal["None", "JMESPath"])] = "JMESPath"
    expression: JmesPath | None = None

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return {"Expression": text}


class Targeting(Section):
    """Set on an action, or on the query for all of its actions."""

    workflow_name: Name | None = None
    instance_id_strategy: Annotated[IdStrategy, one_of(IdStrategy)] | None = None
    instance_id_prefix: IdPrefix | None = None
    if_running: Annotated[IfRunning, one_of(IfRunning)] | None = None
    if_finished: Annotated[IfFinished, one_of(IfFinished)] | None = None
    if_missing: Annotated[IfMissing, one_of(IfMissing)] | None = None


class ActionSection(Targeting):
    event_name: Name | None = None
    when: JmesPath | None = None
    input_transform: Transform | None = None
    action: Annotated[ActionKind, one_of(ActionKind)] | None = None

    @classmethod
    def _from_text(cls, text: str) -> Any:
        return {"Action": text}


def _one_or_list(given: Any, validate_list: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(given, list):
        return [ActionSection.model_validate(given)]
    if len(given) > MAX_ACTIONS:
        raise ValueError(f"this lists more than {MAX_ACTIONS} actions. Move some into the workflow.")
    return validate_list(given)


Actions = Annotated[list[ActionSection], WrapValidator(_one_or_list)]


class Tuning(Section):
    """Set on the reaction, or on a query to override it."""

    workflow_binding: Name | None = None
    workflow_app_id: Name | None = None
    settle: DurationMs | None = None
    reorder_window: DurationMs | None = None
    clock_skew: DurationMs = 5_000
    debounce: DurationMs = 0
    debounce_max_wait: DurationMs | None = None
    delete_grace: DurationMs = 0
    ignore_before: TimeMs = 0
    wait_for_end: DurationMs = 600_000
    wait_for_start: DurationMs | None = None


class Properties(Tuning):
    max_starts_per_second: Rate | None = None
    default_query: Name | None = None
    state_store_name: Name | None = None


class QuerySection(Tuning, Targeting):
    added_action: Actions = Field(default_factory=list)
    updated_action: Actions = Field(default_factory=list)
    deleted_action: Actions = Field(default_factory=list)
    ignore_fields: Names = ()
    inbox: Switch | None = None
    ledger_generation: Generation = 1
    aggregate: Switch = False
    key_field: Names | None = None


def _by_id(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError("this must be a mapping from each query's id to its options.")
    return without_repeats((name(id), query) for id, query in given.items())


class _Resource(Section):
    """Drasi's own part of the document."""

    model_config = ConfigDict(alias_generator=to_camel)


class Spec(_Resource):
    kind: Annotated[str, one_of(Literal["DaprWorkflows"])] | None = None
    # For the reaction's pod, and of no concern here.
    dapr: Any = None
    endpoints: Any = None
    external_image: Any = None
    identity: Any = None
    image: Any = None
    services: Any = None
    tag: Any = None
    properties: Properties = Field(default_factory=Properties)
    queries: Annotated[dict[str, QuerySection], BeforeValidator(_by_id)] = Field(default_factory=dict)


class Document(_Resource):
    kind: Annotated[str, one_of(Literal["Reaction"])] | None = None
    api_version: Annotated[str, one_of(Literal["v1"])] | None = None
    name: Name | None = None
    tag: Any = None
    spec: Spec = Field(default_factory=Spec)
