"""The transport: a queue that delivers, hides and returns messages as the real ones do."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass

from drasi_workflows.errors import RetryLater, Unavailable
from drasi_workflows.functions.own_queue import longer_pause_seconds
from drasi_workflows.runtime.redelivery import pause_seconds
from tests.simulation.source import Message

ACKNOWLEDGED, HANDED_BACK, UNAVAILABLE, CUT_OFF = (
    "acknowledges",
    "hands back",
    "cannot serve",
    "never answers",
)

# host.json's visibilityTimeout, the HTTP trigger's Retry-After, and the Service Bus handler's shortest hold.
_FUNCTIONS_PAUSE_SECONDS = 5
_LONGEST_SERVICE_BUS_HOLD_SECONDS = 240


@dataclass(eq=False)
class Delivery:
    replica: object
    began: float
    ended: float = float("inf")
    answer: str | None = None


@dataclass(eq=False)
class _Copy:
    message: Message
    deliveries: int = 0


class Broker:
    def __init__(self, world):
        self._world, self._scenario, self._draw = world, world.scenario, world.draw
        self._visible = deque()
        self._in_hand = {}
        """For each replica, its copies with their deliveries and tasks."""
        self._other_messages = Counter()
        self.unacknowledged = 0
        self.is_empty = asyncio.Event()
        self.is_empty.set()

    def send(self, message):
        """Sends it at its time, with the schedule's faults."""
        world, draw = self._world, self._draw
        world.at(message.seconds, world.note, "Drasi sends", message, "which is LOST" if message.lost else "")
        if message.lost:
            return
        delay = (
            draw.uniform(0, draw.choice([0.1, 0.1, 0.1, 3, 15])) if world.happens("reordering", 0.7) else 0
        )
        if not message.punctual and world.happens("long delays", 0.1):
            delay += self._scenario.transport.reorder_window_ms / 1000 + draw.choice([-8, 5, 40])
        message.absences.append((message.seconds, message.seconds + delay))
        self.send_copy(message, message.seconds + delay)
        if world.happens("duplicates", 0.5):
            self.send_copy(message, message.seconds + delay + draw.choice([0.0001, 0.01, 0.3, 7, 25]))

    def send_copy(self, message, seconds):
        self.unacknowledged += 1
        self.is_empty.clear()
        self._world.at(seconds, self._show, _Copy(message))

    def take_back_from(self, replica):
        """The messages of a replica that has stopped stay hidden until their leases run out."""
        now = self._world.now()
        back = now + self._scenario.transport.hides_seconds
        for index, (copy, (delivery, task)) in enumerate(self._in_hand.pop(replica, {}).items()):
            task.cancel()
            if not delivery.answer:
                delivery.ended, delivery.answer = now, CUT_OFF
            copy.message.absences.append((now, back))
            self._world.at(back + index * 1e-5, self._show, copy)

    def deliver(self):
        while self._visible and not self._world.is_down("queue"):
            free = [replica for replica in self._world.replicas if self._has_room(replica)]
            if not free:
                return
            replica, copy = self._draw.choice(free), self._visible.popleft()
            delivery = Delivery(replica, self._world.now())
            copy.deliveries += 1
            copy.message.deliveries.append(delivery)
            self._world.note(replica, "gets", copy.message)
            self._in_hand.setdefault(replica, {})[copy] = (
                delivery,
                replica.spawn(self._handle(copy, delivery)),
            )

    def _has_room(self, replica):
        taken = len(self._in_hand.get(replica, ())) + self._other_messages[replica]
        return not replica.stopping and taken < self._scenario.in_flight

    def _free_a_place(self, replica):
        self._other_messages[replica] -= 1
        self.deliver()

    def _show(self, copy):
        self._visible.append(copy)
        self.deliver()

    async def _handle(self, copy, delivery):
        world, replica, error = self._world, delivery.replica, None
        try:
            await replica.reaction.handle(copy.message.body, transport=self._scenario.transport)
        except RetryLater as raised:
            error = raised
        except Exception as raised:
            if not delivery.answer:
                world.abort("handle raised an error", raised)
            return
        if delivery.answer:
            return
        delivery.ended = world.now()
        delivery.answer = (
            UNAVAILABLE if isinstance(error, Unavailable) else HANDED_BACK if error else ACKNOWLEDGED
        )
        world.note(replica, delivery.answer, copy.message, f"({error})" if error else "")
        held, hidden = self._pauses(error, copy) if error else (0, 0)
        if held:
            await asyncio.sleep(held)
        del self._in_hand[replica][copy]
        if world.happens("backlog", 0.7):
            # Other rows' messages, which lie between this one and the next, take its place for a while.
            self._other_messages[replica] += 1
            world.at(world.now() + self._draw.uniform(0, 20), self._free_a_place, replica)
        if error:
            world.at(world.now() + hidden, self._show, copy)
        else:
            self.unacknowledged -= 1
            if not self.unacknowledged:
                self.is_empty.set()
        self.deliver()

    def _pauses(self, error, copy):
        """How long a message that is handed back keeps its place in the replica, and then stays hidden."""
        name, deliveries = self._scenario.transport_name, copy.deliveries
        if name == "SERVICE_BUS":
            doublings = min(deliveries - 1, 10) if isinstance(error, Unavailable) else 0
            return min(_FUNCTIONS_PAUSE_SECONDS * 2**doublings, _LONGEST_SERVICE_BUS_HOLD_SECONDS), 0
        if name == "FUNCTIONS_QUEUE":
            age, has_failed = self._world.now() - copy.message.seconds, isinstance(error, Unavailable)
            longer = longer_pause_seconds(deliveries, age_seconds=age, has_failed=has_failed)
            return 0, longer or _FUNCTIONS_PAUSE_SECONDS
        if name == "FUNCTIONS_HTTP":
            return 0, _FUNCTIONS_PAUSE_SECONDS
        return 0, pause_seconds(error, deliveries)
