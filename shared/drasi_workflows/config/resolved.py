"""The configuration as the rest of the package sees it, with every default and inheritance settled."""

from dataclasses import dataclass, field
from typing import Literal

from drasi_workflows.config.expressions import Expression
from drasi_workflows.rows import Op

ActionKind = Literal[
    "None", "StartWorkflow", "RaiseEvent", "RestartWorkflow", "TerminateWorkflow", "CancelWorkflow"
]
IdStrategy = Literal["Random", "ResultKey"]
IfRunning = Literal["UseExisting", "Update", "Wait", "Restart", "Park"]
IfFinished = Literal["StartAgain", "StartIfFailed", "Skip"]
IfMissing = Literal["Skip", "Start", "Park"]

STARTING = ("StartWorkflow", "RestartWorkflow")
ENDING = ("TerminateWorkflow", "CancelWorkflow")
MAIN_ROLE = ""


@dataclass(frozen=True, slots=True)
class Route:
    """How calls reach the app that owns the workflows. With neither, it is the sidecar's own app."""

    binding: str | None = None
    app_id: str | None = None

    @property
    def has_history(self) -> bool:
        """Whether the workflows' histories can be read, which show the activities that are under way."""
        return not (self.binding or self.app_id)


@dataclass(frozen=True, slots=True)
class Action:
    kind: ActionKind
    index: int
    place: str
    """Where it is written, such as `UpdatedAction[1]`."""
    workflow: str | None
    role: str
    """Which of a row's instances it means: MAIN_ROLE, or the action's own WorkflowName."""
    id_prefix: str
    by_key: bool
    follows_start: bool
    """Whether it means the instance that this query stored, rather than an id of its own choosing."""
    event: str | None
    when: Expression | None
    transform: Expression | None
    if_running: IfRunning | None
    if_finished: IfFinished
    if_missing: IfMissing

    @property
    def can_start(self) -> bool:
        return self.kind in STARTING or self.if_missing == "Start"


@dataclass(frozen=True, slots=True)
class Sharing:
    """The ids of the queries that address one set of ResultKey ids, and of those among them that start it."""

    queries: tuple[str, ...]
    starters: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Query:
    reaction: str
    id: str
    generation: int
    key_fields: tuple[str, ...]
    """Empty if the query has one row."""
    aggregates: bool
    ignored: frozenset[str]
    actions: dict[Op, tuple[Action, ...]]
    starts: dict[str, Action]
    """The first starting action of each role."""
    inbox: bool | None
    """None unless the user set it. Each instance's status then decides."""
    route: Route
    settle_ms: int | None
    """None unless the user set it."""
    reorder_window_ms: int | None
    """None unless the user set it. The transport then decides."""
    clock_skew_ms: int
    debounce_ms: int
    debounce_max_wait_ms: int
    delete_grace_ms: int
    ignore_before_ms: int
    wait_for_end_ms: int
    wait_for_start_ms: int | None
    """None unless the user set it. The transport then decides."""
    sharing: dict[str, Sharing] = field(default_factory=dict)
    """By InstanceIdPrefix, where other queries address the same instances."""

    @property
    def all_actions(self) -> list[Action]:
        return [action for actions in self.actions.values() for action in actions]


@dataclass(frozen=True, slots=True)
class Config:
    source: str
    name: str
    state_store: str | None
    max_starts_per_second: float | None
    default_query: str | None
    queries: dict[str, Query]
    variables: tuple[str, ...] = ()
    """The names of the properties that are no options. Drasi passes them on, and nothing here reads them."""
