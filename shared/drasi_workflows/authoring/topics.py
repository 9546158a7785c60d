"""Topics, the actions on them, and whose actions a channel sees."""

import json
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from typing import Any, Final, Generic

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.payloads import Data


@dataclass(frozen=True, slots=True)
class Action(Generic[Data]):
    """One message on a topic."""

    transaction_id: str
    payload: Data = None  # type: ignore[assignment]
    headers: dict[str, Any] = field(default_factory=dict)
    topic: str = ""
    id: str = ""
    """What repeats are known by. If a deserializer sets none, it is the id of the CloudEvent."""


@dataclass(frozen=True, slots=True)
class Transaction:
    """The visibility of a channel that sees one given transaction."""

    id: str


class Scope(Enum):
    """`LOCAL` sees the workflow's own transaction, and `GLOBAL` every one."""

    LOCAL = "local"
    GLOBAL = "global"


LOCAL: Final = Scope.LOCAL
GLOBAL: Final = Scope.GLOBAL
Visibility = Scope | Transaction
Deserializer = Callable[[bytes], Action]


def from_json(data: bytes) -> Action:
    body = json.loads(data)
    return Action(body["transaction_id"], body.get("payload"), body.get("headers") or {})


def to_json(action: Action) -> bytes:
    body = {"transaction_id": action.transaction_id, "headers": action.headers, "payload": action.payload}
    return payloads.encoded(body, "The action").encode()


@dataclass(frozen=True, slots=True)
class Topic:
    """A topic of a Dapr pub/sub component. By default it holds JSON: transaction_id, headers and payload."""

    pubsub: str
    name: str
    _: KW_ONLY
    deserializer: Deserializer = from_json
    channel_deserializers: Sequence[Deserializer] = ()
    """Those that a channel may choose instead. Open channels know them by their functions' names."""
    serializer: Callable[[Action], bytes] = to_json
    """It runs in workflow code, so it must do no I/O."""
    raw: bool = False
    """The messages are not wrapped in CloudEvents."""
    dead_letter: str | None = None
    """Where unreadable messages go. The default is the topic's name with `-dead-letter` added."""
    max_listeners: int = 100
    """For one transaction, and for `GLOBAL`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "channel_deserializers", tuple(self.channel_deserializers))
        names = [getattr(each, "__name__", "<lambda>") for each in self.channel_deserializers]
        if "<lambda>" in names or len(set(names)) < len(names):
            raise ValueError(
                f"The channel_deserializers of the topic {self.name!r} must be functions with different names. "
                "Write each with `def`."
            )

    def address(self, transaction_id: str | None, deserializer: Deserializer | None = None) -> str:
        """Names what a listener hears: one transaction, or with None all, as that deserializer reads it."""
        chosen = [deserializer.__name__] if deserializer else []
        return json.dumps([self.pubsub, self.name, transaction_id, *chosen])
