"""The workflow's side of pub/sub: putting actions, and the channels that buffer them."""

import base64
import copy
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Generic

from dapr.ext.workflow import TaskFailedError

from drasi_workflows.authoring.errors import InvalidValue
from drasi_workflows.authoring.payloads import Data
from drasi_workflows.authoring.replay import tasks, waiting
from drasi_workflows.authoring.replay.awaiting import Call, Waiting
from drasi_workflows.authoring.replay.run import Run
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.authoring.signatures import typed
from drasi_workflows.authoring.topics import (
    GLOBAL,
    LOCAL,
    Action,
    Deserializer,
    Topic,
    Transaction,
    Visibility,
    to_json,
)
from drasi_workflows.envelope import Envelope

Predicate = Callable[[Action], object]


def publication(run: Run, topic: Topic, action: Action) -> dict[str, Any]:
    """The input of the publishing activity. Its id stays the same however often that runs."""
    return {
        "pubsub": topic.pubsub,
        "topic": topic.name,
        "id": run.outside_id(),
        "raw": topic.raw,
        "json": topic.serializer is to_json,
        "data": base64.b64encode(topic.serializer(action)).decode(),
    }


class ActionChannel(Generic[Data]):
    """Buffers actions from the time that it is opened. Each goes to one taker, oldest first."""

    def __init__(self, channels: "Channels", run: Run, name: str, saved: dict[str, Any]) -> None:
        self.name = name
        self._saved = saved
        """Its address, its limit, whether it has a predicate, and how many actions it dropped."""
        self._where: Predicate | None = None
        self._type: Any = Any
        self._channels = channels
        self._run = run
        self._queue = run.inbox.queue(name)

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def dropped(self) -> int:
        """How many actions were pushed out of the full buffer."""
        return int(self._saved["dropped"])

    def take(self, *, timeout: waiting.Timeout = None) -> Waiting[Action[Data]]:
        """The oldest action, or `InvalidValue` if its payload does not fit. After `timeout`: `TimeoutError`."""
        return Call(self._run, "channel.take", self._take(timeout))

    def close(self) -> Waiting[None]:
        """Stops listening and discards the buffer."""
        return Call(self._run, "channel.close", self._close())

    def _take(self, timeout: waiting.Timeout) -> Steps[Action]:
        yield from waiting.until(self._run, self._queue.__len__, timeout, f"an action on {self.name!r}")
        return self._with_type(Action(**self._queue.take()["data"]))

    def _with_type(self, action: Action) -> Action:
        what = f"The payload of an action on the channel {self.name!r}"
        return replace(action, payload=typed(action.payload, self._type, what))

    def _close(self) -> Steps[None]:
        self._queue.keep(lambda _: False)
        yield from self._channels.close([self.name])

    def _configure(self, where: Predicate | None, limit: int | None, type: Any) -> None:
        self._where, self._type = where, type
        self._saved |= {"filtered": where is not None, "limit": limit}
        self._queue.keep(self._wants)
        self._trim()

    def _offer(self, envelope: Envelope, size: int) -> None:
        if self._wants(envelope):
            self._queue.add(envelope | {"name": self.name}, size)
            # A predicate is code, which no snapshot holds. Until it is back, a trim could drop a match.
            if self._where or not self._saved["filtered"]:
                self._trim()

    def _wants(self, envelope: Envelope) -> bool:
        try:
            action = Action(**envelope["data"])
            if not self._where:
                return True
            try:
                action = self._with_type(action)
            except InvalidValue:
                # It is kept, so that `take` reports it.
                return True
            return bool(self._where(action))
        except Exception as error:
            self._run.inbox.malformed += 1
            self._run.warn("the channel %r skipped an action after a %s.", self.name, type(error).__name__)
            return False

    def _trim(self) -> None:
        while self._saved["limit"] and len(self._queue) > self._saved["limit"]:
            self._queue.take()
            self._saved["dropped"] += 1


class Channels:
    def __init__(self, run: Run, saved: dict[str, Any], subscribed: Collection[Topic]) -> None:
        self._run = run
        self._subscribed = subscribed
        self._open = {name: ActionChannel(self, run, name, each) for name, each in saved.items()}
        run.handlers["action"] = self._accept

    def save(self) -> dict[str, Any]:
        return {name: channel._saved for name, channel in self._open.items()}

    def open(
        self,
        topic: Topic,
        *,
        where: Predicate | None,
        visibility: Visibility,
        limit: int | None,
        name: str,
        type: Any,
        deserializer: Deserializer | None,
    ) -> Steps[ActionChannel]:
        run = self._run
        run.scheduler.raise_if_cancelled()
        address = self._address(topic, visibility, deserializer)
        if (limit is None and visibility is GLOBAL) or (limit is not None and limit < 1):
            raise ValueError("Give a limit of 1 or more, such as limit=100. A GLOBAL channel must have one.")
        if name in self._open and self._open[name]._saved["address"] != address:
            raise ValueError(
                f"The channel {name!r} is open with another topic, visibility or deserializer. Pass name=."
            )
        if name not in self._open:
            saved = {"address": address, "dropped": 0, "listening": False}
            self._open[name] = ActionChannel(self, run, name, saved)
        channel = self._open[name]
        channel._configure(where, limit, type)
        if not channel._saved["listening"]:
            listener = {"address": address, "origin": run.origin, "max": topic.max_listeners}
            yield from tasks.call(run, tasks.LISTEN, listener, retry=tasks.DEFAULT_RETRY)
            channel._saved["listening"] = True
        return channel

    def close(self, names: Collection[str] | None = None) -> Steps[None]:
        """Without names, all."""
        closing = [name for name in self._open if names is None or name in names]
        addresses = {self._open.pop(name)._saved["address"] for name in closing}
        addresses -= {channel._saved["address"] for channel in self._open.values()}
        if addresses:
            try:
                leaver = {"addresses": sorted(addresses), "origin": self._run.origin}
                yield from tasks.call(self._run, tasks.LEAVE, leaver)
            except TaskFailedError:
                self._run.warn("could not leave a topic. The subscriber removes it once it has finished.")

    def _address(self, topic: Topic, visibility: Visibility, deserializer: Deserializer | None) -> str:
        transaction_id = self._transaction(visibility)
        read = next((each for each in self._subscribed if each.address(None) == topic.address(None)), None)
        if not read:
            raise ValueError(
                f"Nothing reads the topic {topic.name!r}. Call workflows.subscribe(topic) first."
            )
        if deserializer in read.channel_deserializers:
            return read.address(transaction_id, deserializer)
        if deserializer not in (None, read.deserializer):
            raise ValueError(
                f"flow.channel: the topic {topic.name!r} does not know this deserializer. "
                "List it in the topic's channel_deserializers."
            )
        return read.address(transaction_id)

    def _transaction(self, visibility: Visibility) -> str | None:
        if isinstance(visibility, Transaction):
            return visibility.id
        if visibility not in (LOCAL, GLOBAL):
            raise TypeError('The visibility must be LOCAL, GLOBAL or Transaction("its-id").')
        return self._run.transaction_id if visibility is LOCAL else None

    def _accept(self, envelope: Envelope, size: int) -> None:
        if self._run.inbox.is_new(envelope["id"]):
            for channel in self._open.values():
                if channel._saved["address"] == envelope["name"]:
                    # Each channel gets a copy, since a taker may change what it takes.
                    channel._offer(copy.deepcopy(envelope), size)
