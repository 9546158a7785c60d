"""The frontier, against plain sets."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from drasi_workflows.changes.formats.event import Event
from drasi_workflows.core.frontier import Frontier
from drasi_workflows.core.record import Position
from drasi_workflows.number_sets import Numbers

quickly = settings(derandomize=True, deadline=None, max_examples=200)
numbers = st.integers(1, 40)


def frontier_of(some):
    frontier = Frontier()
    for number in some:
        frontier.note(0, Event("orders", number, 1000 + number, [], whole=True))
    return frontier


@quickly
@given(st.lists(st.tuples(numbers, st.integers(1, 5))), numbers, numbers)
def test_numbers_are_a_set(spans, first, end):
    kept, plain = Numbers(), set()
    for start, length in spans:
        kept.add(start, start + length)
        plain.update(range(start, start + length))
    assert {number for number in range(50) if number in kept} == plain
    assert kept.bounds == sorted(set(kept.bounds))
    assert [n for span in kept.lacking(first, end) for n in range(*span)] == sorted(
        set(range(first, end)) - plain
    )


@quickly
@given(st.lists(numbers), st.lists(numbers))
def test_replicas_reach_the_same_frontier_in_whatever_order_they_merge(ours, theirs):
    one, other = frontier_of(ours), frontier_of(theirs)
    earlier = copy.deepcopy(one)
    one.merge(other)
    other.merge(earlier)
    other.merge(one)
    assert one == other == frontier_of(ours + theirs)


@quickly
@given(st.sets(numbers), numbers, numbers, numbers)
def test_between_counts_what_is_neither_entered_nor_given_up(entered, start, end, given_up_below):
    entered |= {1, end}
    frontier = frontier_of(entered)
    frontier.give_up(Position(0, given_up_below, 0))
    lacking = set(range(start + 1, end)) - entered
    awaited = {number for number in lacking if number >= given_up_below}
    between = frontier.between(Position(0, start, 0), Position(0, end, 0))
    assert between == (min(len(awaited), 2), False, awaited != lacking)


def test_a_stream_that_drops_events_is_not_dense_for_one_lucky_run_and_its_frontier_stays_small():
    frontier = frontier_of([*range(1, 20, 2), *range(21, 80)])
    assert not frontier.is_dense() and frontier_of(range(500, 532)).is_dense()
    assert len(frontier_of(range(1, 20_000, 2)).epochs[0].entered.bounds) == 4096
