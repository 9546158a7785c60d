import json

import pytest

from drasi_workflows.local import wait_until
from tests.chaos.run import run
from tests.chaos.story import History
from tests.chaos.system import System
from tests.chaos.verdict import Verdict, judge, wait_for_endings
from tests.host.launcher import request

A, B, C, D = (1, 0), (2, 1), (3, 0), (4, 1)


@pytest.mark.timeout(600)
def test_the_promises_hold_while_every_part_is_killed_and_a_broken_one_would_show():
    with System(host_lease_seconds=20) as system:
        result = run(system, changes=700, rounds=1, seed=1)

        assert result.verdict.found == {}
        assert result.stalls == []

        # The same start once more, behind the reaction's back: the workflow ends just as it did before.
        single = next(each for each in result.histories if each.kind == "plain" and len(each.rows) == 1)
        path = f"/v1.0/workflows/dapr/Plain/start?instanceID={single.instance}"
        payload = {"v": 0, "sequence": single.writes[0], "last": True}
        assert request(system.sidecar.http_port, "POST", path, json.dumps(payload)).status == 202
        wait_until(lambda: len(system.runs()[single.instance]) == 2, "the second run to be counted")
        wait_for_endings(system, [single], 60)
        assert set(judge(system, [single]).found) == {"wrong runs"}


@pytest.mark.parametrize(
    ("kind", "runs", "faults"),
    [
        ("inbox", [[A, B, C, D]], set()),
        ("inbox", [[A, D]], {"lost"}),
        ("inbox", [[A, D, C, B]], {"out of order"}),
        ("inbox", [[A, B, C, D, D]], {"repeated in an inbox"}),
        ("inbox", [[A, B, (4, 0), D]], {"lost", "made up"}),
        ("inbox", [[A, B], [C, D]], {"wrong runs"}),
        ("inbox", [], {"lost", "wrong runs"}),
        ("plain", [[A, B, B, C, D]], set()),
        ("plain", [[A, B, C, B, C, D]], {"out of order"}),
    ],
)
def test_the_verdict_sees_faults_that_leave_the_values_in_turn(kind, runs, faults):
    verdict = Verdict()
    verdict.add(History("replicas", kind, 1, [1, 2, 3, 4]), runs, "COMPLETED")
    assert set(verdict.found) == faults
