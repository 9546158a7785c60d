"""The checks of one key."""

from bisect import bisect_left
from collections import Counter
from itertools import pairwise

from tests.simulation.broker import UNAVAILABLE
from tests.simulation.configurations import MAIN, OTHER_APP, SAME_ID
from tests.simulation.deliveries import acknowledged, first_delivered
from tests.simulation.readings import Readings
from tests.simulation.script import BUSY_KEY
from tests.simulation.source import NO_SEQUENCE, Change, Reconciled

_SKIP_CAUSES = {"duplicate", "unchanged", "no action", "When is false", "debounced", "returned", "reconciled"}
_SKIP_CAUSES |= {"ignored", "gone already", "instance running", "instance finished", "no instance", "adopted"}
_REMEMBERED_CHANGES = 1000
# From a call's beginning until its end is in the store, with a few tries.
_MID_CALL_SECONDS = 1
# Another replica may report a change in the moment after this one has acknowledged it.
_REPORT_SECONDS = 0.02
# Time for one hand-back. A hold, a slow end or a late start may need more, but no wait for a window.
_PROMPT_SECONDS, _PROMPT_WITH_WAITS_SECONDS = 8, 29


class Breach(Exception):
    """Its arguments are the kind of failure and the details."""


class Case:
    def __init__(self, world, deliveries, oracle, *, source, key, parked):
        self.world, self.deliveries, self.oracle, self.source = world, deliveries, oracle, source
        self.counts = Counter()
        self._key, self._parked = key, parked
        self._changes = [each for each in source.history[key] if isinstance(each, Change)]
        self._sent = [change for change in self._changes if change.was_sent]
        self._retry_began = world.operator.retry_began
        self._reports = [
            each for each in world.reports[source.query, key] if each.seconds < self._retry_began
        ]
        self._sightings = [world.workflows.sightings[source.query, key, name] for name in oracle.workflows]
        self.was_forgotten = (source.query, key) == (MAIN, world.operator.forgotten)
        self.can_be_judged = not (self.was_forgotten and world.operator.erased_unseen)
        is_busy = "busy workflow" in world.scenario.faults and key == BUSY_KEY
        self._is_held_up = source.query == OTHER_APP or is_busy
        self.is_calm = world.scenario.is_calm and not world.crashes and not self._is_held_up

    def check(self):
        """Returns the excuses that the key needs. Raises Breach."""
        if not self.can_be_judged:
            return {"forget erased an entry before it could be listed"}
        try:
            late, excuses = self._late_changes()
            excuses |= self._check_effects(late)
            self._check_nothing_came_after_its_acknowledgement()
            self._check_skips(late)
        except Breach:
            if not (why := self._why_order_is_unknown()):
                raise
            self._check_convergence()
            self._check_nothing_was_seen_twice()
            self._check_skips(late=set())
            self._check_each_change_was_reported()
            return {why}
        self._check_each_change_was_reported()
        self._check_promptness()
        self._check_retries()
        return excuses

    def why_twin_is_missed(self, twin):
        if any(entry.cause == "doubt" for entry in self._parked):
            return "an exact repeat within one millisecond is parked as doubt"
        between = self._changes[self._changes.index(twin) - 1]
        if any(entry.cause == "late" and _holds(entry, between) for entry in self._parked):
            return "the change that sets an exact repeat apart from a duplicate is parked as late"
        if max(first_delivered(twin.message), first_delivered(twin.twin_of.message)) < acknowledged(
            between.message
        ):
            return "an exact repeat came before the change that sets it apart from a duplicate was applied"
        return None

    def _why_order_is_unknown(self):
        if self.deliveries.reset_is_ambiguous:
            return "messages around a reset overtook each other, and the numbers could not show the reset"
        if not self.deliveries.is_dense_and_in_time and self.deliveries.time_ahead_was_overtaken:
            return "a message whose time is far ahead was overtaken, and so looked like a reset"
        if self.source.stream == NO_SEQUENCE and self._has_odd_time_in_disorder():
            return "without a sequence, a change with an odd time was overtaken, or came after a missing one"
        values = [change.after for change in self._changes]
        has_lost = any(not change.was_sent or self.deliveries.why_late(change) for change in self._changes)
        if self.source.stream == NO_SEQUENCE and has_lost and len(set(values)) < len(values):
            return "without a sequence, the changes behind a missing one chained in another order"
        return None

    def _has_odd_time_in_disorder(self):
        messages = [change.message for change in self._changes if change.message]
        has_odd_time = any(later.time_ms < earlier.time_ms for earlier, later in pairwise(messages))
        return has_odd_time and (
            len(self._sent) < len(self._changes) or self.deliveries.came_in_disorder(messages)
        )

    def _check_convergence(self):
        last = self._changes[-1]
        if any(entry.cause == "late" and _holds(entry, last) for entry in self._parked):
            raise Breach("a row is frozen", last.message)

    def _check_nothing_was_seen_twice(self):
        twins = {(each.message.number, each.message.time_ms) for each in self._sent if each.twin_of}
        for sightings in self._sightings:
            for effect, count in Counter(self._without_excused_repeats(sightings)).items():
                if count > 1 and effect.position and effect.position not in twins:
                    raise Breach("a workflow saw a change twice", effect)

    def _late_changes(self):
        late, excuses = set(), set()
        for entry in self._parked:
            if entry.cause not in ("late", "doubt"):
                continue
            changes = [each for each in self._changes if each.message and _holds(entry, each)]
            if not changes:
                raise Breach("parked without its content", entry)
            if entry.cause == "doubt":
                at_that_time = [each for each in self._sent if each.message.time_ms == entry.position[1]]
                if self.source.stream != NO_SEQUENCE or len(at_that_time) < 2:
                    raise Breach("parked as doubt for no reason", entry)
                self.counts["parked as doubt"] += 1
            elif changes[0].was_sent:
                if not (why := self.deliveries.why_late(changes[0])):
                    raise Breach("parked as late, though it came in time", changes[0].message)
                late.update(changes)
                excuses.add(f"late, as {why}")
        return late, excuses

    def _check_effects(self, late):
        history = [
            each
            for each in self.source.history[self._key]
            if isinstance(each, Reconciled) or (each.was_sent and each not in late)
        ]
        seen = [self._without_excused_repeats(sightings) for sightings in self._sightings]
        parked = [
            (entry.after or entry.before).v
            for entry in self._parked.elements()
            if entry.position and entry.cause not in ("late", "doubt")
        ]
        readings = Readings(self, history)
        if (excuses := readings.find(seen, parked)) is not None:
            return excuses
        expected, expected_parked = readings.plainest()
        for name, saw, wanted in zip(self.oracle.workflows, seen, expected, strict=True):
            if difference := _difference(saw, wanted):
                raise Breach(difference[0], f"{name}, {difference[1]}")
        raise Breach("wrong parked entries", f"the values {sorted(parked)}, not {sorted(expected_parked)}")

    def _without_excused_repeats(self, sightings):
        effects, previous = [], None
        for sighting in sightings:
            if sighting.seconds >= self._retry_began:
                break
            is_repeat = (
                previous and previous.effect == sighting.effect and not self.oracle.options["reads inbox"]
            )
            if is_repeat and (why := self._why_repeated(previous.call)):
                self.counts[f"a plain raise was repeated after {why}"] += 1
            else:
                effects.append(sighting.effect)
            previous = sighting
        return effects

    def _why_repeated(self, call):
        ended, replica = call.began + _MID_CALL_SECONDS, call.replica
        if call.unclear:
            return "an unclear reply"
        if replica.died is not None and replica.died <= ended and not replica.stopping:
            return "a crash in mid-call"
        if self.deliveries.outage_seconds("store", call.began, ended):
            return "a store outage in mid-call"
        return None

    def _check_nothing_came_after_its_acknowledgement(self):
        answered = {}
        for message in (change.message for change in self._sent):
            position = message.number, message.time_ms
            answered[position] = max(answered.get(position, 0), acknowledged(message))
        for sightings in self._sightings:
            first_seen = {each.effect: each.seconds for each in reversed(sightings)}
            for effect, seconds in first_seen.items():
                if answered.get(effect.position, seconds) < seconds < self._retry_began:
                    raise Breach("acknowledged before it was applied", f"{effect} at {seconds:.3f}")

    def _check_skips(self, late):
        allowed = _SKIP_CAUSES | ({"replayed"} if len(self._sent) > _REMEMBERED_CHANGES else set())
        skips = [report for report in self._reports if report.outcome == "skip"]
        for report in skips:
            if report.cause not in allowed:
                raise Breach(f"skipped as {report.cause}", f"at {report.seconds:.3f}")
        duplicates = [report for report in skips if report.cause == "duplicate"]
        delivered = [each for each in self._changes if each.message and each.message.deliveries]
        for report in duplicates if late else ():
            in_hand = {each for each in delivered if _was_in_hand(each.message, report)}
            if in_hand and in_hand <= late:
                raise Breach("duplicate said of a change that was not applied", f"at {report.seconds:.3f}")
        # With several replicas, one may find that another has applied what it has just entered.
        if self.world.scenario.replicas == 1 and not self.world.upsets:
            repeats = sum(len(each.message.deliveries) - (not each.twin_of) for each in delivered)
            if len(duplicates) > repeats:
                raise Breach("duplicate said of a first delivery", f"{len(duplicates)} for {repeats} repeats")

    def _check_each_change_was_reported(self):
        """This finds the loss of a change that no workflow would have seen."""
        times = [report.seconds for report in self._reports]
        messages = (change.message for change in self._sent if not change.twin_of)
        for message in sorted(messages, key=acknowledged):
            began, ended = first_delivered(message), acknowledged(message) + _REPORT_SECONDS
            upset = any(began <= seconds <= ended for seconds in self.world.upsets)
            if upset or self.deliveries.outage_seconds("store", began, ended):
                self.counts["changes whose report may have been lost"] += 1
                continue
            index = bisect_left(times, began)
            if index == len(times) or times[index] > ended:
                raise Breach("acknowledged with no decision", message)
            del times[index]

    def _check_promptness(self):
        scenario = self.world.scenario
        waits = scenario.holds_changes or scenario.ending_seconds > 1 or self.source.query == SAME_ID
        for message in (change.message for change in self._sent) if self.is_calm else ():
            if "busy workflow" in scenario.faults and any(each.key == BUSY_KEY for each in message.changes):
                continue
            took = acknowledged(message) - first_delivered(message)
            is_slow = took > (_PROMPT_WITH_WAITS_SECONDS if waits else _PROMPT_SECONDS)
            if is_slow and took > self._seconds_for_returns(message) and not self._may_queue():
                raise Breach("slow with nothing in its way", f"{message} took {took:.1f} s")

    def _seconds_for_returns(self, message):
        """Each return of one of its rows, up to this message, may wait for a slow end and then for redelivery."""
        ending = self.world.scenario.ending_seconds
        returns = sum(
            each.before is None and first_delivered(message) < acknowledged(each.message)
            for change in message.changes
            for each in self.source.history[change.key][1:]
            if isinstance(each, Change) and each.was_sent and each.message.seconds <= message.seconds
        )
        return returns * (ending + _PROMPT_SECONDS) if ending > 1 else 0

    def _may_queue(self):
        """Whether a message that is handed back may have to wait for a place behind others that are held."""
        scenario = self.world.scenario
        return scenario.in_flight < 32 and (
            scenario.holds_changes or scenario.faults & {"dead app", "busy workflow"}
        )

    def _check_retries(self):
        """An entry leaves the list only by reaching the workflow that missed it, once and in order."""
        operator = self.world.operator
        removed = Counter(
            entry.position
            for entry in (operator.parked_before_retry - operator.parked_after_retry).elements()
            if entry[:2] == (self.source.query, self._key)
        )
        order = {(each.message.number, each.message.time_ms): index for index, each in enumerate(self._sent)}
        delivered = Counter()
        for sightings in self._sightings:
            earlier = []
            for effect, seconds, _ in sightings:
                if seconds >= self._retry_began:
                    # What `reconcile` made up has no place among the changes that were sent.
                    place = order.get(effect.position, len(order))
                    if effect in earlier or any(order.get(each.position, -1) > place for each in earlier):
                        raise Breach("parked retry repeated or reordered an event", effect)
                    delivered[effect.position] += 1
                earlier.append(effect)
        if delivered != removed:
            raise Breach("parked retry removed other entries than it delivered", f"{removed} and {delivered}")
        self.counts["entries that parked retry delivered"] += delivered.total()


def _holds(entry, change):
    position = change.message.number, change.message.time_ms
    return (entry.position, entry.before, entry.after) == (position, change.before, change.after)


def _was_in_hand(message, report):
    """A replica keeps the changes of a message that it hands back in an outage."""
    return any(
        each.replica is report.replica
        and each.began <= report.seconds
        and (each.answer == UNAVAILABLE or report.seconds <= each.ended + _REPORT_SECONDS)
        for each in message.deliveries
    )


def _difference(saw, wanted):
    """Its kind, and the effects around the first one that differs."""
    pairs = enumerate(zip(wanted, saw, strict=False))
    index = next((index for index, (a, b) in pairs if not a.allows(b)), min(len(saw), len(wanted)))
    if index == len(saw) == len(wanted):
        return None
    happened, due = (Counter(effect[1:] for effect in each if effect.position) for each in (saw, wanted))
    if any(happened[effect] > count for effect, count in due.items()):
        kind = "a workflow saw a change twice"
    elif due - happened:
        kind = "a workflow missed a change"
    elif Counter(saw) == Counter(wanted):
        kind = "a workflow saw changes out of order"
    else:
        kind = "a workflow saw something else"
    around = slice(max(0, index - 2), index + 4)
    return kind, f"from effect {around.start + 1}:\n    saw    {saw[around]}\n    wanted {wanted[around]}"
