"""Runs one schedule and checks the promises."""

import random
from collections import Counter
from itertools import groupby

import msgspec
from drasi_workflows.ledger.record import Record

from tests.simulation.oracle import Oracle
from tests.simulation.scenario import Scenario
from tests.simulation.world import World
from tests.support import virtual_time

# A little under the defaults, for the time that calls take.
_SETTLE_SECONDS = 0.2
_HALF_WINDOW_SECONDS = 14.9


def simulate(seed, faults=None, crash_at=None):
    """Returns counts of what the schedule exercised. Raises AssertionError if a promise is broken."""
    random.seed(seed)
    scenario = Scenario(seed, faults)
    world = World(scenario, crash_at)
    virtual_time.run(world.run())
    counts = Counter(scenario.faults) + Counter(schedules=1, moments=world.moments, crashed=world.crashes)
    counts.update(decision.outcome for decision in world.decisions)
    try:
        assert world.unacknowledged == 0, "no progress: messages are still on the queue"
        for key in sorted({sent.key for sent in scenario.sent}):
            _check_key(world, key, counts)
        assert counts["repeated raises"] <= world.excuses, "a raise was repeated with no crash or lost reply"
    except AssertionError as error:
        raise AssertionError(
            f"simulate({seed}, {faults}, {crash_at}) with {sorted(scenario.faults)}: {error}"
        ) from None
    return counts


def _check_key(world, key, counts):
    scenario = world.scenario
    history = [sent for sent in scenario.sent if sent.key == key and not sent.lost]
    runs = [run for run in world.engine.runs if run.seen[0]["id"] == key]
    record = next(record for record in _stored(world, "drasi-record-", Record) if record.key == key)
    assert record.row == history[-1].after, f"{key} did not converge"
    assert not record.waiting and not record.steps, f"{key} has work left that no message stands for"
    limits = _limits_met(world, history)
    if "pre-reset straggler" not in limits:
        for run in runs:
            times = [value["t"] for value in run.seen if "t" in value]
            assert times == sorted(times), f"{key} saw an older row after a newer one: {run.seen}"
    if limits:
        most = max(len(scenario.actions(op)) for op in ("added", "updated", "deleted"))
        starts = Counter(str(run.seen[0]) for run in runs if "t" in run.seen[0])
        assert max(starts.values(), default=0) <= most, f"{key} was started twice for one change"
        counts.update(f"keys: {limit}" for limit in limits)
        return
    oracle = Oracle(scenario)
    for sent in history:
        oracle.change(sent)
    for run, expected in zip(runs, oracle.runs, strict=False):
        if (
            run.seen != expected.seen
            and not scenario.options["Inbox"]
            and _collapsed(run.seen) == _collapsed(expected.seen)
        ):
            assert len(run.seen) > len(expected.seen), f"{key} missed a raise"
            counts["repeated raises"] += len(run.seen) - len(expected.seen)
            run.seen = expected.seen
    actual, wanted = ([(run.seen, run.state, run.ended_by) for run in each] for each in (runs, oracle.runs))
    assert actual == wanted, f"{key}:\n  saw    {actual}\n  wanted {wanted}"
    parked = [entry for entry in _stored(world, "drasi-parked-", dict) if entry["key"] == key]
    assert len(parked) == oracle.parked, f"{key} has {len(parked)} parked, not {oracle.parked}"
    counts["exact keys"] += 1


def _stored(world, prefix, kind):
    texts = (stored.text for key, stored in world.state.stored.items() if key.startswith(prefix))
    return [msgspec.json.decode(text, type=kind) for text in texts if text.startswith("{")]


def _collapsed(values):
    return [value for value, _ in groupby(values)]


def _limits_met(world, history):
    """The manual's limits that this key's deliveries ran into, judged from the outside."""
    scenario, limits = world.scenario, set()
    if scenario.options.keys() & {"Debounce", "DeleteGrace"}:
        limits.add("merged on purpose")
    everything = [sent for sent in scenario.sent if not sent.lost]
    lost_before_reset = any(
        sent.lost and sent.key == history[0].key and not sent.epoch for sent in scenario.sent
    )
    if lost_before_reset and {"reset", "toggling"} <= scenario.faults:
        # Behind their gap, the old epoch's changes can chain on from the new epoch's by coincidence.
        limits.add("pre-reset straggler")
    for index, sent in enumerate(history):
        stored_at = max(world.stored_at.get(id, float("inf")) for id in sent.ids)
        later = history[index + (len(sent.ids) == 1) :]
        # In a packed stream, Settle runs from the first later message of any key.
        overtakers = everything[everything.index(sent) + 1 :] if scenario.is_packed else later
        first_overtaken = min(
            (world.deliveries[id][0] for each in overtakers for id in each.ids), default=float("inf")
        )
        row_then = history[index - 1].after if index else None
        if len(sent.ids) == 2 and sent.before != row_then:
            limits.add("two halves behind a gap")
        ahead = [each for each in later if any(world.deliveries[id][0] < stored_at for id in each.ids)]
        chains = any(each.before == row_then or (len(each.ids) == 2 and row_then is None) for each in ahead)
        if chains and stored_at - first_overtaken > _SETTLE_SECONDS:
            limits.add("overtaken where the row returns")
        numbers_before_reset = {each.sequence for each in scenario.sent if each.epoch < sent.epoch}
        follows_on = any(each.sequence - 1 in numbers_before_reset for each in ahead)
        if follows_on and stored_at - first_overtaken > _SETTLE_SECONDS:
            limits.add("numbers follow on across a reset")
        if any(_went_round(world.deliveries[id], stored_at) for each in later for id in each.ids):
            limits.add("missing when its gap was crossed")
        after_reset = [id for each in everything if each.epoch > sent.epoch for id in each.ids]
        if any(world.deliveries[id][0] < stored_at for id in after_reset):
            limits.add("pre-reset straggler")
    return limits


def _went_round(deliveries, until):
    counted = deliveries[:1]
    for seconds in deliveries:
        if seconds - counted[-1] >= _HALF_WINDOW_SECONDS:
            counted.append(seconds)
    return len(counted) >= 3 and counted[2] <= until
