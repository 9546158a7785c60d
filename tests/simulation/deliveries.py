"""What the transport did with one query's messages. Every excuse for a change out of place comes from here."""

from functools import cached_property
from itertools import pairwise

from tests.simulation.broker import ACKNOWLEDGED, CUT_OFF, UNAVAILABLE
from tests.simulation.source import DENSE, Change, short_time

NEVER = float("inf")
# Settle, less the time that a few calls to the store take.
_SETTLE_SECONDS = 0.15
_CALLS_SECONDS = 0.1
# A replica that has had a message for this long, with the store up, has had time to enter its changes.
_ENTERING_SECONDS = 2


def first_delivered(message):
    return message.deliveries[0].began if message.deliveries else NEVER


def acknowledged(message):
    return min((each.ended for each in message.deliveries if each.answer == ACKNOWLEDGED), default=NEVER)


class Deliveries:
    def __init__(self, world, source):
        self._world, self._source = world, source
        self._transport = world.scenario.transport
        self._overtaken = {}
        """For each message, when any later one was first delivered."""
        earliest = NEVER
        for message in reversed(source.messages):
            self._overtaken[message] = earliest
            earliest = min(earliest, first_delivered(message))
        self._reset_seen = min(
            (first_delivered(each) for each in source.messages if each.epoch), default=NEVER
        )

    @cached_property
    def all_in_time(self):
        return not any(message.lost or self._stayed_away(message) for message in self._source.messages)

    @property
    def is_dense_and_in_time(self):
        return self._source.stream == DENSE and self._world.scenario.warms_up and self.all_in_time

    @cached_property
    def reset_is_ambiguous(self):
        """Whether messages around a reset overtook each other, on a stream whose first numbers cannot show it."""
        scenario = self._world.scenario
        if self._reset_seen == NEVER or (scenario.warms_up and "late attach" not in scenario.faults):
            return False
        sent = [each for each in self._source.messages if not each.lost]
        first = next(each for each in sent if each.epoch)
        if any(self._entered(each) > self._reset_seen for each in sent if not each.epoch):
            return True
        if scenario.replicas > 1 and len(sent) > 2 * sent.index(first):
            # The new numbers soon follow on from the old, where a replica that has missed the reset sees nothing.
            return True
        replica = first.deliveries[0].replica
        return any(
            delivery.began < (self._reached(first) if delivery.replica is replica else self._entered(first))
            for each in sent
            if each.epoch and each is not first
            for delivery in each.deliveries[:1]
        )

    @cached_property
    def time_ahead_was_overtaken(self):
        return any(
            each.number
            and short_time(each.time_ms) > 1000 * (each.seconds + 60)
            and self._overtaken[each] < self._entered(each)
            for each in self._source.messages
        )

    def came_in_disorder(self, messages):
        return any(self._reached(earlier) > first_delivered(later) for earlier, later in pairwise(messages))

    def why_late(self, change):
        """The excuse for not applying this change in its place, or None if it has none."""
        message = change.message
        reached = self._reached(message)
        if not message.epoch and self._reset_seen < reached + _CALLS_SECONDS:
            return "it came after a reset"
        if self.is_dense_and_in_time and not message.epoch:
            return None
        history = [each for each in self._source.history[change.key] if isinstance(each, Change)]
        place = history.index(change)
        ahead = [
            each
            for each in history[place + 1 :]
            if each.was_sent and first_delivered(each.message) < reached + _CALLS_SECONDS
        ]
        if ahead and self._stayed_away(message):
            return "it stayed away for longer than the window"
        earlier_rows = {None, *(each.after for each in history[:place])}
        chains = any(each.before in earlier_rows for each in ahead)
        if chains and reached - self._overtaken[message] > _SETTLE_SECONDS:
            return "a later change that chains overtook it by Settle"
        return None

    def outage_seconds(self, part, began, ended):
        start, end = self._world.outages.get(part, (0, 0))
        return max(0, min(end, ended) - max(start, began))

    def _reached(self, message):
        """When the first delivery began that gave a replica a fair chance to enter its changes."""
        for delivery in message.deliveries:
            outage = self.outage_seconds("store", delivery.began, delivery.ended)
            cut_short = (
                delivery.answer == CUT_OFF and delivery.ended - delivery.began - outage < _ENTERING_SECONDS
            )
            if not cut_short and not (outage and delivery.answer == UNAVAILABLE):
                return delivery.began
        return NEVER

    def _entered(self, message):
        reached = self._reached(message)
        outage = self._world.outages.get("store", (0, 0))
        return (outage[1] if outage[0] - _CALLS_SECONDS <= reached < outage[1] else reached) + _CALLS_SECONDS

    def _stayed_away(self, message):
        """Whether the transport kept it for longer than it states, and until the window was over.

        A pause after a hand-back, a backlog and an outage do not count: the reaction knows of those.
        """
        overtaken, reached = self._overtaken[message], self._reached(message)
        if reached < overtaken + self._transport.reorder_window_ms / 1000 - 1:
            return False
        due = overtaken + self._transport.hides_seconds + 1
        return any(start <= reached and end > due for start, end in message.absences)
