"""Stops a replay under pdb, in the app's own code.

Most events run none of that code. So a first replay finds the last event that does, and a second stops there.
"""

import pdb
import sys
import sysconfig
from collections.abc import Callable
from types import FrameType
from typing import Any

from drasi_workflows.authoring.hosting.holding import CheckedTurn
from drasi_workflows.errors import InputError
from drasi_workflows.operations.replay import Replay

_LIBRARIES = ("<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_SKIPPED = ("drasi_workflows.*", "dapr.*")


class _Debugger(pdb.Pdb):
    def set_quit(self) -> None:
        """pdb's own exception would count as the workflow's failure."""
        sys.settrace(None)
        raise SystemExit


def debug(replay: Replay, until: int) -> str | None:
    """Gives the replay's cause, if the user lets it go on to its end."""
    if until > len(replay.history):
        raise InputError(f"--until {until}: the history has only {len(replay.history)} events.")
    with_code: list[int] = []
    _trace(replay, range(1, until + 1), lambda number, _: with_code.append(number))
    if not with_code:
        raise InputError(
            f"None of the app's code runs up to event {until}. Without --until, the events are listed."
        )

    def stop(number: int, frame: FrameType) -> None:
        print(f"Stopped at event {number}, the last up to {until} that runs the app's code.", flush=True)
        debugger = _Debugger(skip=_SKIPPED)
        debugger.set_trace(frame)
        debugger.trace_dispatch(frame, "line", None)

    return _trace(replay, range(with_code[-1], with_code[-1] + 1), stop)


def _trace(replay: Replay, numbers: range, on_line: Callable[[int, FrameType], None]) -> str | None:
    """Calls `on_line` before the first line of the app's code that each of those events runs."""

    class TracedTurn(CheckedTurn):
        def take(self, event: Any) -> None:
            if self.taken + 1 in numbers:
                sys.settrace(self._trace)
            try:
                super().take(event)
            finally:
                if sys.gettrace() == self._trace:
                    sys.settrace(None)

        def _trace(self, frame: FrameType, kind: str, _: object) -> Any:
            # A frame keeps its tracer, and pdb's tracing would call it again.
            if sys.gettrace() != self._trace or not _is_in(replay.app.package, frame):
                return None
            if kind != "line":
                return self._trace
            sys.settrace(None)
            on_line(self.taken, frame)
            return None

    return replay.cause(TracedTurn)


def _is_in(package: str, frame: FrameType) -> bool:
    """Whether it is the app's code: that of its package, or any that is not installed."""
    top = frame.f_globals.get("__name__", "").partition(".")[0]
    return top == package or not (top == "drasi_workflows" or frame.f_code.co_filename.startswith(_LIBRARIES))
