from datetime import timedelta

from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import Workflows
from drasi_workflows.testing import Sandbox

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def send_email(context, address):
    raise NotImplementedError


@workflows.workflow
async def chase(flow, address):
    while True:
        try:
            return (await flow.receive("Paid", timeout=timedelta(days=7))).data
        except TimeoutError:
            await flow.call(send_email, address)


def test_an_invoice_is_chased_weekly_until_it_is_paid():
    sent = []
    with Sandbox(workflows, activities={send_email: sent.append}) as box:
        id = box.client.start(chase, "ada@example.com")
        box.advance(timedelta(days=14))
        box.client.send(id, "Paid", 40)
        assert (len(sent), box.client.result(id)) == (2, 40)


if __name__ == "__main__":
    test_an_invoice_is_chased_weekly_until_it_is_paid()
    print("passed")
