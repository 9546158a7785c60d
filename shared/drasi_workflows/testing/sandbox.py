"""What a test does with a sandbox."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self, cast

from drasi_workflows.authoring import Action, Client, Topic, Workflows, payloads
from drasi_workflows.authoring.replay.tasks import Target, name_of
from drasi_workflows.config import load_file
from drasi_workflows.decision import Decision
from drasi_workflows.testing.engine import Engine
from drasi_workflows.testing.pubsub import PubSub
from drasi_workflows.testing.rows import Rows
from drasi_workflows.testing.sidecar import VirtualConnection
from drasi_workflows.testing.timeline import Timeline
from drasi_workflows.testing.worker import Hold, Worker


class Sandbox:
    """Runs workflows in this thread, inside `with`. Every call returns once they have done all that they can.

    `activities` replaces some, each by a function of the input alone. `reaction` is the path of a configuration
    for `change`. The clock starts at `now`. Each turn is replayed, and a difference raises `NotDeterministic`.
    """

    client: Client
    """The real client. While it waits, time passes on the sandbox's clock."""
    decisions: list[Decision]
    """All that the reaction has decided."""

    def __init__(
        self,
        workflows: Workflows,
        *,
        activities: Mapping[Any, Callable[[Any], Any]] | None = None,
        reaction: str | os.PathLike[str] | None = None,
        now: datetime | None = None,
    ) -> None:
        if now and not now.tzinfo:
            raise ValueError("Give `now` a time zone, as in datetime(2027, 1, 2, tzinfo=UTC).")
        self.decisions = []
        self._workflows = workflows
        self._replacements = dict(activities or {})
        self._config = None if reaction is None else load_file(reaction)
        self._start = (now or datetime.now(UTC)).astimezone(UTC)

    def __enter__(self) -> Self:
        workflows = self._workflows
        with ExitStack() as stack:
            self._timeline = timeline = Timeline(self._start)
            stack.callback(timeline.close)
            self._worker = Worker(workflows.runtime)
            for activity, replacement in self._replacements.items():
                name = self._name_of(activity)
                self._worker.replacements[name] = workflows._replacing(name, replacement)
            self._connection = VirtualConnection(Engine(timeline, self._worker), timeline)
            self.client = stack.enter_context(Client(self._connection))
            self._pubsub = PubSub(timeline, workflows._subscribers)
            stack.enter_context(workflows._hosted_by(self.client, cast(Any, self._pubsub)))
            self._rows = self._config and Rows(
                self._config, connection=self._connection, timeline=timeline, observer=self.decisions.append
            )
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @property
    def now(self) -> datetime:
        """The time on the sandbox's clock, in UTC."""
        return self._timeline.now

    def advance(self, by: timedelta) -> None:
        """Moves the clock. Each timer on the way fires at its own time."""
        if not isinstance(by, timedelta) or by < timedelta(0):
            raise ValueError("Give a timedelta that is not negative, such as timedelta(days=7).")
        self._timeline.run(asyncio.sleep(by.total_seconds()))

    def hold(self, activity: Target) -> Hold:
        """Keeps the activity's calls in flight from now on, to test a timeout or a cancel in the middle of one."""
        hold = self._worker.holds[self._name_of(activity)] = Hold(self._do)
        return hold

    def change(self, query: str, *, before: Any = None, after: Any = None) -> list[Decision]:
        """Gives the reaction a row that is added (`after`), deleted (`before`) or updated (both).

        It returns what was decided meanwhile. A change that must wait, as under Debounce, goes on with `advance`.
        """
        if not self._rows:
            raise ValueError('This sandbox has no reaction. Make it with reaction="reaction.yaml".')
        if before is None and after is None:
            raise ValueError("Give the row as `before`, `after` or both.")
        before, after = (payloads.stored(row, "The row") for row in (before, after))
        earlier = len(self.decisions)
        self._timeline.run(self._rows.change(query, before, after))
        return self.decisions[earlier:]

    def publish(self, topic: Topic, action: Action | bytes) -> None:
        """Publishes as another service would. Bytes go to the topic's deserializer as they are."""
        data = action if isinstance(action, bytes) else topic.serializer(action)
        metadata = {} if isinstance(action, bytes) else {"cloudevent.id": action.id}
        self._do(lambda: self._pubsub.publish_event(topic.pubsub, topic.name, data, metadata))

    def published(self, topic: Topic) -> list[Action]:
        """All that anyone has published on the topic, oldest first."""
        messages = self._pubsub.published[topic.pubsub, topic.name]
        return [replace(topic.deserializer(data), topic=topic.name) for data in messages]

    def _do(self, work: Callable[[], None]) -> None:
        self._timeline.soon(work)
        self.advance(timedelta(0))

    def _name_of(self, activity: Target) -> str:
        """A name may be that of another app's activity."""
        name = name_of(activity)
        if not isinstance(activity, str) and not self._worker.has_activity(name):
            raise ValueError(
                f"{name} is not an activity of these workflows. Mark it with @workflows.activity."
            )
        return name
