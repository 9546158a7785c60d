"""Values that someone outside the workflow supplies."""

from typing import Any, Generic, TypeVar

from drasi_workflows.authoring.errors import Rejected
from drasi_workflows.authoring.replay import waiting
from drasi_workflows.authoring.replay.awaiting import Call, Waiting
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.authoring.signatures import typed
from drasi_workflows.envelope import Envelope

T = TypeVar("T")
_SEPARATOR = "|"
_UNNAMED = "~"


def split_id(var_id: str) -> tuple[str, str]:
    """The instance id and the variable's name."""
    instance_id, _, name = var_id.rpartition(_SEPARATOR)
    if not (instance_id and name):
        raise ValueError(f"{var_id!r} is not the id of a Var. Pass on `flow.var().id` as it is.")
    return instance_id, name


class Var(Generic[T]):
    """Answered by `client.resolve(var.id, value)` or `client.reject(var.id, reason)`."""

    def __init__(self, run: Run, name: str, type: Any) -> None:
        self.id = f"{run.context.instance_id}{_SEPARATOR}{name}"
        self._answer: Envelope | None = None
        self._type = type
        self._run = run
        self._name = name

    def get(self, *, timeout: waiting.Timeout = None) -> Waiting[T]:
        """A named variable gives its answers one by one. An unnamed one keeps its first."""
        return Call(self._run, "var.get", self._get(timeout))

    def _get(self, timeout: waiting.Timeout) -> Steps[Any]:
        if self._name.startswith(_UNNAMED):
            yield from waiting.until(self._run, lambda: self._answer, timeout, "a Var")
            answer = self._answer or {}
        else:
            queue = self._run.inbox.queue(self._name, "reply")
            yield from waiting.until(self._run, queue.__len__, timeout, f"the Var {self._name!r}")
            answer = queue.take()
        if "error" in answer:
            raise Rejected(answer["error"])
        return typed(answer.get("data"), self._type, f"The answer to the Var {self._name!r}")


class Variables:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._unanswered: dict[str, Var[Any]] = {}
        run.handlers["reply"] = self._accept

    def new(self, name: str | None, type: Any) -> Var[Any]:
        if name is None:
            name = _UNNAMED + self._run.new_id()
            return self._unanswered.setdefault(name, Var(self._run, name, type))
        if not name or _SEPARATOR in name or name.startswith(_UNNAMED):
            raise ValueError(f"{name!r} cannot name a Var. Use text without | that does not start with ~.")
        return Var(self._run, name, type)

    def _accept(self, answer: Envelope, size: int) -> None:
        inbox, name = self._run.inbox, answer["name"]
        if not name.startswith(_UNNAMED):
            if inbox.is_new(answer["id"]):
                inbox.queue(name, "reply").add(answer, size)
        elif name in self._unanswered and inbox.is_new(answer["id"]):
            self._unanswered.pop(name)._answer = answer
