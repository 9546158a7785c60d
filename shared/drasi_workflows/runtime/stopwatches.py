"""How long this process has been waiting for things, across the deliveries of their messages.

Losing a stopwatch only lengthens a wait. They are never stored, so replicas' clocks need not agree.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from drasi_workflows.timing import stopwatch

_MAX_WATCHED = 100_000
_FORGET_SECONDS = 1800
_LONGEST_ROUND_SECONDS = 5


@dataclass(slots=True)
class _Watch:
    since: float
    looked_at: float
    state: Hashable = None
    ran_out_at: float | None = None


class Stopwatches:
    def __init__(self) -> None:
        self._watches: dict[Hashable, _Watch] = {}
        self._tidied_at = 0.0

    def start(self, name: Hashable, since: float) -> None:
        """Unless it runs already."""
        if name not in self._watches and self._has_room():
            self._watches[name] = _Watch(since, stopwatch())

    def since(self, name: Hashable) -> float | None:
        return watch.since if (watch := self._watches.get(name)) else None

    def stop(self, name: Hashable) -> None:
        self._watches.pop(name, None)

    def unchanged_for(self, name: Hashable, state: Hashable) -> float:
        """The seconds since it was first seen in this state."""
        now, watch = stopwatch(), self._watches.get(name)
        if watch is None or watch.state != state:
            # There are at most as many of these as keys are stuck, and a lease must always get one.
            self._has_room()
            watch = self._watches[name] = _Watch(now, now, state)
        watch.looked_at = now
        return now - watch.since

    def has_gone_round(self, name: Hashable, window_seconds: float, *, not_before: float) -> bool:
        """Call it at each delivery of a message. True once the window is over and the queue has gone round.

        Time alone proves nothing, for we may have been down, or the queue long. So the message must come once
        near the window's end and once more after that. All that was visible the first time has then come too.
        """
        if not (watch := self._watches.get(name)):
            return False
        now = watch.looked_at = stopwatch()
        round_seconds = min(window_seconds / 6, _LONGEST_ROUND_SECONDS)
        if watch.ran_out_at is not None and watch.ran_out_at >= not_before:
            return now - watch.ran_out_at >= round_seconds
        if now - watch.since >= window_seconds - round_seconds:
            watch.ran_out_at = now
        return False

    def _has_room(self) -> bool:
        now = stopwatch()
        if now - self._tidied_at > _FORGET_SECONDS / 10:
            self._tidied_at = now
            long_ago = now - (
                _FORGET_SECONDS if len(self._watches) > _MAX_WATCHED / 2 else 48 * _FORGET_SECONDS
            )
            self._watches = {name: each for name, each in self._watches.items() if each.looked_at > long_ago}
        return len(self._watches) < _MAX_WATCHED
