"""The life of a row, in plain sentences: what its add, an update, its delete and its return lead to."""

from drasi_workflows.config.resolved import STARTING, Action, Config, Query
from drasi_workflows.config.returning import Return, reaches, returns_of
from drasi_workflows.rows import Op

_NEW_RUN = "a new run starts"
_IF_OLD_RUN_GOES_ON = {
    Return.UPDATE: "it gets the row's new values as an update",
    Return.USE_EXISTING: "it is told nothing",
    Return.PARK: "the start is parked",
}
_IF_RUNNING = {
    "Wait": ", once a run with that id has ended",
    "Restart": ", in place of a run with that id",
    "Park": "; if that is running, park the change",
}


class Narrator:
    def __init__(self, config: Config) -> None:
        self._has_ledger = config.state_store is not None
        self._starters: dict[object, str] = {}
        """The first query that starts each set of ids."""
        for query in config.queries.values():
            for action in query.all_actions:
                if action.can_start and action.by_key:
                    self._starters.setdefault((query.route, action.id_prefix), query.id)

    def life_of_a_row(self, query: Query) -> dict[str, list[str]]:
        life: dict[str, list[str]] = {op: self._change(query, op) for op in query.actions}
        return life | {"returns": self._return(query)}

    def _change(self, query: Query, op: Op) -> list[str]:
        sentences = [self._action(query, action) for action in query.actions[op] if action.kind != "None"]
        if not sentences:
            goes_on = op == "deleted" and any(each.kind in STARTING for each in query.actions["added"])
            return ["Nothing. Its workflow goes on." if goes_on else "Nothing."]
        if op == "updated" and query.debounce_ms:
            sentences.insert(0, f"Merge the updates that come within {_duration(query.debounce_ms)}.")
        if op == "deleted" and query.delete_grace_ms:
            sentences.insert(0, f"Wait {_duration(query.delete_grace_ms)} for it to return.")
        return sentences

    def _action(self, query: Query, action: Action) -> str:
        if action.kind in STARTING:
            verb = "Start" if action.kind == "StartWorkflow" else "Restart"
            under = f"as {_id(query, action)}" if action.by_key else "under a new id"
            unless = _IF_RUNNING.get(action.if_running or "", "") if action.by_key and verb == "Start" else ""
            text = f"{verb} {action.workflow} {under}{unless}"
        else:
            verb = f"Raise {action.event} on" if action.event else action.kind.removesuffix("Workflow")
            text = f"{verb} {self._target(query, action)}"
            if _awaits_start(query, action):
                text += "; if that start is still to come, wait for it"
            if action.if_missing != "Skip":
                then = "start it first" if action.if_missing == "Start" else "park the change"
                text += f"; if it is not running, {then}"
        return f"If {action.when.text}: {text[0].lower()}{text[1:]}." if action.when else f"{text}."

    def _target(self, query: Query, action: Action) -> str:
        own = [start for start in query.starts.values() if reaches(query, action, start)]
        if own:
            return " and ".join(_id(query, each) if each.by_key else f"its {each.workflow}" for each in own)
        if not action.by_key:
            if any(each.if_missing == "Start" for each in query.all_actions):
                return f"its {action.workflow}"
            return "nothing, as this query starts no such workflow. To reach another's, use ResultKey ids"
        starter = self._starters.get((query.route, action.id_prefix))
        if starter == query.id:
            return _id(query, action)
        return f"{_id(query, action)}, which {f'the query {starter}' if starter else 'your own app'} starts"

    def _return(self, query: Query) -> list[str]:
        starts = {each.role: each for each in reversed(query.actions["added"]) if each.kind in STARTING}
        sentences = []
        if query.delete_grace_ms:
            sentences.append(f"Within {_duration(query.delete_grace_ms)}, it is an update. After that:")
        for start in reversed(starts.values()):
            subject = f"For {start.workflow}: " if len(starts) > 1 else ""
            usual, otherwise = returns_of(query, start, has_ledger=self._has_ledger)
            sentences.append(_sentence(subject + self._outcome(query, start, usual)))
            if otherwise is not usual:
                outcome = self._outcome(query, start, otherwise)
                sentences.append(f"Where the delete's When was false: {outcome}.")
        return sentences if starts else [*sentences, "The same as when it is added."]

    def _outcome(self, query: Query, start: Action, outcome: Return) -> str:
        if start.by_key and not self._has_ledger:
            return "with no ledger, nothing starts for as long as Dapr keeps the old run"
        if outcome is Return.BESIDE:
            return f"{_NEW_RUN}, even if the old one still runs"
        if outcome is Return.RESTART:
            return f"the old run is terminated if it still runs, and {_NEW_RUN}"
        if_finished = start.if_finished if start.by_key else "StartAgain"
        if outcome in _IF_OLD_RUN_GOES_ON:
            if outcome is Return.UPDATE and all(each.kind == "None" for each in query.actions["updated"]):
                outcome = Return.USE_EXISTING
            then = {
                "StartAgain": f"Otherwise {_NEW_RUN}",
                "StartIfFailed": f"If it has failed, {_NEW_RUN}",
                "Skip": "No new run starts",
            }
            return f"if the old run goes on, {_IF_OLD_RUN_GOES_ON[outcome]}. {then[if_finished]}"
        if if_finished == "Skip" or (if_finished == "StartIfFailed" and outcome is Return.AFTER_END):
            unless = ", unless the old one fails" if if_finished == "StartIfFailed" else ""
            return f"no new run starts{unless}"
        if if_finished == "StartIfFailed":
            return "no new run starts, unless the old one had failed"
        if outcome is Return.AFTER_END:
            return f"{_NEW_RUN}, once the old one has ended"
        if not start.by_key:
            return _NEW_RUN
        if query.route.binding or query.route.app_id:
            return f"{_NEW_RUN}, with a suffix on its id"
        if not query.wait_for_end_ms:
            return f"{_NEW_RUN}, with a suffix on its id if the old one was at work"
        return f"{_NEW_RUN}, once the old one's activities are over"


def _awaits_start(query: Query, action: Action) -> bool:
    """Whether it waits for an instance that only other queries start."""
    sharing = query.sharing.get(action.id_prefix) if action.by_key else None
    return sharing is not None and query.id not in sharing.starters and query.wait_for_start_ms != 0


def _id(query: Query, action: Action) -> str:
    return action.id_prefix + ("<key>" if query.key_fields else query.id)


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _duration(ms: int) -> str:
    units = (("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1))
    return next(f"{ms // size}{unit}" for unit, size in units if ms % size == 0)
