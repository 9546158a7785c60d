"""The machine's side of an RPC. Of one that does not wait, all effects happen, or none."""

import json
from dataclasses import dataclass
from typing import Any

from drasi_workflows.authoring.errors import Cancelled, summary
from drasi_workflows.authoring.machines.executions import Executions
from drasi_workflows.authoring.machines.machine import Definition
from drasi_workflows.authoring.machines.persistence import Persistence
from drasi_workflows.authoring.replay import replies
from drasi_workflows.authoring.replay.awaiting import every_call_awaited
from drasi_workflows.authoring.replay.flow import Flow, Parts
from drasi_workflows.authoring.replay.foreign import explained
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.envelope import Envelope


@dataclass(frozen=True, slots=True)
class Answerer:
    definition: Definition
    parts: Parts
    fields: Persistence
    executions: Executions

    def answer(self, request: Envelope) -> str | None:
        parts, executions, name = self.parts, self.executions, request["name"]
        if self.definition.rpc_waits(name):
            # It is only data until it has a branch, since a continue-as-new may be under way.
            parts.run.unanswered[request["id"]] = request
            executions.unstarted_calls.append(request["id"])
            return None
        try:
            # A state that waits in mid-method may have written, and its writes are not this RPC's to undo.
            if executions.busy:
                self.fields.commit()
        except (TypeError, ValueError) as error:
            return replies.refusal(summary(error))
        status, compensations = parts.run.user_status, [*parts.compensations.entries]
        unstarted = len(executions.unstarted)
        parts.posted.clear()
        try:
            reply = replies.result(self._call(name, request.get("data")), name)
            self.fields.commit()
        except (Exception, Cancelled) as error:
            parts.run.user_status, parts.compensations.entries = status, compensations
            while len(executions.unstarted) > unstarted:
                executions.withdraw_newest()
            for queue in parts.posted:
                queue.withdraw_newest()
            self.fields.roll_back()
            return replies.refusal(summary(error))
        return reply

    def answer_in_time(self, id: str) -> Steps[None]:
        """Others see its writes whenever it waits, so an error undoes none. A cancel leaves it unanswered."""
        run, busy = self.parts.run, self.executions.busy
        request, leading = run.unanswered[id], (self.fields.data, Flow(self.parts))
        # The caller chooses the id, which must not pass for a state's.
        busy[f"call {id}"] = run.scheduler.current
        try:
            with every_call_awaited(run):
                result = yield from self.definition.rpc_steps(request["name"], leading, request.get("data"))
            reply = replies.result(result, request["name"])
            self.fields.commit()
        except Exception as error:
            self.fields.commit_or_roll_back()
            reply = replies.refusal(summary(explained(error)))
        del busy[f"call {id}"], run.unanswered[id]
        run.replies.add(id, reply, run.now)

    def _call(self, name: str, input: Any) -> Any:
        if name == replies.READ_DATA:
            return json.loads(self.fields.committed)
        if name == replies.SKIP_TIMER:
            self.executions.skip_timer(input["state"], input["timer"])
            return None
        run, leading = self.parts.run, (self.fields.data, Flow(self.parts))
        with every_call_awaited(run):
            return self.definition.run_rpc(name, leading, input, legacy=run.is_legacy)
