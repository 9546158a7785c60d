"""Which of a query's sequence numbers are entered, in each of its epochs. A stored format.

Replicas share it by `merge`. A frontier only ever gains knowledge, so they may merge in any order.
"""

from bisect import bisect_right
from typing import Literal, NamedTuple

from msgspec import Struct, field

from drasi_workflows.changes.formats.event import Event
from drasi_workflows.core.record import BEGINNING, Position
from drasi_workflows.number_sets import Numbers

Standing = Literal["new", "entered", "missing"]

DENSE_RUN = 32
_CONVINCING_RUN = 1000
_SPARSE_HOLES = 3
MOST_IN_FLIGHT = 1024
"""How far, roughly, one number can be ahead of another that is still on its way."""
_MAX_SPANS = 2048
_MAX_EPOCHS = 8
_NO_END = 2**63 - 1


class Between(NamedTuple):
    """What the frontier knows of the numbers between two positions."""

    missing: int = 0
    """How many may still be on their way. It stops counting at two."""
    unknown: bool = False
    """Whether some lie before the first number that was seen, or after the last one before a reset."""
    given_up: bool = False


_NOTHING_MISSING = Between()


class Epoch(Struct, omit_defaults=True, gc=False):
    """The stream from one reset to the next."""

    entered: Numbers = field(default_factory=Numbers)
    given_up_below: int = 0
    """Nobody waits for a missing number below this one."""
    top: int = 0
    latest_ms: int = 0
    first: tuple[int, int] = (_NO_END, 0)
    """The lowest number that has a source time, and that time."""
    bootstraps: list[int] = []
    """The times of its `bootstrapStarted` signals, in order."""
    live_from: int = _NO_END
    """The first number after the last bootstrap's rows. Those may carry any time, or none."""
    has_changed_rows: bool = False
    """Whether it has had an update or a delete."""

    @property
    def began_ms(self) -> int:
        """As far as we saw: the time of its lowest number."""
        return self.first[1]

    @property
    def lowest(self) -> int:
        return self.entered.bounds[0] if self.entered.bounds else min(self.first[0], self.top)

    @property
    def is_live(self) -> bool:
        return self.live_from < _NO_END

    def is_bootstrapping_at(self, number: int) -> bool:
        return bool(self.bootstraps) and number < self.live_from

    def note(self, event: Event) -> None:
        self.has_changed_rows = self.has_changed_rows or event.changes_rows
        number, time_ms = event.sequence, event.time_ms
        if event.whole:
            self.entered.add(number, number + 1)
        self.top, self.latest_ms = max(self.top, number), max(self.latest_ms, time_ms)
        if time_ms and number < self.first[0]:
            self.first = (number, time_ms)
        if event.begins_bootstrap:
            self._note_bootstraps([time_ms], _NO_END)
        elif number < self.live_from and time_ms >= max(self.bootstraps, default=1):
            self.live_from = number
        self._shrink()

    def merge(self, other: "Epoch") -> None:
        self.entered.update(other.entered)
        self.given_up_below = max(self.given_up_below, other.given_up_below)
        self.top, self.latest_ms = max(self.top, other.top), max(self.latest_ms, other.latest_ms)
        self.first = min(self.first, other.first)
        self.has_changed_rows = self.has_changed_rows or other.has_changed_rows
        self._note_bootstraps(other.bootstraps, other.live_from)
        self._shrink()

    def is_dense(self) -> bool | None:
        """Whether a hole in its numbers is a message on its way. None while it has too few to tell."""
        firsts, lengths = self.entered.bounds[::2], self.entered.span_lengths()
        if sum(lengths) < DENSE_RUN:
            return None
        holes_given_up = bisect_right(firsts, self.given_up_below) - 1
        if holes_given_up >= _SPARSE_HOLES:
            return max(lengths[holes_given_up - 2 :]) >= _CONVINCING_RUN
        # A stream that drops events has a short run now and then, but hardly before its third hole.
        return max(lengths[:_SPARSE_HOLES]) >= DENSE_RUN or max(lengths) >= _CONVINCING_RUN

    def _note_bootstraps(self, times: list[int], live_from: int) -> None:
        ours, theirs = self.bootstraps[-1:], times[-1:]
        if theirs >= ours:
            self.live_from = live_from if theirs > ours else min(self.live_from, live_from)
        self.bootstraps = sorted({*self.bootstraps, *times})[-_MAX_EPOCHS:]

    def _shrink(self) -> None:
        if len(self.entered.bounds) > 2 * _MAX_SPANS:
            del self.entered.bounds[: -2 * _MAX_SPANS]
            self.given_up_below = max(self.given_up_below, self.lowest)


class Frontier(Struct, gc=False):
    epochs: dict[int, Epoch] = field(default_factory=lambda: {0: Epoch()})

    @property
    def newest(self) -> int:
        return max(self.epochs)

    @property
    def latest_ms(self) -> int:
        return max(epoch.latest_ms for epoch in self.epochs.values())

    def epoch(self, number: int) -> Epoch:
        return self.epochs.get(number) or Epoch()

    def note(self, epoch: int, event: Event) -> None:
        self._epoch_to_edit(epoch).note(event)

    def merge(self, other: "Frontier") -> None:
        for number, epoch in other.epochs.items():
            self._epoch_to_edit(number).merge(epoch)

    def give_up(self, position: Position) -> None:
        for number, epoch in self.epochs.items():
            if number <= position.epoch:
                end = position.sequence if number == position.epoch else _NO_END
                epoch.given_up_below = max(epoch.given_up_below, end)

    def standing(self, epoch_number: int, number: int) -> Standing:
        epoch = self.epoch(epoch_number)
        if number in epoch.entered:
            return "entered"
        # Numbers before the first that was seen may well have been applied before the frontier was kept.
        return "missing" if epoch.lowest < number < epoch.top else "new"

    def between(self, start: Position, end: Position) -> Between:
        if (
            start.epoch == end.epoch
            and self.epoch(end.epoch).entered.span_start(end.sequence) <= start.sequence + 1
        ):
            return _NOTHING_MISSING
        missing, unknown, given_up = 0, end.epoch not in self.epochs, False
        for number, epoch in self.epochs.items():
            if not start.epoch <= number <= end.epoch:
                continue
            first = start.sequence + 1 if number == start.epoch else 1
            last = end.sequence if number == end.epoch else _NO_END
            if number < end.epoch and start == BEGINNING:
                # Drasi sends no deletes at a reset, so only real holes can hide a new row's earlier stay.
                first, last = epoch.lowest, epoch.top
            given_up = given_up or any(epoch.entered.lacking(first, min(last, epoch.given_up_below)))
            # After a reset we were listening, so the numbers before the first that was seen are holes too.
            is_seen_from_start = epoch.lowest <= min(MOST_IN_FLIGHT, self.epoch(number - 1).top // 2)
            for low, high in epoch.entered.lacking(max(first, epoch.given_up_below), last):
                if (low < epoch.lowest and not is_seen_from_start) or high == _NO_END:
                    unknown = True
                elif (missing := missing + high - low) >= 2:
                    return Between(2, unknown, given_up)
        return Between(missing, unknown, given_up)

    def is_dense(self) -> bool:
        """A reset does not change what kind of stream it is, so a young epoch takes after the one before."""
        for number in sorted(self.epochs, reverse=True):
            if (verdict := self.epochs[number].is_dense()) is not None:
                return verdict
        return False

    def _epoch_to_edit(self, number: int) -> Epoch:
        if not (epoch := self.epochs.get(number)):
            epoch = self.epochs[number] = Epoch()
            if len(self.epochs) > _MAX_EPOCHS:
                del self.epochs[min(self.epochs)]
        return epoch
