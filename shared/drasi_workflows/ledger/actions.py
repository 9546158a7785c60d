"""Turns an add, update or delete into the steps that its query's actions call for. Pure."""

from msgspec.structs import replace

from drasi_workflows.changes import transforms
from drasi_workflows.changes.change import Change, digest
from drasi_workflows.changes.keys import instance_id
from drasi_workflows.config import Action, Query
from drasi_workflows.config.resolved import ENDING, MAIN_SLOT, STARTING
from drasi_workflows.decision import Outcome
from drasi_workflows.errors import Unusable
from drasi_workflows.ledger.record import FORMAT, Instance, Record, Step
from drasi_workflows.rows import is_unchanged

UNCHANGED = "unchanged: the row is as it was"

_KINDS: dict[str, Outcome] = {
    "RaiseEvent": "raise",
    "TerminateWorkflow": "terminate",
    "CancelWorkflow": "cancel",
}


def skip(record: Record, change: Change, reason: str) -> None:
    record.steps.append(Step("skip", change, done=True, reason=reason))


def act(query: Query, record: Record, change: Change) -> None:
    """Moves the record's row to the change's, and appends the steps."""
    before, after = change.before, change.after
    record.row = after
    if before is not None and after is not None and is_unchanged(before, after, query.ignored):
        return skip(record, change, UNCHANGED)
    record.turn += 1
    if before is None:
        record.added_turn = record.turn
    if change.time_ms < query.ignore_before_ms:
        return skip(record, change, "ignored: it is earlier than IgnoreBefore")
    listed = query.actions[change.op]
    if not listed:
        return skip(record, change, f"no action: {change.op.capitalize()}Action is None")
    earlier = (
        [i for i in record.instances.values() if i.current] if before is None and record.instances else ()
    )
    for instance in earlier:
        instance.current = False
    for action in listed:
        record.steps += steps_for(query, record, action, change, record.turn)
    if earlier and not any(instance.current for instance in record.instances.values()):
        for instance in earlier:
            instance.current = True
    return None


def steps_for(query: Query, record: Record, action: Action, change: Change, turn: int) -> list[Step]:
    """Also updates the record's instances to what they will be once the steps are done."""
    try:
        if action.kind == "None":
            return [Step("skip", change, done=True, reason=f"no action: {action.place} is None")]
        if action.when and not transforms.applies(query, action, change):
            return [Step("skip", change, done=True, reason=f"When is false: {action.place}")]
        if action.kind in STARTING:
            return _start(query, record, action, change, turn)
        return _signals(query, record, action, change, turn)
    except Unusable as error:
        return [Step("park", change, turn, action.index, reason=str(error))]


def would_end(query: Query, delete: Change) -> bool:
    """Whether the delete's actions would end every workflow that an add starts."""
    try:
        ended = {
            a.slot
            for a in query.actions["deleted"]
            if a.kind in ENDING and transforms.applies(query, a, delete)
        }
    except Unusable:
        return False
    started = {action.slot for action in query.actions["added"] if action.kind in STARTING}
    return bool(ended) and (started <= ended or (MAIN_SLOT in ended and MAIN_SLOT not in started))


def act_on_overtaken(query: Query, record: Record, delete: Change) -> bool:
    """Gives a row that came and went unseen its own workflow, where that touches no newer instance."""
    involved = query.actions["added"] + query.actions["deleted"]
    if not query.starts or any(action.by_key for action in involved) or would_end(query, delete):
        return False
    apart = Record(FORMAT, record.key)
    act(query, apart, replace(delete, id=digest(delete.id, "before"), before=None, after=delete.before))
    act(query, apart, delete)
    record.steps += (replace(step, turn=0, fallback=None) for step in apart.steps)
    return True


def remember(query: Query, record: Record, action: Action, change: Change) -> Instance:
    """Makes the instance that this start leads to the row's own."""
    instance = record.instances[action.slot] = Instance(instance_id(query, action, change), action.workflow)
    return instance


def _start(query: Query, record: Record, action: Action, change: Change, turn: int) -> list[Step]:
    payload = transforms.payload(query, action, change)
    earlier = dict(record.instances)
    running = _targets(query, record, action, change) if action.kind == "RestartWorkflow" else []
    id = remember(query, record, action, change).id
    namesake = (
        next((instance for instance in earlier.values() if instance.id == id), None) if earlier else None
    )
    step = Step(
        "start", change, turn, action.index, False, None, action.slot, action.workflow, id, None, payload
    )
    step.if_finished = action.if_finished
    step.known = namesake is not None
    if action.kind == "RestartWorkflow":
        step.if_running = "Restart"
    else:
        step.if_running = action.if_running or ("Wait" if namesake and namesake.cancelled else "UseExisting")
    # Here any run of the id is left alone, whether ours or not, so nothing need be noted before the call.
    step.armed = not step.known and (step.if_running == "UseExisting" or not action.by_key)
    ends = [
        Step(
            "terminate",
            change,
            turn,
            action.index,
            slot=slot,
            workflow=old.workflow,
            instance=old.id or None,
            restarting=True,
        )
        for slot, old in running
        if old.id != id
    ]
    return [*ends, step]


def _signals(query: Query, record: Record, action: Action, change: Change, turn: int) -> list[Step]:
    payload = transforms.payload(query, action, change)
    kind, steps = _KINDS[action.kind], []
    for slot, target in _targets(query, record, action, change):
        step = Step(kind, change, turn, action.index, False, None, slot, target.workflow, target.id or None)
        step.event, step.payload, step.if_missing = action.event, payload, action.if_missing
        if kind == "terminate":
            if query.route.binding:
                target.output = payload
        elif kind == "cancel":
            step.inbox = target.cancelled = True
        else:
            step.inbox = query.inbox
            if action.if_missing == "Start":
                step.fallback = _fallback(query, action, step)
                # What runs under the id afterwards may be a new run, whose end no start must wait for.
                target.cancelled = False
        # Once this row has ended or started a run under the id, a finished one is no longer a stranger's.
        if action.by_key and action.follows_start and (kind != "raise" or step.fallback):
            record.instances.setdefault(slot, target)
        steps.append(step)
    return steps


def _fallback(query: Query, action: Action, step: Step) -> Step:
    start = query.starts.get(step.slot)
    id = step.instance if action.by_key else instance_id(query, action, step.change)
    return Step(
        "start",
        step.change,
        step.turn,
        step.action,
        slot=step.slot,
        workflow=(start or action).workflow,
        instance=id,
        payload=transforms.payload(query, start, step.change),
        if_finished=action.if_finished,
        known=action.by_key,
        armed=not action.by_key,
    )


def _targets(query: Query, record: Record, action: Action, change: Change) -> list[tuple[str, Instance]]:
    """The instances that an action means, by slot. An empty id stands for none."""
    stored = record.instances
    if action.follows_start and stored:
        own = stored.get(action.slot)
        if own and own.current:
            return [(action.slot, own)]
        if action.slot == MAIN_SLOT:
            others = [(slot, instance) for slot, instance in stored.items() if instance.current]
        else:
            # The workflow may have been renamed since its start.
            others = [
                (slot, i) for slot, i in stored.items() if i.current and slot and slot not in query.starts
            ]
        if others and action.kind != "RestartWorkflow":
            return others
        if own:
            return [(action.slot, own)]
    id = instance_id(query, action, change) if action.by_key else ""
    return [(action.slot, next((i for i in stored.values() if i.id == id), Instance(id, action.workflow)))]
