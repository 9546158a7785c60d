"""What a change leads to. Steps stand in the record until they are done, so this is a stored format."""

from typing import cast

from msgspec import Raw, Struct

from drasi_workflows.changes.change import Change
from drasi_workflows.config.resolved import IfFinished, IfMissing, IfRunning
from drasi_workflows.decision import NO_PAYLOAD, Outcome

NO_ACTION = -1


class Target(Struct, array_like=True, frozen=True, gc=False):
    role: str
    """Which of the row's workflows it is."""
    workflow: str | None
    instance: str | None
    """None if none was started."""


class _Step(Struct, kw_only=True, omit_defaults=True, tag_field="do", tag=str.lower, gc=False):
    change: Change
    ordinal: int = 0
    """The change's place among those that its record acted on."""
    action: int = NO_ACTION
    """The action's place in its list."""
    attempt: int = 0
    """How often it has been retried from the parked list."""
    is_instead: bool = False
    """Whether it is of the update that an add became. The add's own actions have the same places."""
    shared_prefix: str | None = None
    """The InstanceIdPrefix of its instance, if other queries address that too."""
    awaits_start: bool = False
    """Whether it is another query that starts the instance."""
    may_have_suffix: bool = False
    """Whether this ledger has started nothing under the id, so that an earlier one may have added a suffix."""

    @property
    def id(self) -> str:
        return f"{self.change.id}-{self.action}{'u' if self.is_instead else ''}"

    @property
    def outcome(self) -> Outcome:
        return cast(Outcome, self.__struct_config__.tag)


class Start(_Step, kw_only=True):
    target: Target
    payload: Raw = NO_PAYLOAD
    if_running: IfRunning = "UseExisting"
    if_finished: IfFinished = "StartAgain"
    after: str | None = None
    """The row's previous instance, if that has another id and must end first."""
    id_was_ours: bool = False
    """Whether the row has used this id before. If not, a finished run under it is adopted."""
    decided: bool = False
    """From now on the start has happened if the id has any run but the one that it `replaces`."""
    replaces: str | None = None
    has_moved: bool = False
    """To a suffix. It then finds any later one by itself."""
    has_claimed: bool = False
    """Whether the record shows other queries that the id's run is this start's."""
    instead: "list[Step]" = []
    """The update to make if a run has the id already, and is used."""


class Raise(_Step, kw_only=True):
    target: Target
    event: str | None
    payload: Raw = NO_PAYLOAD
    if_missing: IfMissing = "Skip"
    inbox: bool | None = False
    """With None, the instance's status decides."""
    fallback: Start | None = None
    """The start to make if there is no instance to raise to. Only with `IfMissing: Start` does the raise follow."""
    may_stall: bool = False
    """Whether the instance has been sent so much that this event could take it past Dapr's size limit."""


class Cancel(Raise, kw_only=True):
    inbox: bool | None = True


class Terminate(_Step, kw_only=True):
    target: Target
    payload: Raw = NO_PAYLOAD
    for_restart: bool = False
    frees_id: bool = False
    """Whether a later run may get the id, so that this one's activities must be over first."""


class Park(_Step, kw_only=True):
    """With NO_ACTION, it parks a whole change that was never applied."""

    reason: str
    target: Target | None = None


class Skip(_Step, kw_only=True):
    """Nothing but its report is left to do."""

    reason: str


Call = Start | Raise | Cancel | Terminate
Step = Call | Park | Skip
