"""Where a query's sequence began again. The stream from one reset to the next is an epoch.

A reset shows in one of two ways:

- **A number is used twice.** The frontier sees that if the second event has the latest time. If times do not
  show it, the row's record does, since it would remember the first.
- **The numbers fall back while time goes on.** A late message and one wrong time look like that too. So a small
  step back counts only where the row's record bears it out.

From then on, `place` puts an event in the epoch that its time and its number fit. A bootstrap's rows carry any
time, or none, and follow their `bootstrapStarted`. Where `place` errs, `shows_reset` moves the event on.
"""

from itertools import pairwise

from msgspec.structs import replace

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.config import Query
from drasi_workflows.core.frontier import DENSE_RUN, MOST_IN_FLIGHT, Epoch, Frontier
from drasi_workflows.core.inputs_and_effects import Arrival
from drasi_workflows.core.record import WRONG_CLOCK_MS, Position, Record
from drasi_workflows.rows import same_row


def place(frontier: Frontier, event: Event) -> int:
    """The epoch of an event that has a sequence number. It may be one that the event begins."""
    numbers = sorted(frontier.epochs, reverse=True)
    for number in numbers if event.begins_bootstrap else ():
        if event.time_ms in frontier.epochs[number].bootstraps:
            return number
    if _begins_epoch(frontier, event):
        return numbers[0] + 1
    for number, earlier in pairwise(numbers):
        if _is_in(frontier.epochs[number], event, frontier.epochs[earlier]):
            return number
    return numbers[-1]


def _begins_epoch(frontier: Frontier, event: Event) -> bool:
    epoch, number = frontier.epochs[frontier.newest], event.sequence
    is_reused = event.whole and number in epoch.entered
    if event.begins_bootstrap and (is_reused or number + MOST_IN_FLIGHT < epoch.lowest):
        # Its time is that of Drasi's own clock, which a source's may be ahead of.
        return event.time_ms > max([epoch.began_ms, *epoch.bootstraps])
    if event.time_ms <= frontier.latest_ms:
        return False
    # The rows of a first bootstrap overtake each other and their signal, and their times say nothing.
    has_real_times = epoch.latest_ms > 0 and (epoch.has_changed_rows or event.changes_rows)
    is_back = number < epoch.lowest if event.begins_bootstrap else is_far_back(number, epoch.top)
    return is_reused or (is_back and has_real_times and not _is_awaited(frontier, epoch, number))


def _is_in(epoch: Epoch, event: Event, earlier: Epoch) -> bool:
    """Whether the event belongs to this epoch, rather than to the one before.

    An old time does not rule that out: a bootstrap's rows, timers' results and a lagging source all have one.
    """
    number, time_ms, is_free = event.sequence, event.time_ms, event.sequence not in epoch.entered
    if not time_ms:
        return epoch.is_bootstrapping_at(number) or number not in earlier.entered
    if event.begins_bootstrap:
        return is_free and not epoch.bootstraps and time_ms > earlier.began_ms
    if number in earlier.entered and time_ms <= earlier.latest_ms:
        # It may be a repeat, which its rows' records will know. They cannot if it has none, or only adds them again.
        is_bootstrap_row = epoch.is_bootstrapping_at(number) and not event.changes_rows
        is_nearer_here = number - epoch.top <= max(DENSE_RUN, earlier.top - number)
        return is_free and is_nearer_here and (is_bootstrap_row or not event.changes)
    if time_ms >= epoch.began_ms > 0 or (time_ms > earlier.latest_ms and number <= earlier.top):
        return True
    # Its time says nothing, so it goes to the epoch whose numbers are nearer.
    return max(0, number - epoch.top) <= max(earlier.lowest - number, number - earlier.top)


def shows_reset(query: Query, record: Record, arrival: Arrival, frontier: Frontier) -> bool:
    """Whether a change that its record does not remember belongs to a later epoch than it was placed in."""
    change, epoch = arrival.change, frontier.epoch(arrival.epoch)
    position = Position(arrival.epoch, change.sequence, change.time_ms)
    if arrival.standing == "entered" and not record.memory.may_have_forgotten(position):
        # Two events have this number. The other is the earlier one, unless this is from before all we know.
        return arrival.epoch < frontier.newest or not 0 < change.time_ms < epoch.began_ms
    if 0 < frontier.epoch(arrival.epoch + 1).began_ms <= change.time_ms:
        # It was placed before this replica knew of the reset.
        return True
    if position < record.position:
        return _is_newer_than_its_row(query, record, arrival, frontier)
    last = record.waiting[-1] if record.waiting and not change.whole else None
    if not (last and last.change and position < last.position):
        return False
    # A backlog can hold both sides of a reset, and the frontier does not keep the numbers of split events.
    earlier_ms = record.waiting[-2].position.time_ms if len(record.waiting) > 1 else record.latest_ms
    is_clearly_later = 0 < earlier_ms <= last.change.time_ms < change.time_ms - query.clock_skew_ms
    return is_clearly_later and same_row(change.before, last.change.after, query.ignored)


def _is_newer_than_its_row(query: Query, record: Record, arrival: Arrival, frontier: Frontier) -> bool:
    """For a change whose number says that it is late. The smaller the step back, the more must speak for it."""
    change, epoch, newest = arrival.change, frontier.epoch(arrival.epoch), record.position
    number, time_ms = change.sequence, change.time_ms
    if not time_ms:
        return epoch.is_bootstrapping_at(number) and epoch.bootstraps[-1] > record.latest_ms
    is_later = time_ms > record.latest_ms or record.has_wrong_clock(time_ms)
    is_awaited = _is_awaited(frontier, epoch, number)
    if arrival.epoch < newest.epoch:
        # The row's last change may be a bootstrap's, with no time. Then its signal's time has placed this one.
        is_placed_surely = frontier.epoch(newest.epoch).bootstraps or is_awaited
        return is_later and (newest.time_ms > 0 or not is_placed_surely)
    is_from_unseen_epoch = (
        newest.sequence > epoch.top and record.latest_ms < epoch.began_ms - query.clock_skew_ms
    )
    if is_far_back(number, newest.sequence) or is_from_unseen_epoch:
        return is_later
    if time_ms <= record.latest_ms or is_awaited:
        return False
    is_clearly_later = time_ms > record.latest_ms + query.clock_skew_ms
    if newest.time_ms < max(record.previous_ms, epoch.began_ms):
        # The row's last change has an old time. It may be a straggler from before a reset, or just a timer's result.
        return is_clearly_later and 0 < epoch.began_ms - newest.time_ms < WRONG_CLOCK_MS
    return is_clearly_later or same_row(change.before, record.latest_row, query.ignored)


def is_far_back(number: int, newest: int) -> bool:
    """Farther than a message is overtaken by, except in a stream's first moments."""
    return 2 * number + DENSE_RUN <= newest


def _is_awaited(frontier: Frontier, epoch: Epoch, number: int) -> bool:
    """A dense stream's hole is a message on its way, whatever its time."""
    return number > epoch.lowest and frontier.is_dense()


def with_own_id(arrival: Arrival, record: Record, frontier: Frontier) -> Change:
    """A bootstrap's add may be the very same in each epoch, with an old time or none. Yet each is a new change."""
    change, epoch = arrival.change, frontier.epoch(arrival.epoch)
    if not (frontier.newest and change.sequence) or (change.time_ms and change.before is not None):
        return change
    last_epoch = max(frontier.newest, arrival.epoch)
    ids = [digest(change.id, each) if each else change.id for each in range(last_epoch + 1)]
    unfinished = record.unfinished_ids()
    known = [id for id in ids if id in unfinished] or [id for id in ids if record.memory.has(id)]
    is_new_add = change.before is None and arrival.standing != "entered" and change.sequence < epoch.live_from
    if not change.time_ms:
        return replace(change, id=known[-1] if known and not is_new_add else ids[arrival.epoch])
    # One with a time is more likely a repeat, unless a dense bootstrap lacks its number and has not yet met its row.
    is_met = record.position.epoch >= arrival.epoch or change.id in unfinished
    if known and is_new_add and epoch.bootstraps and frontier.is_dense() and not is_met:
        return replace(change, id=ids[arrival.epoch])
    return replace(change, id=known[-1]) if known else change
