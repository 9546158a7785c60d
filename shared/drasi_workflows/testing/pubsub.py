"""What the kit uses of `DaprClient`, in memory: topics, and the state that lists their listeners."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

from drasi_workflows.authoring import Topic
from drasi_workflows.authoring.hosting.subscriber import Subscriber
from drasi_workflows.testing.timeline import Timeline

_REDELIVERY = timedelta(seconds=1)
Address = tuple[str, str]


class PubSub:
    """Each topic delivers one message at a time, in order, and again until it is taken."""

    def __init__(self, timeline: Timeline, subscribers: Mapping[Topic, Subscriber]) -> None:
        self.published = defaultdict[Address, list[bytes]](list)
        self._timeline = timeline
        self._subscribers = subscribers
        self._undelivered = defaultdict[Topic, deque[tuple[bytes, str]]](deque)
        self._state: dict[str, str] = {}
        self._ids = itertools.count(1)

    def publish_event(
        self,
        pubsub: str,
        name: str,
        data: bytes | str,
        metadata: Mapping[str, str] | None = None,
        **_: object,
    ) -> None:
        data = data.encode() if isinstance(data, str) else data
        id = (metadata or {}).get("cloudevent.id") or f"event-{next(self._ids)}"
        self.published[pubsub, name].append(data)
        for topic in self._subscribed_to(pubsub, name):
            self._undelivered[topic].append((data, id))
            if len(self._undelivered[topic]) == 1:
                self._timeline.soon(partial(self._deliver, topic))

    def get_state(self, _: str, key: str) -> SimpleNamespace:
        return SimpleNamespace(data=self._state.get(key), etag=None)

    def save_state(self, _: str, key: str, value: str, *options: object) -> None:
        """Nothing comes between a read and its write, so no ETag is needed."""
        self._state[key] = value

    def _subscribed_to(self, pubsub: str, name: str) -> Iterable[Topic]:
        return (topic for topic in self._subscribers if (topic.pubsub, topic.name) == (pubsub, name))

    def _deliver(self, topic: Topic) -> None:
        waiting = self._undelivered[topic]
        data, id = waiting[0]
        if not self._subscribers[topic].take(lambda: (data, id, "sandbox")):
            self._timeline.at(self._timeline.now + _REDELIVERY, partial(self._deliver, topic))
            return
        waiting.popleft()
        if waiting:
            self._timeline.soon(partial(self._deliver, topic))
