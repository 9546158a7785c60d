"""What a key's workflows see if its changes come singly, in order, once. It shares no code with the product."""

from dataclasses import dataclass

STARTS = ("StartWorkflow", "RestartWorkflow")


@dataclass
class Expected:
    seen: list
    state: str = "RUNNING"
    ended_by: str | None = None


class Oracle:
    def __init__(self, scenario):
        self.scenario = scenario
        self.by_key = scenario.options["InstanceIdStrategy"] == "ResultKey"
        self.runs = []
        self.parked = 0
        self.row = None

    def change(self, sent):
        if sent.before is not None and sent.before != self.row:
            ends_at_once = self.row is None and sent.after is None and self._ends(sent.before)
            if not ends_at_once:
                self._act(self.row, sent.before, sent.time_ms)
            self.row = sent.before
        self._act(self.row, sent.after, sent.time_ms)
        self.row = sent.after

    def _ends(self, row):
        kinds = [action["Action"] for action in self._due("deleted", row)]
        return "TerminateWorkflow" in kinds or "CancelWorkflow" in kinds

    def _due(self, op, row):
        return [action for action in self.scenario.actions(op) if "When" not in action or row["v"] > 1]

    def _act(self, before, after, time_ms):
        if before == after:
            return
        op, row = "added" if before is None else "deleted" if after is None else "updated", after or before
        payload = {"t": time_ms, "op": op} | {name: row.get(name) for name in ("id", "v", "last", "fail")}
        for action in self._due(op, row):
            kind = action["Action"]
            if kind in STARTS:
                self._start(action, payload, "Restart" if kind == "RestartWorkflow" else None)
            elif kind == "RaiseEvent":
                self._raise(action, payload, row)
            elif kind != "None" and self._running():
                self._end("terminate" if kind == "TerminateWorkflow" else "cancel")
            elif kind == "CancelWorkflow":
                self.parked += action.get("IfMissing") == "Park"

    def _running(self):
        return bool(self.runs) and self.runs[-1].state == "RUNNING"

    def _end(self, by):
        self.runs[-1].state, self.runs[-1].ended_by = "TERMINATED" if by == "terminate" else "COMPLETED", by

    def _start(self, action, payload, forced):
        if_running = forced or (action["IfRunning"] if self.by_key else "Another")
        if self._running():
            if if_running == "Restart":
                self._end("terminate")
            elif if_running != "Another":
                self.parked += if_running == "Park"
                return
        elif self.by_key and self.runs:
            if_finished = action["IfFinished"]
            if if_finished == "Skip" or (if_finished == "StartIfFailed" and self.runs[-1].state != "FAILED"):
                return
        self._begin(payload)

    def _begin(self, payload):
        self.runs.append(Expected([]))
        self._see(payload)

    def _raise(self, action, payload, row):
        if not self._running() and action["IfMissing"] == "Start":
            starts = any(
                a["Action"] in STARTS
                for op in ("added", "updated", "deleted")
                for a in self.scenario.actions(op)
            )
            self._begin(payload if starts else row)
        if self._running():
            self._see(payload)
        else:
            self.parked += action["IfMissing"] == "Park"

    def _see(self, payload):
        run = self.runs[-1]
        run.seen.append(payload)
        run.state = "FAILED" if payload.get("fail") else "COMPLETED" if payload.get("last") else run.state
