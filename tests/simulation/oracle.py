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
    is_awaited: bool = False
    """Whether the next start waits for its end."""
    left_with: object = None
    """The row as it left, until the next start."""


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
        self.acts_on_adds = any(action["Action"] != "None" for action in self._actions["added"])
        self.has_a_start = any(action["Action"] in _STARTS for action in every)

    @property
    def may_update_on_return(self):
        ends = any(
            each["Action"] == "TerminateWorkflow" and "When" not in each for each in self._actions["deleted"]
        )
        return self.options["InstanceIdStrategy"] == "ResultKey" and "WaitForEnd" in self.options and not ends

    def delete_ends_it(self, row):
        return any(action["Action"] in _ENDS for action in self.due("deleted", row))

    def follow(self, progress, steps):
        """Each step is a row before, a row after, and a position."""
        workflows = [
            _Workflow(self, name, *each) for name, each in zip(self.workflows, progress, strict=True)
        ]
        for before, after, position in steps:
            for workflow in workflows:
                workflow.follow(before, after, position)
        return Outcome(
            tuple(Progress(each.runs, each.state, each.is_awaited, each.left_with) for each in workflows),
            tuple(each.effects for each in workflows),
            tuple(v for each in workflows for v in each.parked),
        )

    def due(self, op, row):
        return [action for action in self._actions[op] if "When" not in action or row.v > 1]


class _Workflow:
    def __init__(self, oracle, name, *progress):
        self.name = name
        self.runs, self.state, self.is_awaited, self.left_with = progress
        self.effects, self.parked = [], []
        self._oracle = oracle
        self._by_key = oracle.options["InstanceIdStrategy"] == "ResultKey"
        self._is_kit = oracle.options["is kit"]

    def follow(self, before, after, position):
        if before == after:
            return
        op = "added" if before is None else "deleted" if after is None else "updated"
        row = after or before
        for action in self._oracle.due(op, row):
            if action.get("WorkflowName", self.name) == self.name:
                self._act(action, row, (op, before and before.v, row.v, position))
        if op == "deleted":
            self.left_with = before

    def _act(self, action, row, payload):
        kind = action["Action"]
        if kind in _STARTS:
            self._start(action, row, payload)
        elif kind == "RaiseEvent":
            self._raise(action, row, payload)
        elif kind == "CancelWorkflow" and self.state == "running" and not self._is_kit:
            self.parked.append(row.v)
            self.is_awaited = True
        elif kind in _ENDS and self.state == "running":
            self._end(_ENDS[kind])
        elif kind == "CancelWorkflow" and action.get("IfMissing") == "Park":
            self.parked.append(row.v)

    def _start(self, action, row, payload):
        if_running, left_with = self._if_running(action, payload[0]), self.left_with
        self.is_awaited, self.left_with = False, None
        if self.state != "running":
            if_finished = action.get("IfFinished") if self._by_key and self.runs else None
            if if_finished != "Skip" and (if_finished != "StartIfFailed" or self.state == "failed"):
                self._begin(row, payload)
        elif if_running == "Restart":
            self._end("terminate")
            self._begin(row, payload)
        elif if_running == "start another":
            self._begin(row, payload)
        elif if_running == "Update":
            self._update_instead(left_with, row, payload[-1])
        elif if_running in ("Park", "Wait"):
            # A run that ends at all has ended by now, so this one outlasts the wait.
            self.parked.append(row.v)
            self.state = self.state if self._by_key else None

    def _if_running(self, action, op):
        written = action.get("IfRunning")
        if action["Action"] == "RestartWorkflow":
            return "Restart"
        if written == "Wait" or (self.is_awaited and not written):
            return "Wait"
        if not self._by_key:
            return "start another"
        return written or ("Update" if op == "added" and self.left_with else "UseExisting")

    def _update_instead(self, before, after, position):
        self.follow(before, after, position)
        self.is_awaited = False

    def _raise(self, action, row, payload):
        if action.get("IfMissing") == "Start":
            self.is_awaited = False
            if self.state != "running":
                # With no start to take a transform from, the input is the row itself.
                self._begin(row, payload if self._oracle.has_a_start else (None, None, row.v, None))
        self.is_awaited |= payload[0] == "deleted" and self._by_key
        if self.state != "running":
            self.parked += [row.v] * (action.get("IfMissing") == "Park")
        elif self._oracle.options["Inbox"] and not self._is_kit:
            self.parked.append(row.v)
        else:
            self._see(action["EventName"], row, payload)

    def _begin(self, row, payload):
        self.runs, self.state = self.runs + 1, "running"
        self._see("start", row, payload)

    def _see(self, what, row, payload):
        self.effects.append(Effect(self.runs, what, *payload))
        if what == "Left":
            self.state = "finished"
        elif row.ending and self.name == "Follow":
            self.state = "failed" if row.ending == "fail" else "finished"

    def _end(self, by):
        self.effects.append(Effect(self.runs, by))
        self.state = "finished"
