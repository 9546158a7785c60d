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
from drasi_workflows.authoring.topics import Action, Topic

Order = Literal["reverse", "forward", "parallel"]
_DURATIONS = ("first_retry_interval", "max_retry_interval", "retry_timeout")


def checked_order(order: Order) -> Order:
    if order not in get_args(Order):
        raise ValueError(f'{order!r} is not an order. Use "reverse", "forward" or "parallel".')
    return order


@dataclass(frozen=True, slots=True)
class Compensation:
    kind: Literal["activity", "workflow", "topic"]
    name: str
    payload: Any
    """For a topic, the message as it will be published."""
    retry: dict[str, Any] | None


class Compensations:
    def __init__(
        self, run: Run, saved: list[dict[str, Any]], workflows: Collection[str], too_late: Callable[[], bool]
    ) -> None:
        self.entries = [Compensation(**entry) for entry in saved]
        self._run = run
        self._workflows = workflows
        self._too_late = too_late

    def save(self) -> list[dict[str, Any]]:
        return [asdict(entry) for entry in self.entries]

    def view(self) -> tuple[Compensation, ...]:
        return tuple(copy.deepcopy(self.entries))

    def add(self, target: tasks.Target | Topic, payload: Any, retry: RetryPolicy | None) -> None:
        payload = payloads.stored(payload, "The payload of a compensation")
        policy = _saved_policy(retry) if retry else None
        if isinstance(target, Topic):
            message = publication(self._run, target, Action(self._run.transaction_id, payload))
            self.entries.append(Compensation("topic", target.name, message, policy))
            return
        name = tasks.name_of(target)
        is_workflow = name in self._workflows or (
            callable(target) and inspect.isgeneratorfunction(inspect.unwrap(target))
        )
        self.entries.append(Compensation("workflow" if is_workflow else "activity", name, payload, policy))

    def run(self, order: Order) -> Steps[None]:
        """Empties the list and runs all that it held, whatever fails and whoever cancels."""
        checked_order(order)
        due, self.entries = self.entries, []
        if due:
            yield from waiting.shielded(self._run, self._run_all(due, order))

    def _run_all(self, due: list[Compensation], order: Order) -> Steps[None]:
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
        start = tasks.child if entry.kind == "workflow" else tasks.call
        name = tasks.PUBLISH if entry.kind == "topic" else entry.name
        try:
            yield from start(self._run, name, entry.payload, policy)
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
