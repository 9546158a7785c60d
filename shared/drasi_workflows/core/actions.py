"""Turns an add, update or delete into the steps that its query's actions call for."""

import dataclasses

from msgspec.structs import replace

from drasi_workflows.changes import transforms
from drasi_workflows.changes.change import Change
from drasi_workflows.changes.keys import instance_id
from drasi_workflows.config import Action, Query
from drasi_workflows.config.resolved import ENDING, MAIN_ROLE, STARTING
from drasi_workflows.core import instances, reasons, sharing
from drasi_workflows.core.record import Instance, Record
from drasi_workflows.core.steps import Call, Cancel, Park, Raise, Skip, Start, Step, Target, Terminate
from drasi_workflows.errors import Unusable
from drasi_workflows.rows import is_unchanged

# Dapr stalls an instance near 4 MiB, and a workflow's own activities add several times what it is sent.
_SAFE_BYTES = 512 * 1024
_BYTES_PER_EVENT = 256
_MAX_EARLIER_IDS = 10


def skip(record: Record, change: Change, reason: str) -> None:
    record.steps.append(Skip(change=change, reason=reason))


def act(query: Query, record: Record, change: Change) -> None:
    """Moves the record's row to the change's, and appends the steps."""
    before, after = change.before, change.after
    record.row = after
    if before is not None and after is not None and is_unchanged(before, after, query.ignored):
        return skip(record, change, reasons.UNCHANGED)
    record.ordinal += 1
    if before is None:
        record.added_ordinal, record.added_ms = record.ordinal, change.time_ms
        record.leaves_no_values = False
    listed = query.actions[change.op]
    if change.time_ms < query.ignore_before_ms:
        skip(record, change, "ignored: it is earlier than IgnoreBefore")
    elif not listed:
        skip(record, change, f"no action: {change.op.capitalize()}Action is None")
    elif before is None:
        record.steps += _steps_for_add(query, record, change)
    else:
        record.steps += [step for action in listed for step in steps_for(query, record, action, change)]
    if after is None:
        instances.keep_last_row(query, record, change.row)
    return None


def steps_for(query: Query, record: Record, action: Action, change: Change) -> list[Step]:
    """Also updates the record's instances to what they will be once the steps are done."""
    steps: list[Step]
    try:
        if action.kind == "None":
            steps = [Skip(change=change, reason=f"no action: {action.place} is None")]
        elif action.when and not transforms.applies(query, action, change):
            steps = [Skip(change=change, reason=f"When is false: {action.place}")]
        elif action.kind in STARTING:
            steps = _start(query, record, action, change)
        else:
            steps = _signals(query, record, action, change)
    except Unusable as error:
        steps = [Park(change=change, reason=str(error))]
    for step in steps:
        step.ordinal, step.action = record.ordinal, action.index
        if action.by_key and isinstance(step, Call):
            step.may_have_suffix = instances.may_have_suffix(query, record, step.target)
        if query.sharing and isinstance(step, Call):
            sharing.mark(query, record, step)
    return steps


def act_on_first_update(query: Query, record: Record, update: Change) -> None:
    """It is an add of its `after`. But a workflow that runs under the row's key already needs the update."""
    if all(action.kind == "None" for action in query.actions["added"]):
        return act(query, record, update)
    planned = len(record.steps)
    act(query, record, replace(update, before=None))
    calls = [step for step in record.steps[planned:] if isinstance(step, Start | Raise)]
    for start in {step.target.instance: step for step in reversed(calls)}.values():
        if isinstance(start, Start) and not start.id_was_ours and query.starts[start.target.role].by_key:
            _plan_update(query, record, start, update)
    return None


def start_after(query: Query, record: Record, action: Action, change: Change, old: Target) -> list[Step]:
    """Plans anew a start that was parked because this run had not ended."""
    stored = record.instances.get(old.role) or Instance("")
    record.instances[old.role] = replace(stored, id=old.instance or "")
    waiting = dataclasses.replace(action, if_running=action.if_running or "Wait")
    steps = steps_for(query, record, waiting, change)
    for start in steps:
        if isinstance(start, Start) and start.if_running == "Update":
            _plan_update(query, record, start, replace(change, before={}))
    return steps


def would_end(query: Query, delete: Change) -> bool:
    """Whether the delete's actions would end every workflow that an add starts."""
    endings = [action for action in query.actions["deleted"] if action.kind in ENDING]
    try:
        ended = {action.role for action in endings if transforms.applies(query, action, delete)}
    except Unusable:
        return False
    started = {action.role for action in query.actions["added"] if action.kind in STARTING}
    return bool(ended) and (started <= ended or (MAIN_ROLE in ended and MAIN_ROLE not in started))


def _steps_for_add(query: Query, record: Record, add: Change) -> list[Step]:
    """A row that returns leaves its earlier instances behind, unless it starts no new one."""
    earlier = {role: each for role, each in record.instances.items() if each.current}
    for instance in earlier.values():
        instance.current = False
    steps = [step for action in query.actions["added"] for step in steps_for(query, record, action, add)]
    if not any(instance.current for instance in record.instances.values()):
        for instance in earlier.values():
            instance.current = True
    for start in steps:
        if isinstance(start, Start) and start.if_running == "Update":
            left_with = instances.last_row(query, earlier.get(start.target.role), add.row)
            _plan_update(query, record, start, replace(add, before=left_with))
    return steps


def _plan_update(query: Query, record: Record, start: Start, update: Change) -> None:
    """For the case that the start finds its id running. It may never be made, so it leaves the record alone."""
    assert update.before is not None
    copies = {role: replace(each, cancelled=False) for role, each in record.instances.items()}
    trial = Record(record.key, instances=copies, ordinal=record.ordinal, last_starts=record.last_starts)
    listed = () if is_unchanged(update.before, update.row, query.ignored) else query.actions["updated"]
    start.instead = [
        replace(step, is_instead=True)
        for action in listed
        for step in steps_for(query, trial, action, update)
        if not isinstance(step, Skip) and step.target in (start.target, None)
    ]
    start.decided = start.decided and not start.instead


def _start(query: Query, record: Record, action: Action, change: Change) -> list[Step]:
    payload = transforms.payload(query, action, change)
    is_restart = action.kind == "RestartWorkflow"
    running = instances.meant_by(query, record, action, change) if is_restart else []
    earlier = dict(record.instances)
    instance = instances.remember(query, record, action, change)
    namesake = next((each for each in earlier.values() if each.id == instance.id), None)
    previous = namesake or earlier.get(action.role)
    is_return = change.op == "added" and previous is not None and not previous.current
    instance.sent_bytes = len(payload) + (namesake.sent_bytes if namesake and not is_restart else 0)
    start = Start(
        change=change,
        target=instances.target_of(action.role, instance),
        payload=payload,
        if_running=instances.if_running(action, previous, is_return=is_return),
        if_finished=action.if_finished,
        id_was_ours=namesake is not None,
    )
    # Here any run of the id is left alone, whether ours or not, so nothing need be noted before the call.
    start.decided = not namesake and (start.if_running == "UseExisting" or not action.by_key)
    if previous and not namesake:
        instance.earlier_ids = previous.earlier_ids
        if start.if_running == "Wait":
            start.after = previous.id
        elif is_return and not (previous.terminated or is_restart):
            instance.earlier_ids = [*previous.earlier_ids, previous.id][-_MAX_EARLIER_IDS:]
    others = [instances.target_of(role, old) for role, old in running if old.id != instance.id]
    return [*(Terminate(change=change, target=target, for_restart=True) for target in others), start]


def _signals(query: Query, record: Record, action: Action, change: Change) -> list[Step]:
    payload = transforms.payload(query, action, change)
    steps: list[Step] = []
    for role, instance in instances.meant_by(query, record, action, change):
        target, event, if_missing = instances.target_of(role, instance), action.event, action.if_missing
        if action.kind == "TerminateWorkflow":
            steps.append(Terminate(change=change, target=target, payload=payload, frees_id=action.by_key))
            instance.terminated = True
            if query.route.binding:
                instance.output = payload
        elif action.kind == "CancelWorkflow":
            steps.append(
                Cancel(change=change, target=target, event=event, payload=payload, if_missing=if_missing)
            )
            instance.cancelled = True
        else:
            step = Raise(change=change, target=target, event=event, payload=payload, if_missing=if_missing)
            instance.sent_bytes += len(payload) + _BYTES_PER_EVENT
            step.inbox, step.may_stall = query.inbox, not query.inbox and instance.sent_bytes > _SAFE_BYTES
            if if_missing == "Start":
                step.fallback = _fallback(query, action, change, target)
                # What runs under the id afterwards may be a new run, whose end no start must wait for.
                instance.cancelled = instance.terminated = instance.told_of_delete = False
            instance.told_of_delete |= change.after is None
            steps.append(step)
        # Once this row has ended or started a run under the id, a finished one is no longer a stranger's.
        is_own = action.kind in ENDING or if_missing == "Start" or change.after is None
        if action.by_key and action.follows_start and is_own:
            record.instances.setdefault(role, instance)
    return steps


def _fallback(query: Query, action: Action, change: Change, missing: Target) -> Start:
    start = query.starts.get(missing.role)
    instance = missing.instance if action.by_key else instance_id(query, action, change)
    return Start(
        change=change,
        target=replace(missing, workflow=(start or action).workflow, instance=instance),
        payload=transforms.payload(query, start, change),
        if_finished=action.if_finished,
        id_was_ours=action.by_key,
        decided=not action.by_key,
    )
