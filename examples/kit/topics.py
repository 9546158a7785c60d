import json
from dataclasses import dataclass

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Action, Client, Flow, Topic, Workflows

workflows = Workflows(WorkflowRuntime())


@dataclass
class Question:
    item: str
    reply_to: str


def item_only(data: bytes) -> Action[str]:
    body = json.loads(data)
    return Action(body["transaction_id"], body["payload"]["item"])


questions = Topic("pubsub", "questions", channel_deserializers=[item_only])
answers = Topic("pubsub", "answers")


@workflows.workflow
async def price(flow: Flow, question: Question) -> None:
    await flow.put(answers, 80, headers={"var": question.reply_to})


@workflows.workflow
async def ask(flow: Flow, item: str) -> tuple[str, int]:
    asked = await flow.channel(questions, type=str, deserializer=item_only)
    answer = flow.var(type=int)
    await flow.put(questions, Question(item, answer.id))
    return (await asked.take()).payload, await answer.get()


workflows.subscribe(questions, start=price, instance_id=lambda action: f"price-{action.transaction_id}")
workflows.subscribe(answers, var_id=lambda action: action.headers.get("var"))

if __name__ == "__main__":
    with workflows, Client() as client:
        print(client.result(client.start(ask, "teapot")))
