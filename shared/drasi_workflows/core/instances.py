"""A row's instances: which of them an action means, and what a start does about the one before it."""

from drasi_workflows.changes.change import Change
from drasi_workflows.changes.keys import instance_id
from drasi_workflows.config import Action, Query
from drasi_workflows.config.resolved import MAIN_ROLE, STARTING, IfRunning
from drasi_workflows.core.order import row_digest
from drasi_workflows.core.record import Instance, Record
from drasi_workflows.core.steps import Target
from drasi_workflows.rows import Row


def target_of(role: str, instance: Instance) -> Target:
    return Target(role, instance.workflow, instance.id or None)


def meant_by(query: Query, record: Record, action: Action, change: Change) -> list[tuple[str, Instance]]:
    """The instances that an action means, by role. An empty id stands for none."""
    stored = record.instances
    if action.follows_start and stored:
        own = stored.get(action.role)
        if own and own.current:
            return [(action.role, own)]
        others = [(role, instance) for role, instance in stored.items() if instance.current]
        if action.role != MAIN_ROLE:
            # The workflow may have been renamed since its start.
            others = [(role, instance) for role, instance in others if role and role not in query.starts]
        if others and action.kind != "RestartWorkflow":
            return others
        if own:
            return [(action.role, own)]
    id = instance_id(query, action, change) if action.by_key else ""
    return [(action.role, _with_id(record, id, action))]


def _with_id(record: Record, id: str, action: Action) -> Instance:
    """The stored instance that has this id, perhaps with a suffix. Or else a new one."""
    known = (each for each in record.instances.values() if each.has_id(id))
    return next(known, Instance(id, action.workflow))


def may_have_suffix(query: Query, record: Record, target: Target) -> bool:
    """Whether the id is that of a workflow of this query, whose runs the record knows nothing of."""
    has_suffix = any(each.suffix and each.id == target.instance for each in record.instances.values())
    return target.role in query.starts and target.role not in record.last_starts and not has_suffix


def remember(query: Query, record: Record, action: Action, change: Change) -> Instance:
    """Makes the instance that this start leads to the row's own."""
    known = _with_id(record, instance_id(query, action, change), action)
    instance = Instance(known.id, action.workflow, key_id=known.key_id, suffix=known.suffix)
    instance.started_ms, instance.follows_run = known.started_ms, known.follows_run
    record.instances[action.role] = instance
    return instance


def if_running(start: Action, previous: Instance | None, *, is_return: bool) -> IfRunning:
    """What a start does if the row's previous instance still runs. This is the table of a row that returns."""
    if start.kind == "RestartWorkflow":
        return "Restart" if start.by_key else "UseExisting"
    if start.if_running:
        return start.if_running if start.by_key or start.if_running == "Wait" else "UseExisting"
    if previous is None or previous.terminated:
        return "UseExisting"
    if previous.cancelled or (previous.told_of_delete and start.by_key):
        return "Wait"
    return "Update" if start.by_key and is_return else "UseExisting"


def keep_last_row(query: Query, record: Record, row: Row) -> None:
    """Keeps no more of a deleted row than its return needs, where that is to be an update."""
    for each in record.instances.values():
        each.last_digest = each.last_row = None
    expressions = (each for update in query.actions["updated"] for each in (update.when, update.transform))
    keeps_values = not record.leaves_no_values and any(each and each.reads_before for each in expressions)
    for start in query.actions["added"] if query.actions["updated"] else ():
        instance = record.instances.get(start.role) if start.kind in STARTING else None
        if instance and if_running(start, instance, is_return=True) == "Update":
            instance.last_digest, instance.last_row = row_digest(query, row), row if keeps_values else None


def last_row(query: Query, instance: Instance | None, returned: Row) -> Row:
    """The values with which a row left, as far as they are known."""
    if instance is None:
        return {}
    return instance.last_row or (returned if instance.last_digest == row_digest(query, returned) else {})
