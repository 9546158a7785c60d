"""The state machine alone, in states that only a crash leaves behind."""

from drasi_workflows.changes.intake import take_in
from drasi_workflows.core import epochs
from drasi_workflows.core.frontier import Epoch, Frontier
from drasi_workflows.core.inputs_and_effects import Arrival, Moment, Perform
from drasi_workflows.core.machine import decide
from drasi_workflows.core.record import Position, Record, Waiting
from tests.support.messages import document, history, packed, row
from tests.support.planned import Bench


def changes_of(bench, *bodies):
    return [take_in(bench.reaction.config, body).changes[0][1] for body in bodies]


def test_a_hold_ends_although_the_message_of_the_change_after_it_never_comes_again():
    bench = Bench(document(Debounce="1s"))
    first, second = changes_of(bench, *history(row(1, 0), row(1, 1), row(1, 2), step=5)[1:])
    record, in_hand = Record("1", row(1, 0)), {first.id: first}
    decide(bench.query, record, [Arrival(first)], Moment(0, "one", Frontier(), in_hand, settled=in_hand))
    decide(bench.query, record, [Arrival(second)], Moment(10, "two", Frontier(), {second.id: second}))
    assert record.held and record.waiting
    effects = decide(bench.query, record, [Arrival(first)], Moment(5000, "one", Frontier(), in_hand))
    assert isinstance(effects[-1], Perform) and effects[-1].steps[0].change.id == first.id


def test_an_add_with_no_time_keeps_the_id_under_which_it_waits():
    (add,) = changes_of(Bench(document()), packed(2, None, row(1), time_ms=0))
    record, frontier = Record("1"), Frontier({0: Epoch(), 1: Epoch()})
    record.memory.add(add.id, record.position, late=True)
    waiting = epochs.with_own_id(Arrival(add, 1), record, frontier)
    record.waiting.append(Waiting(waiting.id, Position(1, 2, 0), 0, waiting))
    assert epochs.with_own_id(Arrival(add, 1, "entered"), record, frontier).id == waiting.id != add.id
