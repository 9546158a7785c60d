"""How long this process has been waiting for things, across the deliveries of their messages.

Losing a stopwatch only lengthens a wait. They are never stored, so replicas' clocks need not agree.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from drasi_workflows.timing import stopwatch

_MAX_WATCHED = 20_000
_UNUSED_SECONDS = 1800
_LONGEST_ROUND_SECONDS = 5
_ROUNDS = 3


@dataclass(slots=True)
class _Watch:
    since: float
    looked_at: float
    rounds: int = 0
    round_at: float = 0


class Stopwatches:
    def __init__(self) -> None:
        self._watches: dict[Hashable, _Watch] = {}

    def start(self, name: Hashable, since: float) -> None:
        """Unless it runs already."""
        if name not in self._watches:
            if len(self._watches) >= _MAX_WATCHED:
                self._make_room()
            self._watches[name] = _Watch(since, stopwatch())

    def _make_room(self) -> None:
        """Those that have been in use for longest stay. When they run out, their holes are given up for all."""
        in_use = [each for each in self._watches.items() if each[1].looked_at > stopwatch() - _UNUSED_SECONDS]
        in_use.sort(key=lambda each: each[1].since - each[1].looked_at)
        self._watches = dict(in_use[: _MAX_WATCHED // 2])

    def since(self, name: Hashable) -> float | None:
        return watch.since if (watch := self._watches.get(name)) else None

    def stop(self, name: Hashable) -> None:
        self._watches.pop(name, None)

    def elapsed(self, name: Hashable) -> float:
        """It is started if it does not run yet."""
        now = stopwatch()
        self.start(name, now)
        watch = self._watches[name]
        watch.looked_at = now
        return now - watch.since

    def has_gone_round(self, name: Hashable, window_seconds: float, *, not_before: float) -> bool:
        """Call it at each delivery of a message. True once the window is over and the queue has gone round.

        Time alone proves nothing, for we may have been down, or the queue long. So the message must come three
        times near the window's end. All that was visible the first time has then come too, even if this message
        is on the queue twice.
        """
        if not (watch := self._watches.get(name)):
            return False
        now = watch.looked_at = stopwatch()
        round_seconds = min(window_seconds / 6, _LONGEST_ROUND_SECONDS)
        if watch.rounds and watch.round_at < not_before:
            watch.rounds = 0
        began_at = watch.round_at if watch.rounds else watch.since + window_seconds - _ROUNDS * round_seconds
        if now - began_at >= round_seconds:
            watch.rounds, watch.round_at = watch.rounds + 1, now
        return watch.rounds >= _ROUNDS

    def has_run_out(self, name: Hashable) -> bool:
        """What `has_gone_round` said last."""
        return name in self._watches and self._watches[name].rounds >= _ROUNDS


@dataclass(frozen=True, slots=True)
class Waits:
    """One query's stopwatches, by what is waited for, so that no crowd of one kind pushes out another."""

    for_earlier_change: Stopwatches = field(default_factory=Stopwatches)
    for_content: Stopwatches = field(default_factory=Stopwatches)
    for_lease_to_end: Stopwatches = field(default_factory=Stopwatches)
    for_other_handler: Stopwatches = field(default_factory=Stopwatches)
    for_workflow: Stopwatches = field(default_factory=Stopwatches)
    for_start: Stopwatches = field(default_factory=Stopwatches)
