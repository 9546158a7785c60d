"""A step as users see it."""

from drasi_workflows.core.steps import Park, Raise, Skip, Step
from drasi_workflows.decision import Decision


def decision_of(query: str, step: Step) -> Decision:
    decision = Decision(query, step.change.key, step.outcome)
    if not isinstance(step, Skip) and step.target:
        decision.workflow, decision.instance_id = step.target.workflow, step.target.instance
    if isinstance(step, Skip | Park):
        decision.reason = step.reason
    else:
        decision.event, decision.payload = step.event if isinstance(step, Raise) else None, step.payload
    return decision
