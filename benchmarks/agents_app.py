"""`dapr-agents-ext-drasi`, in an environment of its own.

An agent's own workflow needs a language model, so the benchmark's takes its place. The trigger is untouched.
"""

import threading

from dapr_agents import DurableAgent
from dapr_agents.agents.schemas import TriggerAction
from dapr_agents.ext.drasi import drasi_trigger
from dapr_agents.workflow.runners import AgentRunner

from tests.support.recording_app import write


def record(context, input):
    write(context, "start", input)


class Recorder(DurableAgent):
    def register_workflows(self, runtime):
        runtime.register_workflow(record, name=self.agent_workflow_name)


agent = Recorder(name="recorder")
drasi_trigger(
    agent,
    query_id="orders",
    pubsub="pubsub",
    topic="changes",
    task_mapper=lambda event, _: TriggerAction(task=event.payload.after.model_dump_json()),
)
# It stops listening once it is collected.
runner = AgentRunner().subscribe(agent)
threading.Event().wait()
