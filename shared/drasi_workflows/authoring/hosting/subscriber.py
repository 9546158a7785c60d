"""Reads one topic, and hands each action to every instance that listens for it."""

import dataclasses
import hashlib
import threading
from collections.abc import Callable
from typing import Any

from drasi_workflows.authoring import payloads
from drasi_workflows.authoring.client import delivery
from drasi_workflows.authoring.client.connection import PatientEngine
from drasi_workflows.authoring.errors import Closed, for_log
from drasi_workflows.authoring.hosting.services import Services
from drasi_workflows.authoring.replay.run import log
from drasi_workflows.authoring.replay.tasks import checked_id
from drasi_workflows.authoring.replay.variables import split_id
from drasi_workflows.authoring.topics import Action, Deserializer, Topic
from drasi_workflows.envelope import Envelope, envelope
from drasi_workflows.errors import RetryLater

_RECONNECT_SECONDS = 1.0


@dataclasses.dataclass(frozen=True, slots=True)
class Routing:
    """What an action does besides reaching the channels: the keywords of `workflows.subscribe`."""

    start: str | None
    instance_id: Callable[[Action], str] | None
    var_id: Callable[[Action], str | None] | None

    def __post_init__(self) -> None:
        for keyword in ("instance_id", "var_id"):
            if not (getattr(self, keyword) is None or callable(getattr(self, keyword))):
                raise TypeError(f"workflows.subscribe: {keyword} must be a function of the action.")
        if self.instance_id and not self.start:
            raise TypeError("workflows.subscribe: instance_id names what start= starts. Give both.")


@dataclasses.dataclass(slots=True)
class _Reading:
    """What one deserializer made of a message. Only the topic's own, which is None here, starts and answers."""

    fields: dict[str, Any]
    identity: list[str]
    deserializer: Deserializer | None
    instance_id: str | None = None
    var_id: str | None = None
    error: str | None = None


class Subscriber:
    def __init__(self, services: Services, topic: Topic, routing: Routing) -> None:
        self._services = services
        self._topic = topic
        self._routing = routing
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
        readings, errors = [], []
        for deserializer in (None, *topic.channel_deserializers):
            try:
                readings.append(self._reading(data, deserializer, event_id=event_id, source=source))
            except Exception as error:
                errors.append(error)
        if not readings:
            self._dead_letter(data, errors[0])
            return
        problems = []
        for reading in readings:
            if reading.var_id is not None:
                self._answer_var(reading.var_id, reading)
            elif reading.instance_id is not None:
                self._start_workflow(reading.instance_id, reading)
            for transaction_id in (reading.fields["transaction_id"], None):
                address = topic.address(transaction_id, reading.deserializer)
                problems += self._fan_out(address, _digest([*reading.identity, address]), reading.fields)
        if problems:
            raise problems[0]

    def _reading(
        self, data: bytes, deserializer: Deserializer | None, *, event_id: str, source: str
    ) -> _Reading:
        """It has no effect, and any error means that the message is unreadable."""
        topic, routing = self._topic, self._routing
        action = _checked((deserializer or topic.deserializer)(data))
        identity = [topic.pubsub, topic.name, "" if action.id else source, action.id or event_id]
        action = dataclasses.replace(action, topic=topic.name, id=action.id or event_id)
        reading = _Reading(payloads.stored(action, "The action"), identity, deserializer)
        if deserializer:
            return reading
        if routing.var_id and (var_id := routing.var_id(action)) is not None:
            checked_id(split_id(var_id)[0])
            reading.var_id, reading.error = var_id, action.headers.get("error")
        elif routing.start:
            reading.instance_id = (
                checked_id(routing.instance_id(action)) if routing.instance_id else _digest(identity)
            )
        return reading

    def _start_workflow(self, instance_id: str, reading: _Reading) -> None:
        assert self._routing.start
        self._services.client._start(
            self._routing.start,
            reading.fields["payload"],
            instance_id=instance_id,
            exist_ok=True,
            transaction_id=reading.fields["transaction_id"],
        )

    def _answer_var(self, var_id: str, reading: _Reading) -> None:
        client, id = self._services.client, _digest(reading.identity)
        try:
            if reading.error is None:
                client.resolve(var_id, reading.fields["payload"], id=id)
            else:
                client.reject(var_id, reading.error, id=id)
        except Closed as closed:
            log.warning("An answer on %r was dropped: its workflow is %s.", self._topic.name, closed.outcome)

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
