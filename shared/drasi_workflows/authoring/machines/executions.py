"""A machine's current state executions, as data that a snapshot can hold."""

from typing import Any

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.channel import Condition
from drasi_workflows.authoring.machines import conditions
from drasi_workflows.authoring.machines.machine import Definition, member_name
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Branch

# The state's name and input and, once wait_until has run, its armed condition under "wait".
Execution = dict[str, Any]


class Executions:
    def __init__(self, definition: Definition, run: Run, saved: dict[str, Any]) -> None:
        self._definition = definition
        self._run = run
        self._counts: dict[str, int] = saved.get("counts", {})
        run.states = saved.get("states", {})
        self.unstarted = list(run.states)
        """Those that have no branch yet."""
        self.unstarted_calls = list(run.unanswered)
        """The same, of the RPCs that wait."""
        self.busy: dict[str, Branch] = {}
        """The states and RPCs that are inside the user's code, which no snapshot can hold."""

    def save(self) -> dict[str, Any]:
        return {"states": self._run.states, "counts": self._counts}

    def start(self, state: Any, input: Any) -> None:
        name = member_name(state)
        wait_until = self._definition.state(name).wait_until
        execution = {"state": name, "input": payloads.stored(input, f"The input of {name!r}")}
        self._definition.check_input(name, execution["input"], legacy=self._run.is_legacy)
        if isinstance(wait_until, Condition):
            execution["wait"] = wait_until._arm(self._run.deadline)
        self._counts[name] = self._counts.get(name, 0) + 1
        id = f"{name}-{self._counts[name]}"
        self._run.states[id] = execution
        self.unstarted.append(id)

    def withdraw_newest(self) -> None:
        self._counts[self._run.states.pop(self.unstarted.pop())["state"]] -= 1

    def skip_timer(self, state: str, timer: str | int) -> None:
        states = self._run.states
        for id, execution in states.items():
            if state in (id, execution["state"]) and execution.get("wait") and id not in self.busy:
                timers = conditions.leaves(execution["wait"], "timer")
                timers[conditions.timer_position([each["timer"] for each in timers], timer)]["at"] = 0
                return
        raise LookupError(f"{state!r} is not waiting. The current states are: {', '.join(states)}.")
