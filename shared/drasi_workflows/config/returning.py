"""What a configuration leads to when a row leaves and returns. `core/instances.py` does it; this foresees it."""

from enum import Enum, auto

from drasi_workflows.config.resolved import MAIN_ROLE, Action, ActionKind, Query


class Return(Enum):
    """What becomes of a start, if the run that it made for the row's last stay has not ended by itself."""

    AFTER_TERMINATE = auto()
    AFTER_END = auto()
    RESTART = auto()
    UPDATE = auto()
    USE_EXISTING = auto()
    PARK = auto()
    BESIDE = auto()
    """A second run starts."""


_BY_IF_RUNNING = {
    "Wait": Return.AFTER_END,
    "Restart": Return.RESTART,
    "Update": Return.UPDATE,
    "UseExisting": Return.USE_EXISTING,
    "Park": Return.PARK,
}


def returns_of(query: Query, start: Action, *, has_ledger: bool) -> tuple[Return, Return]:
    """For a start of AddedAction: if every `When` before it holds, and if none does."""
    if not (has_ledger or start.by_key):
        return Return.BESIDE, Return.BESIDE
    between = [*query.actions["deleted"], *query.actions["added"][: start.index]]
    reaching = [action for action in between if reaches(query, action, start)]
    # An event of AddedAction does not tell the old run that its row has left.
    reaching = [each for each in reaching if each.kind != "RaiseEvent" or each.place.startswith("Deleted")]
    possible, certain = {each.kind for each in reaching}, {each.kind for each in reaching if not each.when}
    usual, otherwise = (_within_wait(query, _return(start, done)) for done in (possible, certain))
    return usual, otherwise


def reaches(query: Query, action: Action, start: Action) -> bool:
    """Whether a raise, cancel or terminate goes to the instance of this start."""
    if not action.follows_start:
        return False
    return action.role == start.role or (action.role == MAIN_ROLE and MAIN_ROLE not in query.starts)


def _within_wait(query: Query, outcome: Return) -> Return:
    return Return.PARK if outcome is Return.AFTER_END and not query.wait_for_end_ms else outcome


def _return(start: Action, done: set[ActionKind]) -> Return:
    if "TerminateWorkflow" in done:
        return Return.AFTER_TERMINATE
    if start.kind == "RestartWorkflow":
        return Return.RESTART
    if start.if_running:
        return (
            _BY_IF_RUNNING[start.if_running] if start.by_key or start.if_running == "Wait" else Return.BESIDE
        )
    if "CancelWorkflow" in done or ("RaiseEvent" in done and start.by_key):
        return Return.AFTER_END
    return Return.UPDATE if start.by_key else Return.BESIDE
