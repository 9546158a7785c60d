"""The sender's rules, and the sender against an engine that gives scripted answers."""

import asyncio
import json

import msgspec
import pytest

from drasi_workflows.dapr.api import InstanceMissing, Status
from drasi_workflows.dapr.inbox import must_wait, never_read, send
from drasi_workflows.envelope import INBOX_EVENT, MAX_QUEUED_BYTES, envelope
from drasi_workflows.errors import RetryLater, Unavailable, Unclear
from tests.support.virtual_time import in_virtual_time

CHANGED = envelope("changed", "message", "Changed", 1)
APPROVAL = envelope("approval", "message", "Approval", 2)
CANCEL = envelope("cancel", "cancel", "", None)


def status(state="RUNNING", **published):
    return Status(state, custom_status=json.dumps({"drasi": {"phase": "open", "queued": 0} | published}))


ENDING = status(phase="closing")
APPROVAL_CLOSED = status(phase="closing", closed=["Approval"])


class ScriptedEngine:
    """Gives its answers to status reads in turn, and the last one for ever."""

    def __init__(self, *answers, refusal=None):
        self.answers = list(answers)
        self.refusal = refusal
        self.raises = []

    async def raise_event(self, instance, event, payload):
        if self.refusal:
            raise self.refusal
        self.raises.append((instance, event, payload))

    async def status(self, instance):
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer


@pytest.mark.parametrize(
    ("found", "waiting"),
    [
        (status(), []),
        (Status("PENDING"), []),
        (Status("RUNNING", custom_status='"a plain workflow\'s own"'), []),
        (status("SUSPENDED"), ["message", "action", "rpc"]),
        (status(full=True), ["message", "action", "rpc"]),
        (status(queued=MAX_QUEUED_BYTES + 1), ["message", "action"]),
        (ENDING, ["message"]),
        (status(phase="closing", closed=["Changed"]), ["message"]),
        (APPROVAL_CLOSED, []),
    ],
)
def test_each_kind_waits_only_for_what_stands_in_its_way(found, waiting):
    kinds = ["message", "action", "rpc", "reply", "cancel", "nudge"]
    assert [kind for kind in kinds if must_wait(found, [envelope("id", kind, "Changed", 1)])] == waiting


def test_a_batch_waits_if_any_of_its_names_is_closed():
    assert must_wait(APPROVAL_CLOSED, [CHANGED, APPROVAL])


def test_an_instance_that_is_gone_has_read_only_what_its_final_status_lists():
    assert never_read(status("COMPLETED", received=["b"]), ["a", "b", "c"]) == ["a", "c"]
    assert never_read(status("TERMINATED"), ["a"]) == never_read(None, ["a"]) == ["a"]


@pytest.mark.parametrize(
    ("envelopes", "answers", "unread"),
    [
        ([CHANGED], [status()], []),
        ([CHANGED], [APPROVAL_CLOSED], []),
        ([CANCEL], [ENDING], []),
        ([CHANGED, APPROVAL], [APPROVAL_CLOSED, status()], []),
        ([CHANGED, APPROVAL], [APPROVAL_CLOSED, status("COMPLETED", received=["changed"])], ["approval"]),
        ([CHANGED, APPROVAL], [status("TERMINATED", phase="closing", closed=["Approval"])], ["approval"]),
        ([CHANGED], [Status("COMPLETED")], []),
        ([CHANGED], [Unavailable("down"), ENDING, None], ["changed"]),
        ([CHANGED], [status("STALLED")], ["changed"]),
        ([CHANGED], [status("HELD"), None], ["changed"]),
    ],
)
@in_virtual_time
async def test_a_send_raises_once_and_reads_until_the_fate_of_each_id_is_known(envelopes, answers, unread):
    engine = ScriptedEngine(*answers)
    assert await send(engine, "one", envelopes, seconds=5) == (unread, answers[-1])
    assert [(*to, json.loads(body)) for *to, body in engine.raises] == [("one", INBOX_EVENT, envelopes)]


@pytest.mark.parametrize(("answer", "cause"), [(ENDING, "closing"), (Unavailable("Dapr is down"), "is down")])
@in_virtual_time
async def test_a_fate_that_stays_open_is_told_from_a_raise_that_failed(answer, cause):
    with pytest.raises(RetryLater, match=cause) as caught:
        await send(ScriptedEngine(answer), "one", [CHANGED], seconds=60)
    assert type(caught.value) is RetryLater
    assert 60 <= asyncio.get_running_loop().time() < 61


@pytest.mark.parametrize("refusal", [InstanceMissing(), Unclear("no answer")])
async def test_the_errors_of_the_raise_pass_through(refusal):
    with pytest.raises(type(refusal)):
        await send(ScriptedEngine(status(), refusal=refusal), "one", [CHANGED], seconds=5)


async def test_data_that_is_already_encoded_travels_as_it_is():
    engine = ScriptedEngine(status())
    await send(engine, "one", [envelope("a", "message", "E", msgspec.Raw(b"2.50"), sender="me")], seconds=5)
    assert engine.raises[0][2].endswith(b'"data":2.50,"meta":{},"sender":"me"}]')
