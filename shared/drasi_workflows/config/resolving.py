"""Turns a valid document into a `Config`: inherits options and fills in defaults."""

from collections.abc import Iterable
from typing import Any

from drasi_workflows.config.document import (
    ActionSection,
    Document,
    Properties,
    QuerySection,
    Targeting,
    Transform,
)
from drasi_workflows.config.expressions import Expression
from drasi_workflows.config.resolved import MAIN_ROLE, STARTING, Action, Config, Query, Route, Sharing
from drasi_workflows.config.sections import Mistake
from drasi_workflows.rows import Op

_DEFAULT_DEBOUNCES_PER_WAIT = 10


def resolve(document: Document, source: str, variables: tuple[str, ...]) -> Config:
    if not document.name:
        raise Mistake("name", 'the reaction needs a name, such as "orders". Its ledger is kept under it.')
    if not document.spec.queries:
        raise Mistake("queries", "there is none. Under spec.queries, add each Drasi query's id and options.")
    properties = document.spec.properties
    queries = {
        id: _query(document.name, id, section, properties) for id, section in document.spec.queries.items()
    }
    if properties.default_query and properties.default_query not in queries:
        raise Mistake("properties.DefaultQuery", "it must be one of the ids under spec.queries.")
    if properties.state_store_name:
        _note_sharing(queries.values())
    return Config(
        source=source,
        name=document.name,
        state_store=properties.state_store_name,
        max_starts_per_second=properties.max_starts_per_second,
        default_query=next((id for id in queries if id == properties.default_query), None),
        queries=queries,
        variables=variables,
    )


def _note_sharing(queries: Iterable[Query]) -> None:
    users: dict[tuple[Route, str], dict[str, Query]] = {}
    starters: dict[tuple[Route, str], dict[str, Query]] = {}
    for query in queries:
        for action in query.all_actions:
            if action.by_key and action.kind != "None":
                for each in (users, starters) if action.can_start else (users,):
                    each.setdefault((query.route, action.id_prefix), {})[query.id] = query
    for (route, prefix), starting in starters.items():
        if len(sharers := users[route, prefix]) > 1:
            sharing = Sharing(tuple(sharers), tuple(starting))
            for query in sharers.values():
                query.sharing[prefix] = sharing


def _query(reaction: str, id: str, section: QuerySection, properties: Properties) -> Query:
    def tuned(name: str) -> Any:
        return getattr(section if name in section.model_fields_set else properties, name)

    if section.key_field is None:
        raise Mistake(
            f"queries.{id}.KeyField",
            'name the column that identifies a row, such as "orderId". If the query has only one row, write [].',
        )
    routed = section if section.workflow_binding or section.workflow_app_id else properties
    if routed.workflow_binding and routed.workflow_app_id:
        place = f"queries.{id}" if routed is section else "properties"
        raise Mistake(place, "WorkflowBinding and WorkflowAppId are two routes to one app. Keep one.")
    written: dict[Op, list[ActionSection]] = {
        "added": section.added_action,
        "updated": section.updated_action,
        "deleted": section.deleted_action,
    }
    starts = [action for actions in written.values() for action in actions if action.action in STARTING]
    actions = {
        op: tuple(
            _action(id, _place(op, index, len(listed)), index, action, section, starts)
            for index, action in enumerate(listed)
        )
        for op, listed in written.items()
    }
    starting = [action for listed in actions.values() for action in listed if action.kind in STARTING]
    longest_wait = tuned("debounce_max_wait")
    return Query(
        reaction=reaction,
        id=id,
        generation=section.ledger_generation,
        key_fields=section.key_field,
        aggregates=section.aggregate,
        ignored=frozenset(section.ignore_fields),
        actions=actions,
        starts={action.role: action for action in reversed(starting)},
        inbox=section.inbox,
        route=Route(routed.workflow_binding, routed.workflow_app_id),
        settle_ms=tuned("settle"),
        reorder_window_ms=tuned("reorder_window"),
        clock_skew_ms=tuned("clock_skew"),
        debounce_ms=tuned("debounce"),
        debounce_max_wait_ms=_first([longest_wait], tuned("debounce") * _DEFAULT_DEBOUNCES_PER_WAIT),
        delete_grace_ms=tuned("delete_grace"),
        ignore_before_ms=tuned("ignore_before"),
        wait_for_end_ms=tuned("wait_for_end"),
        wait_for_start_ms=tuned("wait_for_start"),
    )


def _action(
    id: str, place: str, index: int, written: ActionSection, query: QuerySection, starts: list[ActionSection]
) -> Action:
    where = f"queries.{id}.{place}"
    if written.action is None and written.model_fields_set:
        raise Mistake(where, 'it has options but no Action. Add one, such as "Action": "StartWorkflow".')
    kind = written.action or "None"
    workflow = written.workflow_name or query.workflow_name
    own_starts = [start for start in starts if (start.workflow_name or query.workflow_name) == workflow]
    parents = [query, *own_starts[:1], *starts[:1]]
    strategy, prefix = _ids([written, *parents])
    if_missing = written.if_missing or (query.if_missing if kind == "RaiseEvent" else None) or "Skip"
    if if_missing == "Start" and kind != "RaiseEvent":
        raise Mistake(f"{where}.IfMissing", '"Start" is for RaiseEvent only. Use "Skip" or "Park".')
    if kind == "RaiseEvent" and not written.event_name:
        raise Mistake(where, 'RaiseEvent needs an EventName, such as "OrderChanged".')
    if (kind in STARTING or if_missing == "Start") and not workflow:
        raise Mistake(f"queries.{id}.WorkflowName", f'{place} needs one, such as "OrderWorkflow".')
    return Action(
        kind=kind,
        index=index,
        place=place,
        workflow=workflow,
        role=MAIN_ROLE if workflow == query.workflow_name else workflow or MAIN_ROLE,
        id_prefix=prefix,
        by_key=strategy == "ResultKey",
        follows_start=strategy == "Random" or any(_ids([s, *parents]) == (strategy, prefix) for s in starts),
        event=written.event_name if kind == "RaiseEvent" else None,
        when=written.when,
        transform=_expression(where, written.input_transform),
        if_running=written.if_running or query.if_running,
        if_finished=written.if_finished or query.if_finished or "StartAgain",
        if_missing=if_missing,
    )


def _ids(sections: list[Targeting]) -> tuple[str, str]:
    """The strategy and the prefix, each from the first section that gives it."""
    strategy = _first((section.instance_id_strategy for section in sections), "Random")
    return strategy, _first((section.instance_id_prefix for section in sections), "")


def _expression(where: str, transform: Transform | None) -> Expression | None:
    if transform is None or not transform.model_fields_set or transform.transform_type == "None":
        return None
    if transform.expression is None:
        raise Mistake(f"{where}.InputTransform", 'JMESPath needs an Expression, such as "{order: @}".')
    return transform.expression


def _place(op: Op, index: int, count: int) -> str:
    return f"{op.capitalize()}Action" + (f"[{index}]" if count > 1 else "")


def _first(values: Iterable[Any], default: Any) -> Any:
    return next((value for value in values if value is not None), default)
