"""What the manual says that a row's workflows see of one change. It shares no code with the product."""

from typing import NamedTuple

from tests.simulation.source import short_time

_STARTS = ("StartWorkflow", "RestartWorkflow")
_ENDS = {"TerminateWorkflow": "terminate", "CancelWorkflow": "cancel"}


class Effect(NamedTuple):
    run: int
    """Which of the row's runs of this workflow it reaches, from 1."""
    what: str
    """An event's name, or start, terminate or cancel."""
    op: str | None = None
    was: int | None = None
    v: int | None = None
    position: tuple | None = None
    """The change's sequence and source time. The oracle leaves it open for a change that Drasi did not send."""

    def allows(self, seen):
        return self == seen or (self.position is None and self[:-1] == seen[:-1])

    def __repr__(self):
        values = f" {self.op} {self.was}->{self.v}" if self.v is not None else ""
        position = f" #{self.position[0]} t={short_time(self.position[1])}" if self.position else ""
        return f"<run {self.run} {self.what}{values}{position}>"


class Progress(NamedTuple):
    """Where one workflow of a row stands."""

    runs: int = 0
    state: str | None = None


class Outcome(NamedTuple):
    progress: tuple
    effects: tuple
    """Like `progress`, one entry for each of `Oracle.workflows`."""
    parked: tuple
    """The `v` of each entry that is parked."""


class Oracle:
    def __init__(self, options):
        self.options = options
        self._actions = {op: options[f"{op.capitalize()}Action"] for op in ("added", "updated", "deleted")}
        every = [action for actions in self._actions.values() for action in actions]
        self.workflows = list(dict.fromkeys(a["WorkflowName"] for a in every if "WorkflowName" in a)) or [
            "Follow"
        ]
        self.has_a_start = any(action["Action"] in _STARTS for action in every)
        self.acts_on_adds = any(action["Action"] != "None" for action in self._actions["added"])

    def delete_ends_it(self, row):
        return any(action["Action"] in _ENDS for action in self._due("deleted", row))

    def follow(self, progress, steps):
        """Each step is a row before, a row after, and a position."""
        workflows = [
            _Workflow(self, name, *each) for name, each in zip(self.workflows, progress, strict=True)
        ]
        for before, after, position in steps:
            if before == after:
                continue
            op = "added" if before is None else "deleted" if after is None else "updated"
            row = after or before
            for action in self._due(op, row):
                for workflow in workflows:
                    if action.get("WorkflowName", workflow.name) == workflow.name:
                        workflow.act(action, row, (op, before and before.v, row.v, position))
        return Outcome(
            tuple(Progress(each.runs, each.state) for each in workflows),
            tuple(each.effects for each in workflows),
            tuple(v for each in workflows for v in each.parked),
        )

    def _due(self, op, row):
        return [action for action in self._actions[op] if "When" not in action or row.v > 1]


class _Workflow:
    def __init__(self, oracle, name, runs, state):
        self.name, self.runs, self.state = name, runs, state
        self.effects, self.parked = [], []
        self._by_key = oracle.options["InstanceIdStrategy"] == "ResultKey"
        self._has_a_start = oracle.has_a_start

    def act(self, action, row, payload):
        kind = action["Action"]
        if kind in _STARTS:
            self._start(action, row, payload)
        elif kind == "RaiseEvent":
            self._raise(action, row, payload)
        elif kind in _ENDS and self.state == "running":
            self._end(_ENDS[kind])
        elif kind == "CancelWorkflow" and action.get("IfMissing") == "Park":
            self.parked.append(row.v)

    def _start(self, action, row, payload):
        if self.state == "running":
            if_running = action.get("IfRunning") if self._by_key else "start another"
            if action["Action"] == "RestartWorkflow" or if_running == "Restart":
                self._end("terminate")
            elif if_running != "start another":
                self.parked += [row.v] * (if_running == "Park")
                return
        elif self._by_key and self.runs:
            if_finished = action.get("IfFinished")
            if if_finished == "Skip" or (if_finished == "StartIfFailed" and self.state != "failed"):
                return
        self._begin(row, payload)

    def _raise(self, action, row, payload):
        if self.state != "running" and action.get("IfMissing") == "Start":
            # With no start to take a transform from, the input is the row itself.
            self._begin(row, payload if self._has_a_start else (None, None, row.v, None))
        if self.state == "running":
            self._see(action["EventName"], row, payload)
        elif action.get("IfMissing") == "Park":
            self.parked.append(row.v)

    def _begin(self, row, payload):
        self.runs, self.state = self.runs + 1, "running"
        self._see("start", row, payload)

    def _see(self, what, row, payload):
        self.effects.append(Effect(self.runs, what, *payload))
        if row.ending and self.name == "Follow":
            self.state = "failed" if row.ending == "fail" else "finished"

    def _end(self, by):
        self.effects.append(Effect(self.runs, by))
        self.state = "finished"
