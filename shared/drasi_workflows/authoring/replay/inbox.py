"""The queues of an instance, and the ids that it has seen."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, get_args

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.replay.senders import Senders
from drasi_workflows.authoring.signatures import typed
from drasi_workflows.envelope import VERSION, Envelope, Kind, digest

T = TypeVar("T")
REMEMBERED_IDS = 1000
_KINDS = get_args(Kind)


@dataclass(frozen=True, slots=True)
class Message(Generic[T]):
    """What `flow.receive` gives. `data` is what was sent: for a change, the row or its transform."""

    id: str
    name: str
    data: T
    meta: dict[str, Any]
    """For a change: query, key, op and sequence."""


def with_type(message: Message[Any], type: Any) -> Message[Any]:
    if type is Any:
        return message
    return replace(message, data=typed(message.data, type, f"The message {message.name!r}"))


def is_envelope(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("v") == VERSION
        and value.get("kind") in _KINDS
        and isinstance(value.get("id"), str)
        and isinstance(value.get("name"), str)
        and isinstance(value.get("meta") or {}, dict)
        and isinstance(value.get("sender"), str | None)
    )


class Queue:
    def __init__(self, entries: list[list[Any]]) -> None:
        """An entry is a size in bytes and an envelope."""
        self.entries = deque(entries)
        self.bytes: int = sum(entry[0] for entry in entries)

    def __len__(self) -> int:
        return len(self.entries)

    def add(self, envelope: Envelope, size: int | None = None) -> None:
        size = size or payloads.size(envelope)
        self.entries.append([size, envelope])
        self.bytes += size

    def take(self) -> Envelope:
        size, envelope = self.entries.popleft()
        self.bytes -= size
        return envelope  # type: ignore[no-any-return]

    def take_message(self, name: str) -> Message[Any]:
        message = self.first_message(name)
        self.take()
        return message

    def first_message(self, name: str) -> Message[Any]:
        envelope = self.entries[0][1]
        return Message(envelope["id"], name, envelope.get("data"), envelope.get("meta") or {})

    def withdraw_newest(self) -> None:
        self.bytes -= self.entries.pop()[0]

    def keep(self, wanted: Callable[[Envelope], bool]) -> None:
        self.entries = deque(entry for entry in self.entries if wanted(entry[1]))
        self.bytes = sum(entry[0] for entry in self.entries)


class Inbox:
    def __init__(self, saved: dict[str, Any]) -> None:
        self._queues = {key: Queue(entries) for key, entries in saved.get("queues", {}).items()}
        self._order: deque[str] = deque(saved.get("seen", ()))
        self._seen = set(self._order)
        self.senders = Senders(saved.get("senders", {}))
        self.malformed: int = saved.get("malformed", 0)
        self.closed: list[str] = saved.get("closed", [])
        """Names whose senders must not count on delivery."""

    def save(self) -> dict[str, Any]:
        saved = {
            "queues": {key: list(queue.entries) for key, queue in self._queues.items() if queue},
            "seen": list(self._order),
            "malformed": self.malformed,
            "closed": self.closed,
        }
        # The snapshot's size decides when a history is full, so a run without senders must not gain a byte.
        senders = self.senders.save()
        return saved | {"senders": senders} if senders else saved

    def queue(self, name: str, kind: Kind = "message") -> Queue:
        if not isinstance(name, str):
            raise TypeError(
                f'A queue is named by a string such as "OrderChanged", not a {type(name).__name__}.'
            )
        key = f"{kind}/{name}"
        if key not in self._queues:
            self._queues[key] = Queue([])
            if kind == "message" and (early := self._queues.pop(f"event/{name.casefold()}", None)):
                self._queues[key] = early
        return self._queues[key]

    def queue_of_event(self, name: str) -> Queue:
        """Dapr folds the letter case of an event's name. Until a queue is known that fits, it waits apart."""
        for key, queue in self._queues.items():
            if key.casefold() == f"message/{name}":
                return queue
        return self.queue(name, "event")

    def reopen(self, name: str) -> None:
        if name in self.closed:
            self.closed.remove(name)

    def has_seen(self, id: str) -> bool:
        return id in self._seen

    def is_new(self, id: str, sender: str | None = None) -> bool:
        """True only the first time that it is asked about an id."""
        if sender is not None and not self.senders.is_new(sender, id):
            return False
        if id in self._seen:
            return False
        self._seen.add(id)
        self._order.append(id)
        if len(self._order) > REMEMBERED_IDS:
            self._seen.remove(self._order.popleft())
        return True

    @property
    def queued_bytes(self) -> int:
        return sum(queue.bytes for queue in self._queues.values())

    def has_open_names(self) -> bool:
        """Whether this run reads, or was sent, a name that it has not closed."""
        return any(name not in self.closed for name, _ in self._message_queues())

    def unread(self) -> dict[str, int]:
        return {name: len(queue) for name, queue in self._message_queues() if queue}

    def unread_ids(self) -> list[str]:
        """Of messages. A channel's actions share their queues."""
        waiting = (envelope for _, queue in self._message_queues() for _, envelope in queue.entries)
        return [envelope["id"] for envelope in waiting if envelope["kind"] == "message"][:REMEMBERED_IDS]

    def _message_queues(self) -> Iterator[tuple[str, Queue]]:
        for key, queue in self._queues.items():
            kind, _, name = key.partition("/")
            if kind in ("message", "event"):
                yield name, queue

    def received(self) -> dict[str, Any]:
        """For the final status: the latest ids, without those that are still in a queue."""
        unread = {envelope["id"] for queue in self._queues.values() for _, envelope in queue.entries}
        final: dict[str, Any] = {"received": [id for id in self._order if id not in unread]}
        unread_digests = set(map(digest, unread))
        digests = " ".join(each for each in self.senders.digests() if each not in unread_digests)
        return final | {"digests": digests} if digests else final
