"""What an outage of hours costs on a Storage Queue, and what it would lose."""

import time

import pytest

from drasi_workflows.functions.own_queue import longer_pause_seconds
from drasi_workflows.local import wait_until
from drasi_workflows.runtime.redelivery import FUNCTIONS_QUEUE
from tests.end_to_end.running import no_dapr, running
from tests.host import Host
from tests.support.messages import document, packed, row
from tests.support.stack import Stack

EXPIRES = "expires within 2 days"
ONE_DAY = 24 * 3600


def delivery_times(seconds, *, has_failed):
    times, age = [], 0
    while age < seconds:
        times.append(age)
        age += longer_pause_seconds(len(times), age_seconds=age, has_failed=has_failed) or 5
    return times


@pytest.mark.parametrize(("has_failed", "in_first_hour"), [(True, 31), (False, 204)])
def test_a_message_comes_to_be_delivered_twelve_times_an_hour(has_failed, in_first_hour):
    times = delivery_times(2 * 3600, has_failed=has_failed)
    assert sum(at < 3600 for at in times) == in_first_hour
    assert sum(at >= 3600 for at in times) == 12
    assert (
        longer_pause_seconds(10**6, age_seconds=ONE_DAY, has_failed=has_failed)
        < FUNCTIONS_QUEUE.hides_seconds
    )


def test_a_wait_for_a_missing_change_is_not_lengthened():
    window = FUNCTIONS_QUEUE.reorder_window_ms // 1000
    assert delivery_times(window + 60, has_failed=False) == list(range(0, window + 60, 5))


def test_one_failure_after_many_quick_waits_costs_a_quarter_of_the_time_so_far():
    assert longer_pause_seconds(24, age_seconds=120, has_failed=True) == 30


def test_while_the_workflow_app_is_down_a_message_returns_later_than_host_json_says(dapr, queue, name):
    queue.send([packed(1, None, row(1))])
    queue.count_deliveries(3)
    at_once = {"visibilityTimeout": "00:00:00"}
    with Stack(dapr) as stack:
        stack.app.kill()
        wait_until(lambda: not stack.sidecar.has_worker(), "no worker")
        with Host(document(name), stack.env | queue.env, queues=at_once, older_by_seconds=60) as host:
            wait_until(lambda: host.functions()["on_queue_message"]["failed"], "a failure")
            failed_at = time.monotonic()
            stack.app.start()
            stack.expect(f"{name}-", {1: [[row(1)]]})
            # The fourth delivery's pause is 10 s, and Azurite counts in whole seconds.
            assert time.monotonic() - failed_at > 8
            queue.wait_until_empty()
            assert EXPIRES not in host.log


def test_the_function_app_warns_of_a_message_that_will_soon_expire(stack, queue, name):
    queue.send([packed(9, row(1), row(1, 1))], life_seconds=ONE_DAY)
    with Host(document(name), stack.env | queue.env) as host:
        wait_until(lambda: EXPIRES in host.log, "the warning")


@pytest.mark.parametrize("is_dapr_up", [True, False], ids=["as it takes it", "while it takes none"])
def test_run_warns_of_a_message_that_will_soon_expire(stack, queue, config, is_dapr_up):
    queue.send([packed(9, row(1), row(1, 1))], life_seconds=ONE_DAY)
    env = queue.env | (stack.env if is_dapr_up else no_dapr())
    with running("run", config, "--queue", queue.name, env=env) as run:
        run.wait_for(EXPIRES)
