"""Where a query's sequence began again. The stream from one reset to the next is an epoch.

Within an epoch, numbers and source times rise together. So a low number with the latest time begins one, and
from then on an event's time says which epoch it is in. There are two exceptions:

- A bootstrap's rows carry any time, or none. They follow their `bootstrapStarted`.
- One time can be wrong. Then only the row's record can tell a reset from a repeat, and `shows_reset` asks it.

A reset may show only after some of its changes were entered. `corrected` then moves those into their epoch.
"""

from itertools import pairwise

from msgspec.structs import replace

from drasi_workflows.changes.change import Change, digest
from drasi_workflows.changes.formats.event import Event
from drasi_workflows.config import Query
from drasi_workflows.core.frontier import DENSE_RUN, MOST_IN_FLIGHT, Epoch, Frontier
from drasi_workflows.core.record import WRONG_CLOCK_MS, Position, Record
from drasi_workflows.core.signals import Arrival
from drasi_workflows.rows import same_row


def place(frontier: Frontier, event: Event) -> int:
    """The epoch of an event that has a sequence number. It may be one that the event begins."""
    numbers = sorted(frontier.epochs, reverse=True)
    if event.begins_bootstrap:
        for number in numbers:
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
        return event.time_ms > max([epoch.first[1], *epoch.bootstraps])
    if event.time_ms <= (epoch.latest_ms or frontier.epoch(frontier.newest - 1).latest_ms):
        return False
    if is_reused or number >= epoch.top:
        return is_reused
    # The rows of a first bootstrap overtake each other and their signal, and their times say nothing.
    if event.begins_bootstrap:
        return (
            epoch.latest_ms > 0
            and (number < epoch.lowest - 1 or epoch.has_changed_rows)
            and number <= epoch.lowest
        )
    # Among the numbers that we have seen, a time that leaps ahead is more likely a wrong one.
    is_among_seen = number > epoch.lowest
    if is_among_seen and event.time_ms - epoch.latest_ms > WRONG_CLOCK_MS:
        return False
    is_far_back = 2 * number + DENSE_RUN <= epoch.top or not (event.whole or is_among_seen)
    return is_far_back and epoch.latest_ms > 0 and (epoch.has_changed_rows or event.changes_rows)


def _is_in(epoch: Epoch, event: Event, earlier: Epoch) -> bool:
    """Whether the event belongs to this epoch, rather than to the one before."""
    number, time_ms, began_ms = event.sequence, event.time_ms, epoch.first[1]
    is_free, is_known_earlier = number not in epoch.entered, number in earlier.entered
    if time_ms >= began_ms > 0 or (is_free and number > earlier.top < epoch.top - DENSE_RUN):
        return True
    if number > earlier.top and time_ms and began_ms - time_ms > WRONG_CLOCK_MS:
        # What began the epoch had a time far ahead.
        return True
    if not time_ms:
        return number < epoch.live_from or not is_known_earlier
    if event.begins_bootstrap:
        return is_free and not epoch.bootstraps and time_ms > earlier.first[1]
    if time_ms > earlier.latest_ms:
        # It is among this epoch's first events, or else among that one's last.
        is_nearer_here = not began_ms and earlier.top - DENSE_RUN < epoch.top
        return number <= earlier.top or (is_free and number < epoch.top) or is_nearer_here
    is_bootstrap_row = epoch.is_bootstrapping_at(number) and not event.changes_rows
    is_nearer_here = number - epoch.top <= max(DENSE_RUN, earlier.top - number)
    return is_bootstrap_row and is_nearer_here and (is_free if is_known_earlier else number > earlier.top)


def corrected(query: Query, frontier: Frontier, position: Position) -> Position:
    """The position in the epoch that its time has since turned out to lie in."""
    while position.sequence and (later := frontier.epochs.get(position.epoch + 1)):
        is_within = 0 < later.first[1] <= position.time_ms <= later.latest_ms + query.clock_skew_ms
        if later.repeats_times or not (is_within and position.sequence <= later.top + DENSE_RUN):
            break
        position = position._replace(epoch=position.epoch + 1)
    return position


def shows_reset(query: Query, record: Record, arrival: Arrival, frontier: Frontier) -> bool:
    """Whether a change that the record does not remember belongs to a later epoch than it was placed in."""
    change, epoch = arrival.change, frontier.epoch(arrival.epoch)
    position = Position(arrival.epoch, change.sequence, change.time_ms)
    newest = max(record.position, record.waiting[-1].position) if record.waiting else record.position
    if arrival.standing == "new" and position[:2] > newest[:2] and position.epoch == frontier.newest:
        return False
    is_latest = change.time_ms > record.latest_ms
    if corrected(query, frontier, position) != position:
        return True
    is_reused = arrival.standing == "entered" and not record.memory.may_have_forgotten(position)
    if not change.time_ms and position.epoch < max(frontier.newest, newest.epoch):
        if not is_reused and epoch.is_bootstrapping_at(change.sequence):
            return False
        return change.sequence < frontier.epoch(position.epoch + 1).live_from
    if is_reused:
        # Its record would know it, so two events have this number. Their times could not say which came second.
        if not change.time_ms or epoch.latest_ms - change.time_ms > WRONG_CLOCK_MS:
            return not 0 < change.time_ms < record.position.time_ms or record.has_wrong_clock(change.time_ms)
        is_next = same_row(change.before, record.row, query.ignored) or position.epoch < frontier.newest
        if is_next and position[:2] <= newest[:2]:
            return True
    if position.epoch < newest.epoch:
        if change.sequence > newest.sequence and newest.time_ms - change.time_ms > WRONG_CLOCK_MS:
            # A time far ahead has passed for a reset. The row's later changes must follow it there.
            return not record.memory.may_have_forgotten(position) and change.sequence >= epoch.top
        # It may have been placed before this replica knew of the reset.
        is_near = change.sequence <= newest.sequence + DENSE_RUN
        if later := frontier.epochs.get(newest.epoch):
            return is_near and is_latest and 0 < later.first[1] <= change.time_ms
        return 0 < newest.time_ms <= change.time_ms or (is_near and is_latest)
    if not change.time_ms:
        # A row of a bootstrap that began after the record's changes.
        return (
            position < newest
            and epoch.is_bootstrapping_at(change.sequence)
            and epoch.bootstraps[-1] > record.latest_ms
        )
    if position[:2] > newest[:2] or not is_latest or _may_be_timers_result(record, newest, epoch, change):
        return False

    # It has no higher number than the key's newest change, and yet the latest time.
    if change.sequence == newest.sequence:
        return change.whole
    following = next((entry.change for entry in record.waiting if entry.position > position), None)
    if following and following.before and same_row(following.before, change.after, query.ignored):
        # The sources of a join can have different clocks.
        return False
    if 2 * change.sequence + DENSE_RUN <= newest.sequence:
        return True
    if (
        change.whole
        and frontier.is_dense()
        and newest.sequence <= epoch.top + MOST_IN_FLIGHT
        and change.sequence > epoch.lowest
    ):
        return False
    is_clearly_later = change.time_ms > record.latest_ms + query.clock_skew_ms
    return (
        is_clearly_later or change.sequence <= DENSE_RUN or same_row(change.before, record.row, query.ignored)
    )


def _may_be_timers_result(record: Record, newest: Position, epoch: Epoch, change: Change) -> bool:
    """Those have old times, so being later than one says nothing.

    So has a change from before a reset that was taken for the newest. Its number would freeze the row, so the
    benefit of the doubt ends with a bootstrap after it, or with the first change that it has made late.
    """
    has_made_one_late = newest == record.position and record.late_until_ms == newest.time_ms
    if has_made_one_late or 0 < newest.time_ms < min(epoch.bootstraps, default=0):
        return False
    began_ms = epoch.first[1] if change.sequence > epoch.first[0] + 1 else 0
    return newest.time_ms < max(1, record.latest_ms, began_ms)


def with_own_id(arrival: Arrival, record: Record, frontier: Frontier) -> Change:
    """A bootstrap's add may have no time, and so be the very same in each epoch. Yet each is a new change."""
    change, epoch = arrival.change, arrival.epoch
    if change.time_ms or not change.sequence or not frontier.newest:
        return change
    ids = [digest(change.id, each) if each else change.id for each in range(max(frontier.newest, epoch) + 1)]
    is_of_this_bootstrap = arrival.standing != "entered" and change.sequence < frontier.epoch(epoch).live_from
    known = None if is_of_this_bootstrap else next(filter(record.memory.has, ids), None)
    return replace(change, id=known or ids[epoch])
