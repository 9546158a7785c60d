"""Reads one topic, and hands each action to every instance that listens for it."""

import dataclasses
import hashlib
import threading
from collections.abc import Callable
from typing import Any

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.client import delivery
from drasi_workflows.authoring.client.connection import PatientEngine
from drasi_workflows.authoring.errors import for_log
from drasi_workflows.authoring.hosting.services import Services
from drasi_workflows.authoring.replay.run import log
from drasi_workflows.authoring.topics import Action, Topic
from drasi_workflows.envelope import Envelope, envelope
from drasi_workflows.errors import RetryLater

_RECONNECT_SECONDS = 1.0


class Subscriber:
    def __init__(self, services: Services, topic: Topic, starts: str | None) -> None:
        self._services = services
        self._topic = topic
        self._starts = starts
        self._stopped = threading.Event()
        self._subscription: Any = None

    def start(self) -> None:
        self._subscribe()
        threading.Thread(target=self._read, name=f"subscriber-{self._topic.name}", daemon=True).start()

    def stop(self) -> None:
        """The broker delivers again whatever was not acknowledged."""
        self._stopped.set()
        if self._subscription:
            self._subscription.close()

    def _subscribe(self) -> None:
        # Dapr's own dead-letter topic would also get each message that we only ask to have again.
        metadata: Any = {"rawPayload": "true"} if self._topic.raw else None
        self._subscription = self._services.dapr.subscribe(self._topic.pubsub, self._topic.name, metadata)

    def _read(self) -> None:
        while not self._stopped.is_set():
            try:
                if not self._subscription:
                    self._subscribe()
                self._answer(self._subscription.next_message())
            except Exception as error:
                if not self._stopped.wait(_RECONNECT_SECONDS):
                    log.warning("Subscribing to %r again after: %s", self._topic.name, for_log(error))
                    broken, self._subscription = self._subscription, None
                    if broken:
                        broken.close()
        self.stop()

    def _answer(self, message: Any) -> None:
        if self.take(lambda: (message.raw_data(), message.id(), message.source())):
            self._subscription.respond_success(message)
        else:
            self._subscription.respond_retry(message)

    def take(self, read: Callable[[], tuple[bytes, str, str]]) -> bool:
        """`read` gives a message's bytes, id and source. False if it must be delivered again."""
        try:
            self._handle(*read())
        except Exception as error:
            cause = error if isinstance(error, RetryLater) else for_log(error)
            log.warning("A message on %r will be delivered again, after: %s", self._topic.name, cause)
            return False
        return True

    def _handle(self, data: bytes, event_id: str, source: str) -> None:
        topic = self._topic
        try:
            action = _checked(topic.deserializer(data))
            own_id = action.id
            action = dataclasses.replace(action, topic=topic.name, id=own_id or event_id)
            fields = payloads.stored(action, "The action")
        except Exception as error:
            self._dead_letter(data, error)
            return
        identity = [topic.pubsub, topic.name, "" if own_id else source, action.id]
        if self._starts:
            self._services.client.start(
                self._starts,
                fields["payload"],
                instance_id=_digest(identity),
                exist_ok=True,
                transaction_id=action.transaction_id,
            )
        problems = [
            problem
            for address in (topic.address(action.transaction_id), topic.address(None))
            for problem in self._fan_out(address, _digest([*identity, address]), fields)
        ]
        if problems:
            raise problems[0]

    def _fan_out(self, address: str, id: str, fields: dict[str, Any]) -> list[RetryLater]:
        """Those that can take the action get it now. When it comes again for the rest, they drop it."""
        client, listeners = self._services.client, self._services.listeners
        problems, gone = [], {}
        for instance_id, origin in listeners.read(address).items():
            engine = client.connection.within(client.timeout_seconds)
            try:
                if not client.connection.run(
                    _offer(engine, instance_id, envelope(id, "action", address, fields))
                ):
                    gone[instance_id] = origin
            except RetryLater as problem:
                problems.append(problem)
        if gone:
            listeners.remove(address, gone)
        return problems

    def _dead_letter(self, data: bytes, error: Exception) -> None:
        topic = self._topic
        name = topic.dead_letter or f"{topic.name}-dead-letter"
        self._services.dapr.publish_event(
            topic.pubsub, name, data, data_content_type="application/octet-stream"
        )
        log.warning(
            "A message on %r was unreadable (%s), and went to %r.", topic.name, type(error).__name__, name
        )


async def _offer(engine: PatientEngine, instance_id: str, action: Envelope) -> bool:
    """False if the instance is not running."""
    status = await delivery.await_room(engine, instance_id, [action])
    if status is None or status.finished:
        return False
    await delivery.post(engine, instance_id, action)
    return True


def _checked(action: object) -> Action:
    if not (isinstance(action, Action) and isinstance(action.transaction_id, str) and action.transaction_id):
        raise TypeError("A deserializer must return an Action whose transaction_id is a string.")
    return action


def _digest(parts: list[str]) -> str:
    """This is the id by which repeats are known, so it must stay the same in every release."""
    return hashlib.sha256(payloads.encoded(parts, "The id").encode()).hexdigest()[:32]
