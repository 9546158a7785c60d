"""Where a query's sequence began again. The stream from one reset to the next is an epoch.

A reset shows in one of two ways:

- **A number is used twice.** The frontier sees that if the second event has the latest time. If times do not
  show it, the row's record does, since it would remember the first.
- **The numbers fall back while time goes on.** A late message and one wrong time look like that too. So a small
  step back counts only where the row's record bears it out.

From then on, an event's time says which epoch it is in. A bootstrap's rows carry any time, or none, and follow
their `bootstrapStarted`.
"""

from itertools import pairwise

from msgspec.structs import replace

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.config import Query
from drasi_workflows.core.frontier import DENSE_RUN, Epoch, Frontier
from drasi_workflows.core.record import Position, Record
from drasi_workflows.core.signals import Arrival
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
    if event.begins_bootstrap and is_reused:
        return event.time_ms > max([epoch.began_ms, *epoch.bootstraps])
    if event.time_ms <= frontier.latest_ms:
        return False
    # The rows of a first bootstrap overtake each other and their signal, and their times say nothing.
    has_real_times = epoch.latest_ms > 0 and (epoch.has_changed_rows or event.changes_rows)
    is_back = number < epoch.lowest if event.begins_bootstrap else is_far_back(number, epoch.top)
    return is_reused or (is_back and has_real_times and not _is_awaited(frontier, epoch, number))


def _is_in(epoch: Epoch, event: Event, earlier: Epoch) -> bool:
    """Whether the event belongs to this epoch, rather than to the one before."""
    number, time_ms = event.sequence, event.time_ms
    if time_ms >= epoch.began_ms > 0:
        return True
    if not time_ms:
        return epoch.is_bootstrapping_at(number) or number not in earlier.entered
    if event.begins_bootstrap:
        return number not in epoch.entered and not epoch.bootstraps and time_ms > earlier.began_ms
    if number > earlier.top:
        # It is one of the earlier epoch's last events, unless this one has come as far.
        return epoch.top > earlier.top
    is_bootstrap_row = epoch.is_bootstrapping_at(number) and not event.changes_rows
    is_next_here = number not in epoch.entered and number - epoch.top <= max(DENSE_RUN, earlier.top - number)
    return time_ms > earlier.latest_ms or (is_bootstrap_row and is_next_here and number in earlier.entered)


def shows_reset(query: Query, record: Record, arrival: Arrival, frontier: Frontier) -> bool:
    """Whether a change that its record does not remember belongs to a later epoch than it was placed in."""
    change = arrival.change
    position = Position(arrival.epoch, change.sequence, change.time_ms)
    if arrival.standing == "entered" and not record.memory.may_have_forgotten(position):
        # Two events have this number. The other is the earlier one, unless this is from before all we know.
        return not 0 < change.time_ms < frontier.epoch(arrival.epoch).began_ms
    if 0 < frontier.epoch(arrival.epoch + 1).began_ms <= change.time_ms:
        # It was placed before this replica knew of the reset.
        return True
    if position < record.position:
        return _is_newer_than_its_row(query, record, arrival, frontier)
    last = record.waiting[-1] if record.waiting and not change.whole else None
    if not (last and last.change and position < last.position):
        return False
    # A backlog can hold both sides of a reset, and the frontier does not keep the numbers of split events.
    is_clearly_later = max(1, record.latest_ms) <= last.change.time_ms < change.time_ms - query.clock_skew_ms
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
    if is_far_back(number, newest.sequence):
        return is_later
    if time_ms <= record.latest_ms or is_awaited:
        return False
    is_clearly_later = time_ms > record.latest_ms + query.clock_skew_ms
    chains = same_row(change.before, record.latest_row, query.ignored)
    if newest.time_ms < max(record.previous_ms, epoch.began_ms):
        # The row's last change was a timer's result, which has an old time, or else came from before a reset.
        return is_clearly_later and (chains or 2 * number < newest.sequence)
    return is_clearly_later or chains


def is_far_back(number: int, newest: int) -> bool:
    """Farther than a message is overtaken by, except in a stream's first moments."""
    return 2 * number + DENSE_RUN <= newest


def _is_awaited(frontier: Frontier, epoch: Epoch, number: int) -> bool:
    """A dense stream's hole is a message on its way, whatever its time."""
    return number > epoch.lowest and frontier.is_dense()


def with_own_id(arrival: Arrival, record: Record, frontier: Frontier) -> Change:
    """A bootstrap's add may have no time, and so be the very same in each epoch. Yet each is a new change."""
    change, epoch = arrival.change, arrival.epoch
    if change.time_ms or not change.sequence or not frontier.newest:
        return change
    ids = [digest(change.id, each) if each else change.id for each in range(max(frontier.newest, epoch) + 1)]
    is_new_add = change.before is None and arrival.standing != "entered"
    if is_new_add and change.sequence < frontier.epoch(epoch).live_from:
        return replace(change, id=ids[epoch])
    unfinished = record.unfinished_ids()
    known = [id for id in ids if id in unfinished] or [id for id in ids if record.memory.has(id)]
    return replace(change, id=known[-1] if known else ids[epoch])
