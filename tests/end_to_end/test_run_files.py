"""`run FILE` with large messages, large rows and an interruption. Every setting is at its default."""

import signal

import pytest

from tests.end_to_end.running import running
from tests.end_to_end.streams import Stream, save_messages
from tests.support import servers
from tests.support.messages import row
from tests.support.stack import Stack, cli, cli_json


@pytest.fixture(scope="module")
def stack(dapr):
    """On Redis: under thousands of calls at once, SQLite stays locked for so long that some time out."""
    with servers.state_store("redis") as store, Stack(dapr, [store]) as running_stack:
        yield running_stack


@pytest.fixture
def run(stack, config, tmp_path):
    def exit_code_for(messages):
        file = save_messages(tmp_path / "changes.jsonl", messages)
        return cli("run", config, file, env=stack.env, timeout=240).returncode

    return exit_code_for


def test_a_small_message_does_not_overtake_two_large_ones(stack, name, run):
    stream, keys = Stream(), range(1100)

    def set_all(value):
        return stream.write(*(row(key, value) for key in keys))

    assert run([*stream.warm_up(), set_all(0)]) == 0
    assert run([set_all(1), set_all(0), stream.write(row(keys[0], 2), row(keys[-1], 2))]) == 0
    stack.expect(f"{name}-", stream.runs)


def test_running_again_after_sigterm_repeats_nothing(stack, name, config, tmp_path, run):
    stream, keys, values = Stream(), range(30), range(30)
    assert run(stream.warm_up()) == 0
    messages = [stream.write(row(key, value)) for value in values for key in keys]

    def events():
        return sum(kind == "event" for _, kind, *_ in stack.seen(name))

    with running("run", config, save_messages(tmp_path / "first.jsonl", messages), env=stack.env) as first:
        first.wait_until(lambda: events() >= 50, "the first events")
        first.signal(signal.SIGTERM)
        assert events() < len(messages) - len(keys), "it had finished, so the signal proved nothing"
        first.wait()

    assert run(messages) == 0
    stack.expect(f"{name}-", stream.runs)


def test_what_a_stalled_workflow_never_sees_is_parked_and_so_is_its_rows_return(stack, name, config, run):
    stream, values, returned = Stream(), list(range(10)), 10
    assert run(stream.warm_up()) == 0

    # Together they pass the 4 MiB at which Dapr stalls an instance, having accepted the event that was too much.
    run([stream.write(row(1, value, note="x" * 500_000)) for value in values])
    stack.wait_for_status(f"{name}-1", "UNKNOWN")
    run([stream.delete(1), stream.write(row(1, returned))])

    seen = [value["v"] for _, _, value, _ in stack.seen(f"{name}-1")]
    entries = cli_json("parked", "show", "--all", "--config", config, env=stack.env)
    parked = sorted(after["v"] for entry in entries if (after := entry["content"]["after"]))
    assert seen + parked == [*values, returned], f"seen {seen}, parked {parked}"
    assert all("stalled" in entry["reason"] for entry in entries)
