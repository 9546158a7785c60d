"""Runs one schedule and checks the promises."""

import random
from collections import Counter, defaultdict

from tests.simulation.case import Breach, Case
from tests.simulation.deliveries import Deliveries
from tests.simulation.oracle import Oracle
from tests.simulation.scenario import Scenario
from tests.simulation.script import MANY_KEYS
from tests.simulation.world import World
from tests.support import virtual_time

# Longer than a lease, a hold and a few calls that time out.
_HANG_SECONDS = 180


class Broken(AssertionError):
    def __init__(self, world, breaches, counts):
        self.kinds = sorted({kind for kind, _ in breaches})
        self.counts = counts
        crash = f", crash at {world.crash_at}" if world.crash_at else ""
        lines = [f"  {kind}: {details}" for kind, details in breaches[:5]]
        super().__init__("\n".join([f"seed {world.scenario.seed}{crash}: {world.scenario}", *lines]))


def simulate(seed, faults=None, crash_at=None):
    """Returns counts of what the schedule exercised. Raises AssertionError if a promise is broken.

    `faults` replaces those that the seed draws. `crash_at` replaces the random crashes with one at that
    moment, counted from 1 before and after each I/O.
    """
    return judge(play(seed, faults, crash_at))


def play(seed, faults=None, crash_at=None):
    random.seed(seed)  # For the product's jitter.
    world = World(Scenario(seed, faults), crash_at)
    virtual_time.run(world.run())
    return world


def judge(world):
    scenario = world.scenario
    counts = Counter({"schedules": 1, "moments": world.moments, "crashed": world.crashes})
    counts.update([f"transport: {scenario.transport_name}", f"stream: {scenario.stream}"])
    counts.update(f"fault: {fault}" for fault in scenario.faults)
    counts.update(
        f"decision: {report.outcome} {report.cause}".strip()
        for each in world.reports.values()
        for report in each
    )
    breaches = [world.abortion] if world.abortion else []
    breaches += [("forget left a parked entry", entry) for entry in world.operator.left_by_forget]
    for source in world.script.sources.values() if not world.abortion else ():
        deliveries = Deliveries(world, source)
        breaches += _breaches_of_messages(world, source, deliveries)
        breaches += _breaches_of_keys(world, source, deliveries, counts)
    if breaches:
        raise Broken(world, breaches, counts)
    return counts


def _breaches_of_keys(world, source, deliveries, counts):
    oracle, parked = Oracle(world.scenario.options[source.query]), defaultdict(Counter)
    for entry, count in world.operator.parked.items():
        parked[entry.query, entry.key][entry] = count
    for key in source.history:
        case = Case(world, deliveries, oracle, source=source, key=key, parked=parked[source.query, key])
        # The rows of one large message would outnumber those of hundreds of schedules.
        groups = ["keys of large messages"] if key in MANY_KEYS else ["keys"]
        if groups == ["keys"]:
            groups += ["keys of dense streams in time"] * (
                deliveries.is_dense_and_in_time and not source.epoch and case.can_be_judged
            )
            groups += ["keys with Debounce or DeleteGrace"] * world.scenario.holds_changes
        counts.update(groups)
        try:
            excuses = case.check()
        except Breach as breach:
            kind, details = breach.args
            yield kind, f"{source.query} {key}: {details}"
            continue
        counts.update(f"excused keys: {excuse}" for excuse in excuses)
        counts.update(f"exact {group}" for group in groups if not excuses)
        counts.update(+case.counts)


def _breaches_of_messages(world, source, deliveries):
    operator = world.operator
    listed = operator.parked_after_retry if "parked retry" in world.scenario.faults else operator.parked
    contents = [entry.content for entry in listed if entry.content and entry.query == source.query]
    bad_parts = [each.bad_part.encode() for each in source.messages if each.bad_part and each.deliveries]
    for part in bad_parts:
        if not any(part in content for content in contents):
            yield "a bad row is not parked", part
    for content in contents:
        if not any(part in content for part in bad_parts):
            yield "a good message is parked", content[:200]
    for message in source.messages:
        for each in message.deliveries:
            if (took := each.ended - each.began) > _HANG_SECONDS:
                outages = sum(
                    deliveries.outage_seconds(part, each.began, each.ended) for part in world.outages
                )
                if took - outages > _HANG_SECONDS:
                    yield "handle hangs", f"{message} for {took:.0f} s"
