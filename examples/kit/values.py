from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from dapr.ext.workflow import WorkflowActivityContext, WorkflowRuntime

from drasi_workflows.authoring import Client, Flow, InvalidValue, Workflows

workflows = Workflows(WorkflowRuntime())


@dataclass
class Invoice:
    total: Decimal
    issued: date


@workflows.activity
def due_date(context: WorkflowActivityContext, invoice: Invoice) -> date:
    return invoice.issued + timedelta(days=30)


@workflows.workflow
async def bill(flow: Flow, invoice: Invoice) -> date:
    return await flow.call(due_date, invoice)


if __name__ == "__main__":
    with workflows, Client() as client:
        print(repr(client.result(client.start(bill, Invoice(Decimal("9.90"), date(2027, 1, 2))))))
        try:
            client.start(bill, {"total": "9.90"})  # type: ignore[arg-type]
        except InvalidValue as error:
            print(error)
