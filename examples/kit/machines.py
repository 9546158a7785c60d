from dapr.ext.workflow import WorkflowRuntime

from drasi_workflows.authoring import (
    AnyOf,
    Channel,
    Client,
    Machine,
    Timer,
    Workflows,
    complete,
    goto,
    rpc,
    state,
)

workflows = Workflows(WorkflowRuntime())


@workflows.activity
def send_email(context, address):
    print("email to", address)


@workflows.machine
class Signup(Machine):
    status: str = "waiting"

    @state(start=True)
    async def submit(self, flow, address):
        await flow.call(send_email, address)
        return goto(self.await_verify, address)

    @state(wait_until=AnyOf(Timer(hours=24), Channel("verify")))
    async def await_verify(self, flow, address, results):
        if results.received("verify"):
            return complete("verified")
        await flow.call(send_email, address)
        return goto(self.await_verify, address)

    @rpc
    def verify(self, flow, source):
        if self.status == "verified":
            return "already verified"
        self.status = "verified"
        flow.post("verify", source)
        return "done"

    @rpc
    async def resend(self, flow, address):
        await flow.call(send_email, address)
        return "sent"


if __name__ == "__main__":
    with workflows, Client() as client:
        id = client.start(Signup, "user@example.com")
        answers = [client.call(id, Signup.resend, "user@example.com")]
        answers += [client.call(id, Signup.verify, "email") for _ in range(2)]
        print(client.result(id), answers)
