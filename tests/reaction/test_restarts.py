"""Drasi's platform restarts a query, and the events after its bootstrap carry old times."""

import pytest

from drasi_workflows.core.record import Position
from drasi_workflows.store import codec
from tests.support.messages import EPOCH_MS, document, history, packed, row, signal
from tests.support.planned import Bench, outcomes
from tests.support.virtual_time import in_virtual_time

V = [row(1, version) for version in range(5)]
LONG_AGO, FIRST_RUN, SECOND_RUN = EPOCH_MS - 9000, EPOCH_MS, EPOCH_MS + 30_000
AHEAD = EPOCH_MS + 120_000


def bootstrap(time_ms, row_as_it_is, row_time_ms=0):
    return [
        signal(1, "bootstrapStarted", time_ms=time_ms),
        packed(2, None, row_as_it_is, time_ms=row_time_ms),
    ]


def empty(first, end, time_ms):
    return [packed(number, time_ms=time_ms + number) for number in range(first, end)]


def update(number, version, time_ms):
    return packed(number, V[version - 1], V[version], time_ms=time_ms)


RESTARTED = [*bootstrap(FIRST_RUN, V[0]), *empty(3, 100, FIRST_RUN), *bootstrap(SECOND_RUN, V[0])]
RESTARTED += empty(3, 50, SECOND_RUN)

STREAMS = {
    "joined in mid-stream": [
        packed(5_000_000, None, V[0], time_ms=FIRST_RUN),
        update(5_000_001, 1, FIRST_RUN + 5),
        *bootstrap(SECOND_RUN, V[2], LONG_AGO),
    ],
    "joined in mid-stream, and the source's clock is ahead": [
        packed(5_000_000, None, V[0], time_ms=FIRST_RUN),
        update(5_000_001, 1, AHEAD),
        *bootstrap(SECOND_RUN, V[2]),
    ],
    "a timer's result": [*RESTARTED, update(50, 1, LONG_AGO), update(51, 2, SECOND_RUN + 60)],
    "empty events of a lagging source": [
        *RESTARTED,
        *empty(50, 52, FIRST_RUN),
        update(52, 1, SECOND_RUN + 60),
        update(53, 2, SECOND_RUN + 61),
    ],
    "a bootstrap that is longer than the last epoch": [
        *bootstrap(FIRST_RUN, V[0]),
        *empty(3, 50, LONG_AGO),
        *bootstrap(SECOND_RUN, V[1], LONG_AGO),
        *empty(3, 55, LONG_AGO),
        update(55, 2, SECOND_RUN + 60),
    ],
    "an old repeat whose time is ahead": [
        *bootstrap(FIRST_RUN, V[0]),
        *empty(3, 100, FIRST_RUN),
        update(100, 1, AHEAD),
        *bootstrap(SECOND_RUN, V[1]),
        *empty(3, 98, SECOND_RUN),
        update(100, 1, AHEAD),
        *empty(98, 100, SECOND_RUN),
        update(100, 2, SECOND_RUN + 200),
    ],
}


@pytest.mark.parametrize("name", STREAMS)
@in_virtual_time
async def test_nothing_waits_and_nothing_is_parked(name):
    bench = Bench(document())
    assert await bench.one_by_one(*STREAMS[name]) < 5
    assert (bench.seen, await bench.parked()) == ([[0, 1, 2]], [])


@in_virtual_time
async def test_a_row_that_is_back_at_the_last_bootstraps_values_is_updated():
    bench = Bench(document())
    bodies = [*bootstrap(FIRST_RUN, V[0], LONG_AGO), update(3, 1, FIRST_RUN + 5), *empty(4, 50, FIRST_RUN)]
    bodies += bootstrap(SECOND_RUN, V[0], LONG_AGO)
    await bench.one_by_one(*bodies, *bodies)
    assert bench.seen == [[0, 1, 0]]
    assert [payload["v"] for _, payload in outcomes(document(), *bodies)] == [0, 1, 0]


@in_virtual_time
async def test_a_row_with_more_changes_than_it_remembers_takes_a_bootstraps_add_with_an_old_time():
    bench = Bench(document(Inbox=True))
    await bench.deliver(*history(*(row(1, version) for version in range(1100))))
    await bench.one_by_one(*bootstrap(SECOND_RUN, row(1, 9999), LONG_AGO))
    assert bench.seen[0][-2:] == [1099, 9999]


@in_virtual_time
async def test_a_quiet_row_goes_on_whose_number_is_from_before_a_reset_that_the_frontier_never_saw():
    bench = Bench(document())
    await bench.deliver(packed(500, None, V[0], time_ms=SECOND_RUN), *empty(501, 600, SECOND_RUN))
    (key,) = (key for key in bench.state.stored if key.startswith("drasi-record-"))
    stored = bench.state.stored[key]
    record = codec.decode_record(key, stored)
    record.position = Position(0, 901, FIRST_RUN)
    bench.state.stored[key] = stored._replace(text=codec.encode_record(record))
    await bench.deliver(update(600, 1, SECOND_RUN + 600))
    assert bench.seen == [[0, 1]]
