import json

from drasi_workflows.local import wait_until
from tests.chaos.run import run
from tests.chaos.system import System
from tests.chaos.verdict import judge, wait_for_endings
from tests.host.launcher import request


def test_the_promises_hold_while_every_part_is_killed_and_a_broken_one_would_show():
    with System() as system:
        result = run(system, changes=600, rounds=1, seed=1)

        assert result.verdict.found == {}
        assert result.stalls == []

        # The same start once more, behind the reaction's back: the workflow ends just as it did before.
        single = next(each for each in result.histories if each.query == "plain" and len(each.rows) == 1)
        path = f"/v1.0/workflows/dapr/Plain/start?instanceID={single.instance}"
        assert request(system.sidecar.http_port, "POST", path, json.dumps(single.rows[0])).status == 202
        wait_until(lambda: len(system.runs()[single.instance, 0]) == 2, "the second run to be counted")
        wait_for_endings(system, [single], 60)
        assert set(judge(system, [single]).found) == {"run twice"}
        assert "lost" in judge(system, [single._replace(versions=2)]).found
