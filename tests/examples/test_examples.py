"""Each example runs by the command in its README, and its results are read back from Dapr."""

import json
import re
import shlex
import sys

from tests.end_to_end.running import running
from tests.support.installs import ROOT


def play(example):
    """What it prints, by speaker."""
    readme = (ROOT / "examples" / example / "README.md").read_text()
    arguments = shlex.split(re.search(r"^    \.venv/bin/python (.+)$", readme, re.MULTILINE)[1])
    with running(*arguments, cwd=ROOT, command=[sys.executable]) as run:
        assert run.wait() == 0, run.output
        assert run.family() == {}
        speakers = ("reaction", "workflow", "result")
        return {
            speaker: re.findall(rf"^  {speaker}: (.+)$", run.output, re.MULTILINE) for speaker in speakers
        }


def test_an_order_is_followed_until_it_ships_and_a_cancelled_one_frees_its_stock():
    said = play("orders")
    assert said["workflow"] == [
        "holds a lamp",
        "tells the customer that the lamp is paid",
        "tells the customer that the lamp is shipped",
        "holds a desk",
        "frees the desk",
    ]
    assert said["result"] == [
        'order-1 COMPLETED "shipped"',
        'order-2 COMPLETED {"cancelled": "the customer cancelled"}',
    ]


def test_each_warm_episode_gets_a_workflow_and_a_warm_moment_gets_none():
    said = play("freezer")
    instances, statuses, outputs = zip(*(line.split(" ", 2) for line in said["result"]), strict=True)
    assert [line for line in said["reaction"] if "raise" not in line] == [f"start {id}" for id in instances]
    assert (len(set(instances)), statuses) == (2, ("COMPLETED", "COMPLETED"))
    assert list(map(json.loads, outputs)) == [
        {"freezer": "cellar", "peak": -9, "discarded": False},
        {"freezer": "cellar", "peak": 3, "discarded": True},
    ]


def test_a_payment_reaches_the_checkout_that_the_shop_started_and_a_late_one_is_parked():
    said = play("payments")
    assert said["result"] == ['checkout-1 COMPLETED "paid 40 of 40"', 'checkout-2 COMPLETED "expired"']
    in_time, late = said["reaction"]
    assert in_time == "raise checkout-1 Paid"
    assert late.startswith("park checkout-2 instance finished")
