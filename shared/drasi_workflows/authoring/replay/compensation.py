"""The undo list. Each entry is data, so that it outlives a continue-as-new."""

import copy
import inspect
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, Literal, get_args

from dapr.ext.workflow import RetryPolicy

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.errors import CompensationFailed, summary
from drasi_workflows.authoring.replay import tasks, waiting
from drasi_workflows.authoring.replay.channels import publication
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.authoring.signatures import signature_of
from drasi_workflows.authoring.topics import Action, Topic

CompensationOrder = Literal["reverse", "forward", "parallel"]
Kind = Literal["activity", "workflow", "topic"]
_DURATIONS = ("first_retry_interval", "max_retry_interval", "retry_timeout")


def checked_order(order: CompensationOrder) -> CompensationOrder:
    if order not in get_args(CompensationOrder):
        raise ValueError(f'{order!r} is not an order. Use "reverse", "forward" or "parallel".')
    return order


@dataclass(frozen=True, slots=True)
class Compensation:
    """One entry of `flow.compensations`, as it is stored."""

    kind: Kind
    name: str
    payload: Any
    """For a topic, the message as it will be published."""
    retry: dict[str, Any] | None
    timeout_seconds: float | None = None


class Compensations:
    def __init__(
        self, run: Run, saved: list[dict[str, Any]], workflows: Collection[str], too_late: Callable[[], bool]
    ) -> None:
        self.entries = [Compensation(**entry) for entry in saved]
        self._run = run
        self._workflows = workflows
        self._too_late = too_late

    def save(self) -> list[dict[str, Any]]:
        # The snapshot's size decides when a history is full, so an entry with no timeout must not gain a byte.
        return [
            {
                name: value
                for name, value in asdict(entry).items()
                if (name, value) != ("timeout_seconds", None)
            }
            for entry in self.entries
        ]

    def view(self) -> tuple[Compensation, ...]:
        return tuple(copy.deepcopy(self.entries))

    def add(
        self,
        target: tasks.Target | Topic,
        payload: Any,
        *,
        retry: RetryPolicy | None,
        timeout: timedelta | None,
    ) -> None:
        kind = self._kind_of(target)
        if isinstance(target, Topic):
            action = Action(
                self._run.transaction_id, payloads.stored(payload, "The payload of a compensation")
            )
            name, payload = target.name, publication(self._run, target, action)
        else:
            name = tasks.name_of(target)
            signature_of(target, "compensation", name).check_input(payload, legacy=self._run.is_legacy)
            payload = payloads.stored(payload, "The payload of a compensation")
        if timeout is not None and (kind == "workflow" or not isinstance(timeout, timedelta)):
            raise TypeError(
                "A compensation's timeout must be a timedelta. A workflow has its own, where it is registered."
            )
        policy = _saved_policy(retry) if retry else None
        seconds = None if timeout is None else timeout.total_seconds()
        self.entries.append(Compensation(kind, name, payload, retry=policy, timeout_seconds=seconds))

    def _kind_of(self, target: tasks.Target | Topic) -> Kind:
        if isinstance(target, Topic):
            return "topic"
        is_generator = callable(target) and inspect.isgeneratorfunction(inspect.unwrap(target))
        return "workflow" if is_generator or tasks.name_of(target) in self._workflows else "activity"

    def run(self, order: CompensationOrder) -> Steps[None]:
        """Empties the list and runs all that it held, whatever fails and whoever cancels."""
        checked_order(order)
        due, self.entries = self.entries, []
        if due:
            yield from waiting.shielded(self._run, self._run_all(due, order))

    def _run_all(self, due: list[Compensation], order: CompensationOrder) -> Steps[None]:
        if order == "parallel":
            outcomes = yield from waiting.all_of(self._run, [self._try(entry) for entry in due])
        else:
            outcomes = []
            for entry in due if order == "forward" else reversed(due):
                outcomes.append((yield from self._try(entry)))
        if failures := [outcome for outcome in outcomes if outcome]:
            raise CompensationFailed(
                f"{len(failures)} of {len(due)} compensations did not succeed; undo these yourself: "
                + "; ".join(failures[:20])
            )

    def _try(self, entry: Compensation) -> Steps[str | None]:
        if self._too_late():
            return f"{entry.name} (not started before the timeout)"
        policy = _policy(entry.retry) if entry.retry else tasks.DEFAULT_RETRY
        timeout = None if entry.timeout_seconds is None else timedelta(seconds=entry.timeout_seconds)
        name = tasks.PUBLISH if entry.kind == "topic" else entry.name
        try:
            if entry.kind == "workflow":
                yield from tasks.child(self._run, name, entry.payload, retry=policy)
            else:
                yield from tasks.call(self._run, name, entry.payload, retry=policy, timeout=timeout)
        except Exception as error:
            return f"{entry.name} ({summary(error)})"
        return None


def _saved_policy(policy: RetryPolicy) -> dict[str, Any]:
    durations = {name: getattr(policy, name) for name in _DURATIONS}
    return {
        "max_number_of_attempts": policy.max_number_of_attempts,
        "backoff_coefficient": policy.backoff_coefficient,
        **{name: value.total_seconds() for name, value in durations.items() if value is not None},
    }


def _policy(saved: dict[str, Any]) -> RetryPolicy:
    durations: dict[str, Any] = {name: timedelta(seconds=saved[name]) for name in _DURATIONS if name in saved}
    return RetryPolicy(**(saved | durations))
