"""A named sender's ids are remembered apart from the latest 1,000."""

import json

import pytest

from drasi_workflows.authoring.replay import senders
from drasi_workflows.authoring.replay.senders import Senders
from drasi_workflows.dapr.api import Status
from drasi_workflows.dapr.inbox import never_read
from drasi_workflows.envelope import envelope


def named(sender, *ids, name="item"):
    return [envelope(id, "message", name, id, sender=sender) for id in ids]


def collector(kit):
    """Returns the texts that it got before "end"."""

    @kit.workflow
    async def collect(flow, got):
        got = got or []
        while "end" not in got:
            if flow.history_is_long:
                flow.continue_as_new(got)
            got += [each.data for each in await flow.receive_all("item") if isinstance(each.data, str)]
        return got[:-1]

    return collect


def crowd_out(kit, id, *, as_named_senders):
    """1,100 other messages."""
    for first in range(0, 1100, 100):
        others = [
            envelope(f"other-{n}", "message", "item", n, sender=f"key-{n}" if as_named_senders else None)
            for n in range(first, first + 100)
        ]
        kit.raise_raw(id, others)


@pytest.mark.parametrize("as_named_senders", [False, True])
def test_a_raise_that_is_repeated_after_1100_other_messages_is_read_once(kit, as_named_senders):
    id = kit.client.start(collector(kit))
    kit.raise_raw(id, named("orders/1", "a", "b", "c"))
    crowd_out(kit, id, as_named_senders=as_named_senders)
    # A repeat need not be cut into the same batches.
    kit.raise_raw(id, named("orders/1", "a"))
    kit.raise_raw(id, named("orders/1", "b", "c", "d"))
    kit.client.send(id, "item", "end")
    assert kit.client.result(id) == ["a", "b", "c", "d"]
    assert (kit.runs(id) > 0) == (kit.history_steps == 1)


def test_the_final_status_tells_a_named_sender_what_was_read_before_1100_other_messages(kit):
    id = kit.client.start(collector(kit))
    kit.raise_raw(id, [*named("orders/1", "read"), *named("orders/1", "left", name="unheard")])
    crowd_out(kit, id, as_named_senders=False)
    kit.client.send(id, "item", "end")
    assert kit.client.result(id) == ["read"]
    final = Status("COMPLETED", custom_status=kit.sdk.get_workflow_state(id).serialized_custom_status)
    assert never_read(final, ["read", "left", "never"]) == ["left", "never"]


def test_an_id_is_known_again_whether_or_not_its_repeat_names_the_sender(usual_kit):
    id = usual_kit.client.start(collector(usual_kit))
    for body in (named(None, "a"), named("orders/1", "a", "b"), named(None, "b"), named(7, "bad")):
        usual_kit.raise_raw(id, body)
    usual_kit.client.send(id, "item", "end")
    assert usual_kit.client.result(id) == ["a", "b"]
    assert usual_kit.client.describe(id).malformed == 1


def take(memory, sender, ids):
    """Those of one raise that are new."""
    memory.begin_raise()
    return [id for id in ids if memory.is_new(sender, id)]


def continued(memory):
    text = json.dumps(memory.save())
    assert len(text) <= senders.MAX_BYTES
    return Senders(json.loads(text))


def batch(sender, count, first=0):
    return [f"{sender}-{n}" for n in range(first, first + count)]


def test_a_senders_last_256_ids_are_kept_while_there_is_room():
    memory = Senders({})
    for id in batch("a", 300):
        take(memory, "a", [id])
    memory = continued(memory)
    assert take(memory, "a", batch("a", 256, first=44)) == []
    assert take(memory, "a", ["a-43"]) == ["a-43"]


@pytest.mark.parametrize(("count", "size"), [(7_000, 1), (100, 200)])
def test_the_latest_raise_of_as_many_senders_as_the_manual_says_is_kept(count, size):
    memory, names = Senders({}), [f"a long query name/{'k' * 200}{n}" for n in range(count)]
    for first in (0, size, 2 * size):
        for name in names:
            take(memory, name, batch(name, size, first))
        memory = continued(memory)
    assert [id for name in names for id in take(memory, name, batch(name, size, 2 * size))] == []


def test_a_batch_stays_in_doubt_while_it_is_repeated_in_parts():
    memory = Senders({})
    take(memory, "a", batch("a", 200))
    take(memory, "a", batch("a", 1))
    for other in map(str, range(50)):
        take(memory, other, batch(other, 200))
    assert take(continued(memory), "a", batch("a", 200, first=1)) == ["a-200"]


def test_past_the_limit_the_sender_that_has_been_silent_longest_is_forgotten():
    memory = Senders({})
    for name in ["active", *map(str, range(10_000)), "active"]:
        take(memory, name, [name])
    memory = continued(memory)
    assert [id for name in ("active", "0", "9999") for id in take(memory, name, [name])] == ["0"]


def test_what_a_running_instance_has_saved_is_still_understood():
    memory = Senders({"Gfx8SnXXu04": ["QPieOVtmQi8 hHLC402FT3U ", 1]})
    assert take(memory, "orders/1", ["a", "b", "c"]) == ["c"]
