"""One run of an instance, from its start or last snapshot: its state, and the loop that yields to Dapr."""

import json
import logging
from collections.abc import Callable, Generator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from hashlib import sha256
from random import Random
from typing import Any
from uuid import UUID

from dapr.ext.workflow import DaprWorkflowContext, when_any

from drasi_workflows.authoring import payloads, sdk
from drasi_workflows.authoring.replay.history import History
from drasi_workflows.authoring.replay.inbox import Inbox, is_envelope
from drasi_workflows.authoring.replay.replies import Replies, refusal
from drasi_workflows.authoring.replay.scheduler import Scheduler, Steps
from drasi_workflows.envelope import INBOX_EVENT, STATUS_FIELD, Envelope, envelope

log = logging.getLogger("drasi_workflows.authoring")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
MICROSECOND = timedelta(microseconds=1)


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * MICROSECOND


class Run:
    def __init__(
        self, context: DaprWorkflowContext, saved: dict[str, Any], history: History, root: Steps[Any]
    ) -> None:
        self.context = context
        self.history = history
        self.began = self.now
        self.scheduler = Scheduler(root, self.began)
        self.inbox = Inbox(saved.get("inbox", {}))
        self.replies = Replies(saved.get("replies", {}))
        self.number: int = saved.get("number", 0)
        self.origin: int = saved.get("origin", self.began)
        """When the instance started. It tells this use of the instance id from earlier ones."""
        self.transaction_id: str = saved.get("transaction") or context.instance_id
        self.user_status: str = saved.get("status", "null")
        self.is_ending = False
        self.is_listening = True
        self.waiter: Any = None
        self.handlers: dict[str, Callable[[Envelope, int], None]] = {"rpc": self._call, "event": self._event}
        """By kind of envelope, for all but plain messages."""
        self.answer: Callable[[Envelope], str | None] = _not_a_machine
        """Gives None for an RPC that waits, which it adds to `unanswered`."""
        self.unanswered: dict[str, Envelope] = saved.get("unanswered", {})
        self.states: dict[str, Any] = {}
        """A machine's executions, by id."""
        self._request_id: str | None = saved.get("request")
        self._serial: int = saved.get("serial", 0)
        self.abandoned_task: int = saved.get("abandoned", 0)
        """The highest number that an activity or a child may have whose result nobody awaits."""
        sdk.number_tasks_after(context, self.abandoned_task)
        self._uuids = 0
        # Asked here, not where it matters: the SDK forgets an answer that it first gave on resuming from a pause.
        self.is_legacy = not context.is_patched("drasi.0.3")
        """Whether the run began under 0.2.0 or earlier. It must then keep the rules that its history was made by."""
        self._timers: dict[int, Any] = {}
        self._warned_of_history = False
        if not self.is_legacy:
            sdk.redirect_events(
                context, to=INBOX_EVENT, rewrap=lambda name, data: [envelope("", "event", name, data)]
            )

    def save(self) -> dict[str, Any]:
        saved = {
            "inbox": self.inbox.save(),
            "replies": self.replies.save(),
            "number": self.number + 1,
            "origin": self.origin,
            "transaction": self.transaction_id,
            "status": self.user_status,
            "request": self._request_id,
            "serial": self._serial,
        }
        # The snapshot's size decides when a history is full, so a run that uses neither must not gain a byte.
        optional = {"abandoned": self.abandoned_task, "unanswered": self.unanswered}
        return saved | {name: value for name, value in optional.items() if value}

    @property
    def now(self) -> int:
        """In microseconds since 1970, like every deadline."""
        return (self.context.current_utc_datetime.replace(tzinfo=None) - _NAIVE_EPOCH) // MICROSECOND

    def deadline(self, when: timedelta | datetime) -> int:
        if isinstance(when, timedelta):
            return self.now + when // MICROSECOND
        if isinstance(when, datetime) and when.tzinfo:
            return (when - _EPOCH) // MICROSECOND
        raise TypeError("Give a timedelta, such as timedelta(minutes=5), or a datetime with a time zone.")

    def new_id(self) -> str:
        """Never the same twice for this instance id, even if the id is used again."""
        self._serial += 1
        return f"{self.origin:x}-{self._serial}"

    def outside_id(self) -> str:
        """Unlike a `new_id`, it is no other instance's either."""
        return f"{self.context.instance_id}:{self.new_id()}"

    @cached_property
    def run_id(self) -> str:
        """Users have stored it, so it must never change."""
        return sha256(json.dumps([self.context.instance_id, self.origin]).encode()).hexdigest()[:16]

    @cached_property
    def random(self) -> Random:
        return Random(self._seed("random"))

    def uuid4(self) -> UUID:
        self._uuids += 1
        return UUID(bytes=self._seed(self._uuids)[:16], version=4)

    def _seed(self, purpose: object) -> bytes:
        """Running instances have drawn from it, so it must never change."""
        return sha256(
            json.dumps([self.context.instance_id, self.origin, self.number, purpose]).encode()
        ).digest()

    def warn(self, text: str, *values: object) -> None:
        if not self.context.is_replaying:
            log.warning(f"Instance %r: {text}", self.context.instance_id, *values)

    def drive(self) -> Generator[Any, Any, None]:
        """Returns when the root branch has exited."""
        scheduler = self.scheduler
        while True:
            scheduler.settle()
            if scheduler.root.done:
                return
            # Dapr keeps only the status that the latest replay set, so every pass sets it.
            self.publish()
            yield when_any(self._tasks())
            for deadline in [deadline for deadline, timer in self._timers.items() if timer.is_complete]:
                scheduler.note_timer(deadline, sdk.fired_for(self._timers.pop(deadline)) or deadline)
                self.history.add_step()
            if self.waiter and self.waiter.is_complete:
                body = self.waiter.get_result()
                self._accept(body if isinstance(body, list) else [body])
                # Only now, so that no continue-as-new leaves the rest of the list behind.
                self.waiter = None

    def _tasks(self) -> list[Any]:
        waits = list(self.scheduler.root.waits())
        # Dapr cannot withdraw a timer, so one is made only if none that exists fires in time.
        earliest = min((wait.deadline for wait in waits if wait.deadline is not None), default=None)
        if earliest is not None and not any(deadline <= earliest for deadline in self._timers):
            self._timers[earliest] = self.context.create_timer(moment(earliest))
        # Nor a waiter: a second one would leave the first to swallow an event.
        if self.is_listening and not self.waiter:
            self.waiter = self.context.wait_for_external_event(INBOX_EVENT)
        tasks = [self.waiter, *self._timers.values(), *(wait.task for wait in waits)]
        # Two branches may wait for one child, and the SDK refuses a task that it is given twice.
        return [task for task in dict.fromkeys(tasks) if task]

    def _accept(self, envelopes: list[Any]) -> None:
        inbox = self.inbox
        sizes = [payloads.size(entry) for entry in envelopes]
        self.history.add_step(sum(sizes))
        inbox.senders.begin_raise()
        for position, (entry, size) in enumerate(zip(envelopes, sizes, strict=True)):
            if not is_envelope(entry):
                inbox.malformed += 1
                self.warn("skipped a malformed envelope. Send with Client, or build it with envelope().")
            elif entry["kind"] == "message":
                if inbox.is_new(entry["id"], entry.get("sender")):
                    inbox.queue(entry["name"]).add(entry, size)
            else:
                # What came earlier in the list takes effect first, as if it had been raised on its own.
                if position:
                    self.scheduler.settle()
                if self.scheduler.root.done:
                    return
                self.handlers[entry["kind"]](entry, size)

    def _event(self, event: Envelope, size: int) -> None:
        message = envelope(self.new_id(), "message", event["name"], event.get("data"))
        self.inbox.queue_of_event(event["name"]).add(message, size)

    def _call(self, request: Envelope, _: int) -> None:
        id = request["id"]
        if id in self.unanswered:
            return
        if self.inbox.has_seen(id):
            self.replies.repeat(id, self.now)
        elif not self.is_ending and self.inbox.is_new(id) and (reply := self.answer(request)):
            self.replies.add(id, reply, self.now)

    def publish(self, **final: Any) -> None:
        inbox = self.inbox
        ours: dict[str, Any] = {
            "phase": "closing" if self.is_ending or inbox.closed else "open",
            "queued": inbox.queued_bytes,
            "run": self.run_id,
        }
        if inbox.closed and not self.is_ending:
            ours["closed"] = inbox.closed
        if self.history.is_full:
            ours["full"] = True
            if not self._warned_of_history:
                self._warned_of_history = True
                self.warn("its history is full, so senders wait. Call flow.continue_as_new() sooner.")
        if inbox.malformed:
            ours["malformed"] = inbox.malformed
        if self._request_id:
            ours["request"] = self._request_id
        if self.unanswered:
            ours["unanswered"] = list(self.unanswered)
        if self.states:
            ours["states"] = list(self.states)[:20]
        text = json.dumps(ours | final)
        if replies := self.replies.shown(self.now):
            text = f'{text[:-1]}, "replies": {{{replies}}}}}'
        self.context.set_custom_status(f'{{"{STATUS_FIELD}": {text}, "status": {self.user_status}}}')


def _not_a_machine(_: Envelope) -> str:
    return refusal("This instance runs a function, and only a Machine has RPCs. Use client.send().")
