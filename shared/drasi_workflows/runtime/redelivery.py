"""What each transport does with a message that is not acknowledged, and the one policy for handing one back."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from drasi_workflows.errors import AppUnavailable, CannotPark, RetryLater, RowUnavailable, Unavailable
from drasi_workflows.telemetry import warn_now_and_then


@dataclass(frozen=True, slots=True, kw_only=True)
class Transport:
    """What a reaction must know of the way by which its messages come."""

    hides_seconds: float = 20
    """The longest that a message stays out of sight after its consumer has died."""
    holds_seconds: float = 2
    """How long `handle` may keep a message while the state store is down.

    Perhaps only our own sidecar is, so other replicas must get the message well before they would give it up.
    Its changes stay with us all the same, and are entered first when the store is back.
    """
    serial: bool = False
    """Whether nothing more is sent until the message is answered."""
    direct: bool = False
    """Whether no queue stands between the message's producer and us."""
    has_ended: bool = False
    """Whether we have had each of its messages, so that none that is missing can still come."""

    @property
    def reorder_window_ms(self) -> int:
        """The default of ReorderWindow: a little more than a message can stay hidden."""
        return round(1000 * (self.hides_seconds + max(10, self.hides_seconds / 10)))


LIBRARY = Transport()
FILES = Transport()
ENDED_FILES = Transport(has_ended=True)
STORAGE_QUEUE = Transport(hides_seconds=20, holds_seconds=2)
# Four minutes are short of every plan's function timeout, and of the five for which a Service Bus lock is renewed.
FUNCTIONS_QUEUE = Transport(hides_seconds=600, holds_seconds=240)
SERVICE_BUS = Transport(hides_seconds=300, holds_seconds=240)
# Dapr reclaims a Redis message after its processingTimeout of 60 s, and looks for such messages every 15 s.
FUNCTIONS_TOPIC = Transport(hides_seconds=75, holds_seconds=240, serial=True)
NATIVE_TOPIC = Transport(hides_seconds=75, holds_seconds=float("inf"), serial=True)
# Event Grid waits 30 s for an answer, and its pauses between tries grow to 10 minutes in the first quarter hour.
FUNCTIONS_HTTP = Transport(hides_seconds=600, holds_seconds=20, direct=True)

_LONGEST_PAUSE_SECONDS = {CannotPark: 300, Unavailable: 10, RetryLater: 5}


def holds_up_stream(error: RetryLater) -> bool:
    """Whether every other message would fail alike, so that taking more would only bring them out of order."""
    return isinstance(error, Unavailable) and not isinstance(error, AppUnavailable | RowUnavailable)


async def repeat_while(
    applies: Callable[[RetryLater], bool],
    call: Callable[[], Awaitable[object]],
    *,
    note: str = "Trying again.",
) -> None:
    """Keeps a message in its place, instead of handing it back, until its call gets past such faults."""
    while True:
        try:
            await call()
            return
        except RetryLater as error:
            if not applies(error):
                raise
            warn_now_and_then(f"{error} {note}")
            await asyncio.sleep(pause_seconds(error, deliveries=1))


def pause_seconds(error: RetryLater, deliveries: int) -> int:
    """How long a message that was handed back should stay away, on a transport that lets us choose."""
    longest = next(seconds for kind, seconds in _LONGEST_PAUSE_SECONDS.items() if isinstance(error, kind))
    return min(1 << min(max(deliveries, 1) - 1, 10), longest)
