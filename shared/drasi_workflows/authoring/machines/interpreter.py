"""Runs a machine: each state execution is a branch, and all else about it is data for the snapshot."""

from typing import Any

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.channel import Armed, Condition
from drasi_workflows.authoring.errors import Cancelled, ContinueAsNew, Rejected, for_log
from drasi_workflows.authoring.machines import conditions
from drasi_workflows.authoring.machines.answering import Answerer
from drasi_workflows.authoring.machines.conditions import Results
from drasi_workflows.authoring.machines.decisions import Decision, decision_from
from drasi_workflows.authoring.machines.executions import Execution, Executions
from drasi_workflows.authoring.machines.machine import Definition, State
from drasi_workflows.authoring.machines.persistence import Persistence
from drasi_workflows.authoring.replay import messages, tasks
from drasi_workflows.authoring.replay.awaiting import every_call_awaited, steps_of
from drasi_workflows.authoring.replay.flow import Flow, Parts
from drasi_workflows.authoring.replay.scheduler import Branch, Steps, Wait
from drasi_workflows.authoring.signatures import signature_of


class MachineBody:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._persistence: Persistence | None = None
        self._outputs: dict[str, Any] = {}
        self._is_over = False
        self._error: BaseException | None = None

    def steps(self, parts: Parts, value: Any) -> Steps[Any]:
        self._parts, self._run = parts, parts.run
        self._open(value)
        run, main = self._run, self._run.scheduler.current
        self._main = main
        while not (self._is_over or main.unthrown or self._is_complete()):
            if self._run.history.is_long and not self._executions.busy:
                self._cancel_states()
                yield Wait(lambda: not main.children, cancellable=False)
                raise ContinueAsNew(None)
            while self._executions.unstarted:
                run.scheduler.spawn(self._execute(self._executions.unstarted.pop(0)), self._on_exit)
            while self._executions.unstarted_calls:
                run.scheduler.spawn(self._answer(self._executions.unstarted_calls.pop(0)), self._on_exit)
            yield Wait(lambda: self._needs_attention() or main.unthrown, cancellable=False)
        run.is_ending = True
        yield Wait(lambda: not main.children, cancellable=False)
        run.states.clear()
        if self._error:
            raise self._error
        run.scheduler.raise_if_cancelled()
        return next((each for each in reversed(self._outputs.values()) if each is not None), None)

    def next_input(self, _: Any) -> Any:
        return {"data": self._fields.committed, "outputs": self._outputs, **self._executions.save()}

    def final_status(self) -> dict[str, Any]:
        return {"data": self._fields.committed, "outputs": self._outputs} if self._persistence else {}

    @property
    def _fields(self) -> Persistence:
        assert self._persistence
        return self._persistence

    def _open(self, value: Any) -> None:
        definition, run = self._definition, self._run
        self._executions = Executions(definition, run, value if run.number else {})
        if run.number:
            self._persistence = Persistence(definition.machine, value["data"])
            self._outputs = value["outputs"]
        elif definition.start:
            self._persistence = Persistence(definition.machine, "{}")
            self._executions.start(definition.start, value)
        else:
            self._persistence = Persistence(definition.machine, payloads.encoded(value or {}, "The input"))
        self._parts.start_state = self._executions.start
        self._answerer = Answerer(definition, self._parts, self._fields, self._executions)
        run.answer = self._answerer.answer

    def _is_complete(self) -> bool:
        return bool(self._outputs) and not self._run.states and not self._run.unanswered

    def _needs_attention(self) -> bool:
        may_continue = self._run.history.is_long and not self._executions.busy
        has_unstarted = bool(self._executions.unstarted or self._executions.unstarted_calls)
        return self._is_over or may_continue or has_unstarted or self._is_complete()

    def _may_proceed(self) -> bool:
        """States hold still for a continue-as-new, but never for one that a waiting state could put off."""
        history = self._run.history
        if not self._executions.busy:
            return not history.is_long
        if not history.is_overdue:
            return True
        return any(wait.cancellable for branch in self._executions.busy.values() for wait in branch.waits())

    def _answer(self, id: str) -> Steps[None]:
        if not self._may_proceed():
            yield Wait(self._may_proceed)
        yield from self._answerer.answer_in_time(id)

    def _execute(self, id: str) -> Steps[None]:
        run = self._run
        execution = run.states[id]
        state, flow = self._definition.state(execution["state"]), Flow(self._parts, id)
        if not self._may_proceed():
            yield Wait(self._may_proceed)
        if "wait" not in execution:
            self._executions.busy[id] = run.scheduler.current
            yield from self._arm(state, flow, execution)
        if execution["wait"]:
            self._executions.busy.pop(id, None)
            results = yield from self._await(execution["wait"])
        else:
            results = Results(wait_failed=execution.get("wait_failed", False))
        self._executions.busy[id] = run.scheduler.current
        try:
            decision = yield from tasks.retrying(
                run, state.retry, lambda: self._decide(state, flow, execution, results)
            )
        except Exception as error:
            if not state.recover_to:
                raise
            run.warn("%s failed with a %s; on to %s.", id, type(error).__name__, state.recover_to)
            self._fields.commit_or_roll_back()
            decision = Decision("goto", moves=((state.recover_to, execution["input"]),))
        yield from self._apply(id, decision)
        del self._executions.busy[id], run.states[id]

    def _invoke(self, method: Any, flow: Flow, execution: Execution, *more: Any) -> Steps[Any]:
        # A copy, so that a retry and a recovery state get the input as it was.
        input = payloads.stored(execution["input"], "The input")
        signature = signature_of(method, "state", execution["state"])
        arguments = signature.arguments((self._fields.data, flow), input, *more, legacy=self._run.is_legacy)
        with every_call_awaited(self._run):
            returned = yield from steps_of(method(*arguments))
        self._fields.commit()
        return returned

    def _arm(self, state: State, flow: Flow, execution: Execution) -> Steps[None]:
        def attempt() -> Steps[Armed | None]:
            condition = state.wait_until
            if callable(condition):
                condition = yield from self._invoke(condition, flow, execution)
            if not isinstance(condition, Condition | None):
                raise TypeError("A wait_until method must return a Timer, Channel, AnyOf, AllOf or None.")
            return condition._arm(self._run.deadline) if condition else None

        try:
            execution["wait"] = yield from tasks.retrying(self._run, state.retry, attempt)
        except Exception:
            if not state.proceed_if_wait_fails:
                raise
            self._fields.commit_or_roll_back()
            execution |= {"wait": None, "wait_failed": True}

    def _await(self, armed: Armed) -> Steps[Results]:
        inbox, scheduler = self._run.inbox, self._run.scheduler
        timers, has_passed = conditions.leaves(armed, "timer"), scheduler.has_passed
        for leaf in conditions.leaves(armed, "channel"):
            inbox.reopen(leaf["channel"])

        def holds() -> bool:
            return self._may_proceed() and conditions.match(armed, inbox, has_passed) is not None

        scheduler.raise_if_cancelled()
        while not holds():
            yield Wait(
                holds, min((each["at"] for each in timers if not has_passed(each["at"])), default=None)
            )
        names = conditions.match(armed, inbox, has_passed) or ()
        fired = [(each["timer"], has_passed(each["at"])) for each in timers]
        return Results([inbox.queue(name).take_message(name) for name in names], fired)

    def _decide(self, state: State, flow: Flow, execution: Execution, results: Results) -> Steps[Decision]:
        returned = yield from self._invoke(state.execute, flow, execution, results)
        return decision_from(returned, execution["state"])

    def _apply(self, id: str, decision: Decision) -> Steps[None]:
        self._run.scheduler.raise_if_cancelled()
        if self._run.is_ending:
            return
        kind, execution = decision.kind, self._run.states[id]
        if kind == "fail":
            raise Rejected(decision.value)
        if kind == "complete_if_empty":
            kind = "force_complete" if (yield from messages.close(self._run, decision.channel)) else "goto"
        if kind == "goto":
            again = [(execution["state"], execution["input"])]
            for name, input in again if decision.moves is None else decision.moves:
                self._executions.start(name, input)
            return
        self._outputs[id] = decision.value
        if kind == "force_complete":
            self._end()

    def _on_exit(self, branch: Branch) -> None:
        if branch.error and not (branch.was_cancelled and isinstance(branch.error, Cancelled)):
            if self._is_over:
                self._run.warn("a cancelled state failed: %s", for_log(branch.error))
            else:
                self._error = branch.error
                self._end()

    def _end(self) -> None:
        self._is_over = self._run.is_ending = True
        self._cancel_states()

    def _cancel_states(self) -> None:
        for branch in self._main.children:
            branch.cancel()
