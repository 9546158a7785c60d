"""The kit's log names what failed and where, and holds no values of inputs or messages."""

import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from drasi_workflows.authoring import Cancelled, Channel, Machine, Topic, complete_if_empty, state
from drasi_workflows.authoring.hosting.subscriber import Routing, Subscriber
from drasi_workflows.envelope import envelope
from drasi_workflows.local import wait_until

SECRET = "4111-1111"


def kit_log(caplog):
    return "\n".join(each.getMessage() for each in caplog.records if each.name == "drasi_workflows.authoring")


def test_a_cancelled_branch_that_fails_is_logged_without_its_values(usual_kit, caplog):
    async def loser(flow, card):
        try:
            await flow.receive("never")
        except Cancelled:
            int(card)

    @usual_kit.workflow
    async def race(flow, card):
        await flow.any_of(loser(flow, card), flow.sleep(timedelta(milliseconds=1)))

    usual_kit.run(race, SECRET)
    assert "a cancelled branch failed: ValueError in loser (test_logs.py:" in kit_log(caplog)
    assert SECRET not in caplog.text


def test_a_cancelled_state_whose_activity_fails_is_logged_without_its_values(usual_kit, caplog):
    gate = usual_kit.gate(then=lambda card: {}[card])

    @usual_kit.machine
    class Pay(Machine):
        @state(start=True)
        async def pay(self, flow, card):
            flow.start_state(self.stop)
            await flow.call(gate, card)

        @state(wait_until=Channel("stop"))
        def stop(self):
            return complete_if_empty("stop")

    id = usual_kit.client.start(Pay, SECRET)
    gate.await_entry()
    usual_kit.raise_raw(id, [envelope("stop", "message", "stop", None)])
    usual_kit.wait_until(lambda: usual_kit.client.describe(id).inbox.phase == "closing", "the machine to end")
    gate.open()
    usual_kit.client.result(id)
    assert "a cancelled state failed: TaskFailedError (KeyError) in pay (test_logs.py:" in kit_log(caplog)
    assert SECRET not in kit_log(caplog)


@pytest.mark.parametrize("failing", ["next_message", "raw_data"])
def test_a_subscribers_failure_is_logged_without_its_text(failing, caplog):
    class Subscription:
        """It is its own message too."""

        def __getattr__(self, name):
            def method(*_):
                if name == failing:
                    raise RuntimeError(SECRET)
                if name in ("respond_retry", "close"):
                    subscriber._stopped.set()
                return self

            return method

    services = SimpleNamespace(dapr=SimpleNamespace(subscribe=lambda *_: Subscription()))
    subscriber = Subscriber(services, Topic("pubsub", "cards"), Routing(None, None, None))
    subscriber.start()
    wait_until(lambda: "RuntimeError" in kit_log(caplog), "the warning")
    assert SECRET not in caplog.text


def test_a_workflow_that_fails_is_logged_once_with_its_frames_and_without_its_values(usual_kit, caplog):
    def parse(card):
        return int(card)

    @usual_kit.workflow
    async def pay(flow, card):
        flow.add_compensation(usual_kit.note, "undone")
        parse(card)

    usual_kit.failure(pay, SECRET)
    assert (
        len(re.findall(r"ValueError in pay \(test_logs.py:\d+\) > parse \(test_logs", kit_log(caplog))) == 1
    )
    assert SECRET not in kit_log(caplog)
