"""Finds where a valid configuration would run one workflow twice at once for one row."""

from collections.abc import Iterator

from drasi_workflows.config.resolved import STARTING, Action, Config, Query
from drasi_workflows.config.returning import Return, reaches, returns_of


def overlaps(config: Config) -> Iterator[str]:
    """Each with its place and its remedy. Workflows of different names are meant to run side by side."""
    first_starts: dict[object, tuple[Query, Action]] = {}
    for query in config.queries.values():
        yield from _on_return(query, has_ledger=config.state_store is not None)
        yield from _within_a_stay(query)
        for start in query.starts.values():
            rows = (query.route, start.workflow, query.key_fields)
            other_query, other = first_starts.setdefault(rows, (query, start))
            if other_query is not query and query.key_fields and not _share_ids(start, other):
                yield (
                    f"queries.{query.id}.{start.place}: a row that is also in {other_query.id} gets two runs of "
                    f"{start.workflow}. To have one, give both queries ResultKey ids with one InstanceIdPrefix."
                )


def _on_return(query: Query, *, has_ledger: bool) -> Iterator[str]:
    remedy = "use ResultKey ids" + has_ledger * ", set IfRunning: Wait, or terminate it on every delete"
    for start in query.starts.values():
        if start in query.actions["added"]:
            usual, otherwise = returns_of(query, start, has_ledger=has_ledger)
            if otherwise is Return.BESIDE:
                condition = "" if usual is otherwise else " after a delete whose When was false"
                yield (
                    f"queries.{query.id}.{start.place}: a row that returns{condition} gets a second run of "
                    f"{start.workflow} if its first still runs. To have one, {remedy}."
                )


def _within_a_stay(query: Query) -> Iterator[str]:
    for op, listed in query.actions.items():
        for start in (action for action in listed if action.kind in STARTING):
            first = query.starts[start.role]
            # A stay has one add and one delete, and two starts with a When may be meant for different rows.
            is_alone = op != "updated" and (start is first or (first in listed and start.when and first.when))
            if not is_alone and _runs_beside(query, start, first, before=listed[: start.index]):
                yield (
                    f"queries.{query.id}.{start.place}: it starts another run of {start.workflow} while the row's "
                    "last one may still run. To have one, use RestartWorkflow, "
                    "or ResultKey ids with one InstanceIdPrefix."
                )


def _runs_beside(query: Query, start: Action, first: Action, *, before: tuple[Action, ...]) -> bool:
    if start.kind == "RestartWorkflow" or start.if_running == "Wait" or _share_ids(start, first):
        return False
    endings = ("TerminateWorkflow",) if start.if_running else ("TerminateWorkflow", "CancelWorkflow")
    return not any(each.kind in endings and not each.when and reaches(query, each, first) for each in before)


def _share_ids(one: Action, other: Action) -> bool:
    return one.by_key and other.by_key and one.id_prefix == other.id_prefix
