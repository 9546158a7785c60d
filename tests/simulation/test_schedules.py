import logging
from collections import Counter

import pytest
from drasi_workflows.lanes import lane
from drasi_workflows.ledger import positions, rules, steps

from tests.simulation.scenario import FAULTS
from tests.simulation.verdict import simulate


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "drasi_workflows")


def test_the_promises_hold_under_every_mix_of_faults():
    totals = sum(map(simulate, range(2000)), Counter())
    assert all(totals[fault] > 300 for fault in FAULTS)
    assert all(totals[outcome] > 300 for outcome in ("start", "raise", "terminate", "cancel", "skip", "park"))
    assert totals["exact keys"] > 2000 and totals["crashed"] > 500


def test_with_no_fault_or_only_repeats_every_key_is_exact():
    totals = sum((simulate(seed, {"duplicates", "replay", "toggling"}) for seed in range(200)), Counter())
    assert {name for name in totals if name.startswith("keys: ")} <= {"keys: merged on purpose"}
    assert totals["repeated raises"] == 0


def test_the_promises_hold_with_a_crash_before_and_after_every_io():
    crashes = 0
    for seed in range(6):
        moments = simulate(seed, set())["moments"]
        crashes += sum(simulate(seed, set(), crash_at)["crashed"] for crash_at in range(1, moments + 1))
    assert crashes > 600


def _start_without_looking(step, status):
    return steps.Verdict.CALL if status is None or status.finished else steps.delivered([step])


def _old_if_not_after_the_last(query, record, change):
    return positions.DUPLICATE if change.sequence <= record.sequence and change.sequence else None


BROKEN_RULES = {
    "a gap is crossed without the queue going round": (rules, "_has_gone_round", lambda queue: True),
    "a takeover starts a finished id again": (steps, "_judge_armed", _start_without_looking),
    "a sequence reset is taken for old": (positions, "why_old", _old_if_not_after_the_last),
    "the lease ends before its calls do": (lane, "LEASE_MS", 1),
    "whatever chains is taken as proven": (
        rules,
        "_is_proven",
        lambda q, record, c, run: c.before == record.row,
    ),
}


@pytest.mark.parametrize("broken", BROKEN_RULES)
def test_a_rule_broken_on_purpose_is_caught(broken, monkeypatch):
    monkeypatch.setattr(*BROKEN_RULES[broken])
    with pytest.raises(AssertionError, match="simulate"):
        for seed in range(2000):
            simulate(seed)
