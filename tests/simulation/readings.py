"""Looks for a reading of one key's history under which the oracle gives exactly what its workflows saw.

Most histories have one reading. There are more where the manual leaves a choice: which changes Debounce and
DeleteGrace merge in a disturbed schedule, whether a lagging view mends a row, and what a gap hid.
"""

import heapq
import itertools
from typing import NamedTuple

from tests.simulation.configurations import DEBOUNCE_SECONDS, DELETE_GRACE_SECONDS, SAME_ID
from tests.simulation.deliveries import acknowledged, first_delivered
from tests.simulation.oracle import Progress
from tests.simulation.source import DENSE, NO_SEQUENCE, Change, Reconciled

# A hold may be timed by redelivery, and so end that much later.
_REDELIVERY_SECONDS = 6
_CLEARLY_SECONDS = 0.5
# Many overtaken changes without a sequence have millions of readings. To give up counts as finding none.
_MOST_PLACES = 50_000


class _Place(NamedTuple):
    """How far a reading has got."""

    index: int
    row: object
    progress: tuple
    seen: tuple
    """How many effects it explains, for each workflow."""
    parked: tuple = ()
    put_off: tuple = ()
    excuses: frozenset = frozenset()


class _Move(NamedTuple):
    steps: list
    changes: dict
    """The fields of the place that it changes."""


class Readings:
    def __init__(self, case, history):
        """`history` holds the changes that must have been applied, and the places where `reconcile` ran."""
        self._case, self._history, self._oracle = case, history, case.oracle
        count = len(self._oracle.workflows)
        shared_run = 1 + case.world.scenario.earlier_shared_stays
        progress = Progress(shared_run, "running") if case.source.query == SAME_ID else Progress()
        self._start = _Place(0, None, (progress,) * count, (0,) * count)

    def find(self, seen, parked):
        """The fewest excuses with which a reading gives these effects and parked rows, or None if none does."""
        ties = itertools.count()
        places, visited = [(0, 0, next(ties), self._start)], set()
        while places and len(visited) < _MOST_PLACES:
            place = heapq.heappop(places)[-1]
            is_complete = place.index == len(self._history) and not place.put_off
            if is_complete and place.seen == tuple(map(len, seen)) and sorted(place.parked) == sorted(parked):
                return place.excuses
            for move in self._moves(place):
                following, effects = self._follow(place, move)
                if following not in visited and all(map(_go_on_with, seen, place.seen, effects)):
                    visited.add(following)
                    heapq.heappush(places, (len(following.excuses), -following.index, next(ties), following))
        return None

    def plainest(self):
        """The effects and parked rows of the reading that takes the first choice everywhere."""
        place, expected = self._start, [[] for _ in self._oracle.workflows]
        while place.index < len(self._history):
            place, effects = self._follow(place, next(self._moves(place)))
            for so_far, more in zip(expected, effects, strict=True):
                so_far += more
        return expected, list(place.parked)

    def _follow(self, place, move):
        outcome = self._oracle.follow(place.progress, move.steps)
        following = place._replace(
            row=move.steps[-1][1] if move.steps else place.row,
            progress=outcome.progress,
            seen=tuple(count + len(more) for count, more in zip(place.seen, outcome.effects, strict=True)),
            parked=place.parked + outcome.parked,
            **move.changes,
        )
        return following, outcome.effects

    def _moves(self, place):
        if place.index < len(self._history):
            entry, onward = self._history[place.index], {"index": place.index + 1}
            if isinstance(entry, Reconciled):
                yield _Move([(place.row, entry.row, None)], onward)
                if not entry.required:
                    yield _Move([], onward)
            else:
                for last in self._ends_of_a_merge(place.index):
                    for steps in self._ways_to_apply(place.row, entry, self._history[last]):
                        yield _Move(steps, {"index": last + 1})
                yield from self._moves_without_a_sequence(place, entry, onward)
        for change in place.put_off:
            if change.before == place.row:
                rest = tuple(each for each in place.put_off if each is not change)
                yield _Move([(place.row, change.after, _position(change))], {"put_off": rest})

    def _moves_without_a_sequence(self, place, change, onward):
        case = self._case
        if case.source.stream != NO_SEQUENCE:
            return
        if change.twin_of and (excuse := case.why_twin_is_missed(change)):
            yield _Move([], onward | {"excuses": place.excuses | {excuse}})
        # Such a change looks like a timer's result, which chains and has an older time.
        if case.deliveries.why_late(change):
            excuses = place.excuses | {"without a sequence, an overtaken change was applied where it chained"}
            yield _Move([], onward | {"put_off": (*place.put_off, change), "excuses": excuses})

    def _ways_to_apply(self, row, first, last):
        """The steps for the changes from `first` to `last`, as one."""
        before, after, position = first.before, last.after, _position(last)
        if before is None or before == row:
            yield [(row, after, position)]
            return
        rebuilt, own = (row, before, None), (before, after, position)
        nothing_missed = self._sequence_shows_nothing_missed(first) if row is None else False
        if nothing_missed is not True:
            is_gone = row is None and after is None and self._oracle.delete_ends_it(before)
            yield [own] if is_gone else [rebuilt, own]
        if nothing_missed is not False:
            yield [(None, after, position)] if after and self._oracle.acts_on_adds else [own]
        if row is not None and self._case.was_forgotten:
            yield [own]

    def _sequence_shows_nothing_missed(self, change):
        """For an update or delete of an unknown row. None where a reaction may rightly think either."""
        world, source = self._case.world, self._case.source
        if change.message.epoch or "late attach" in world.scenario.faults:
            return None
        if not change.made_up_before:
            return False
        # A replica that stops may take with it the numbers of empty events that it has acknowledged.
        is_whole = source.stream == DENSE and self._case.deliveries.all_in_time and not world.upsets
        return True if is_whole and not source.epoch else None

    def _ends_of_a_merge(self, index):
        """The places of the changes up to which this one may be merged, itself included."""
        history, first = self._history, self._history[index]
        while True:
            following = history[index + 1] if index + 1 < len(history) else None
            may, must = self._merges(first, history[index], following)
            if not must:
                yield index
            if not may:
                return
            index += 1

    def _merges(self, first, change, following):
        """Whether the following change may be merged with those from `first` to `change`, and whether it must."""
        options = self._oracle.options
        if not isinstance(following, Change) or not (first.before and following.after):
            return False, False
        if "Debounce" in options and change.after and following.before == change.after:
            hold = DEBOUNCE_SECONDS
        elif "DeleteGrace" in options and not change.after and not following.before:
            hold = DELETE_GRACE_SECONDS
            if following.message.time_ms - change.message.time_ms > hold * 1000:
                return False, False
        else:
            return False, False
        came = first_delivered(following.message)
        if came > acknowledged(change.message):
            return False, False
        if not self._case.is_calm:
            return True, False
        apart = came - first_delivered(change.message)
        may = apart < hold + _REDELIVERY_SECONDS + self._case.world.scenario.cancel_seconds
        return may, apart < hold - _CLEARLY_SECONDS and not self._is_ended_by_a_delete(following)

    def _is_ended_by_a_delete(self, update):
        """A delete ends Debounce's wait, and on another replica it can be a moment ahead of the last update."""
        return update.before and any(
            isinstance(each, Change)
            and each.after is None
            and 0 < first_delivered(each.message) - first_delivered(update.message) < _CLEARLY_SECONDS
            for each in self._history
        )


def _position(change):
    return change.message.number, change.message.time_ms


def _go_on_with(seen, start, expected):
    following = seen[start : start + len(expected)]
    return len(following) == len(expected) and all(
        a.allows(b) for a, b in zip(expected, following, strict=True)
    )
