"""Refuses configurations whose parts are each valid but cannot work together."""

from drasi_workflows.config.resolved import ENDING, Action, Config, Query, Route
from drasi_workflows.config.sections import Mistake
from drasi_workflows.text import quoted

_REMEDY = "Give one of them its own InstanceIdPrefix."

_Owners = dict[tuple[str | None, bool], tuple[Query, Action]]
"""The starts that use one set of instance ids, by their workflow and by whether they have a When."""


def check_conflicts(config: Config) -> None:
    owners: dict[tuple[Route, str], _Owners] = {}
    for query in config.queries.values():
        if not config.state_store:
            _check_stateless(query)
        for action in query.all_actions:
            if action.can_start and action.by_key:
                sharing = owners.setdefault((query.route, action.id_prefix), {})
                _check_shared_ids(query, action, sharing)
                # The first start of each sort stands for the rest, which keeps this quick in a large file.
                sharing.setdefault((action.workflow, bool(action.when)), (query, action))


def _check_stateless(query: Query) -> None:
    remedy = "needs a ledger. Set StateStoreName under spec.properties."
    for action in query.all_actions:
        if action.kind not in ("None", "StartWorkflow"):
            raise Mistake(f"queries.{query.id}.{action.place}", f"{action.kind} {remedy}")
        if action.if_running == "Restart":
            raise Mistake(f"queries.{query.id}.{action.place}", f"IfRunning: Restart {remedy}")
    if query.debounce_ms or query.delete_grace_ms:
        raise Mistake(f"queries.{query.id}", f"{'Debounce' if query.debounce_ms else 'DeleteGrace'} {remedy}")


def _check_shared_ids(query: Query, action: Action, sharing: _Owners) -> None:
    takes_turns = _takes_turns(query, action)
    for other_query, other in sharing.values():
        if action.workflow != other.workflow and not (query is other_query and (takes_turns or other.when)):
            raise Mistake(
                f"queries.{query.id}.{action.place}",
                f"it would start {quoted(action.workflow or '')} under the same instance ids as "
                f"{quoted(other.workflow or '')} of queries.{other_query.id}.{other.place}. {_REMEDY}",
            )


def _takes_turns(query: Query, action: Action) -> bool:
    """Whether the user has said when this start holds the id, and not another of its query."""
    if action.when or action.kind == "RestartWorkflow" or action.if_running in ("Restart", "Wait"):
        return True
    siblings = next(actions for actions in query.actions.values() if any(each is action for each in actions))
    return any(earlier.kind in ENDING for earlier in siblings[: action.index])
