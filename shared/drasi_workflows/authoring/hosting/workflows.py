"""Registers functions and machines with Dapr's workflow runtime."""

import signal
import threading
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from dapr.clients import DaprClient
from dapr.ext.workflow import DaprWorkflowContext, WorkflowRuntime, alternate_name

from drasi_workflows.authoring.client.client import Client
from drasi_workflows.authoring.client.connection import blocking
from drasi_workflows.authoring.hosting.activities import converting
from drasi_workflows.authoring.hosting.forgotten import refuse_forgotten_calls
from drasi_workflows.authoring.hosting.holding import HoldingTurn
from drasi_workflows.authoring.hosting.services import Services
from drasi_workflows.authoring.hosting.subscriber import Routing, Subscriber
from drasi_workflows.authoring.machines.interpreter import MachineBody
from drasi_workflows.authoring.machines.machine import Definition, Machine
from drasi_workflows.authoring.replay import history, tasks
from drasi_workflows.authoring.replay.compensation import CompensationOrder, checked_order
from drasi_workflows.authoring.replay.lifecycle import Body, FunctionBody, Lifecycle, Settings
from drasi_workflows.authoring.signatures import signature_of
from drasi_workflows.authoring.topics import Action, Topic

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=type[Machine])


class WorkflowOptions(TypedDict, total=False):
    """The keywords of `@workflows.workflow` and `@workflows.machine`."""

    timeout: timedelta
    """Counted from the instance's start, across every continue-as-new."""
    compensation_order: CompensationOrder
    compensate_within_timeout: bool
    """Start no compensation once the timeout has passed."""
    history_steps: int


class Workflows:
    """Registers and hosts workflows, machines and activities.

    `client` and `dapr` are needed only if the sidecar is not the one that the environment names.
    `state_store` keeps the listeners of topics. A history is long after `history_steps`.
    """

    def __init__(
        self,
        runtime: WorkflowRuntime,
        *,
        state_store: str = "statestore",
        history_steps: int = history.DEFAULT_STEPS,
        client: Client | None = None,
        dapr: DaprClient | None = None,
    ) -> None:
        self.runtime = runtime
        self._history_steps = history_steps
        self._workflows: dict[str, Callable[..., Any]] = {}
        self._activities: dict[str, Callable[..., Any]] = {}
        self._subscribers: dict[Topic, Subscriber] = {}
        self._services = Services(client, dapr, state_store)
        self._services.register(runtime)
        HoldingTurn.serve(runtime)

    @property
    def client(self) -> Client:
        """For activities. In a `Sandbox` it is the sandbox's client."""
        return self._services.client

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def activity(self, function: F) -> F:
        """Registers an ordinary Dapr activity, `function(context, input)`, and leaves it callable."""
        name = tasks.name_of(function)
        self.runtime.register_activity(
            converting(function, lambda: signature_of(function, "activity", name)), name=name
        )
        self._activities[name] = function
        return function

    @overload
    def workflow(self, function: F, /) -> F: ...
    @overload
    def workflow(
        self, /, *, name: str | None = None, **options: Unpack[WorkflowOptions]
    ) -> Callable[[F], F]: ...
    def workflow(
        self, function: F | None = None, /, *, name: str | None = None, **options: Unpack[WorkflowOptions]
    ) -> F | Callable[[F], F]:
        """Registers `function(flow, input)`. Other workflows can still run it in line, with `await`."""

        def register(function: F) -> F:
            if isinstance(function, type) or not callable(function):
                raise TypeError(
                    "@workflows.workflow goes on a function. For a class, use @workflows.machine."
                )
            if name:
                alternate_name(name)(function)
            self._register(function, lambda: FunctionBody(function, tasks.name_of(function)), options)
            return function

        return register(function) if function else register

    @overload
    def machine(self, machine: M, /) -> M: ...
    @overload
    def machine(self, /, **options: Unpack[WorkflowOptions]) -> Callable[[M], M]: ...
    def machine(
        self, machine: M | None = None, /, **options: Unpack[WorkflowOptions]
    ) -> M | Callable[[M], M]:
        """Registers a subclass of `Machine` as a workflow with the name of the class."""

        def register(machine: M) -> M:
            definition = Definition(machine)
            self._register(machine, lambda: MachineBody(definition), options)
            return machine

        return register(machine) if machine else register

    def subscribe(
        self,
        topic: Topic,
        *,
        start: tasks.Target | None = None,
        instance_id: Callable[[Action], str] | None = None,
        var_id: Callable[[Action], str | None] | None = None,
    ) -> Topic:
        """Lets workflows open channels on the topic.

        An action for which `var_id` gives an id answers that `Var`. Any other starts the workflow `start`, under
        the id that `instance_id` gives.
        """
        if any(each.address(None) == topic.address(None) for each in self._subscribers):
            raise ValueError(f"The topic {topic.name!r} is already subscribed. Subscribe to it once.")
        if self._services.is_subscribed:
            raise ValueError(f"Subscribe to the topic {topic.name!r} before workflows.start().")
        routing = Routing(tasks.name_of(start) if start else None, instance_id, var_id)
        self._subscribers[topic] = Subscriber(self._services, topic, routing)
        return topic

    def start(self) -> None:
        """Starts the runtime and reads the subscribed topics, in the background."""
        self._check()
        self._services.is_subscribed = True
        self.runtime.start()
        try:
            for subscriber in self._subscribers.values():
                subscriber.start()
        except BaseException:
            self.shutdown()
            raise

    def shutdown(self) -> None:
        """Stops what `start` started, and closes the connections that it opened."""
        for subscriber in self._subscribers.values():
            subscriber.stop()
        self.runtime.shutdown()
        self._services.close()

    def serve(self) -> None:
        """For a program that only hosts workflows: starts, and shuts down on Ctrl-C or SIGTERM."""
        stopped = threading.Event()
        self.start()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopped.set())
        while not stopped.wait(1):
            pass
        self.shutdown()

    def _hosted_by(self, client: Client, dapr: DaprClient) -> AbstractContextManager[None]:
        """A sandbox's `start` and `shutdown`."""
        self._check()
        return self._services.using(client, dapr)

    def _replacing(self, name: str, replacement: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
        """A sandbox's stand-in for an activity. It gets the input alone, in the type that the activity declares."""

        def run(_: object, input: Any) -> Any:
            result = replacement(input)
            return blocking(result) if isinstance(result, Coroutine) else result

        return converting(
            run, lambda: replace(signature_of(self._activities.get(name), "activity", name), count=2)
        )

    def _check(self) -> None:
        """Again, now that helpers which stand below their workflows exist too."""
        for workflow in self._workflows.values():
            refuse_forgotten_calls(workflow)

    def _register(
        self, workflow: Callable[..., Any], body: Callable[[], Body], options: WorkflowOptions
    ) -> None:
        name = tasks.name_of(workflow)
        refuse_forgotten_calls(workflow)
        if unknown := options.keys() - WorkflowOptions.__optional_keys__:
            known = ", ".join(sorted(WorkflowOptions.__optional_keys__))
            raise TypeError(f"{name}: there is no option {min(unknown)!r}. Use one of: {known}.")
        settings = Settings(
            options.get("timeout"),
            checked_order(options.get("compensation_order", "reverse")),
            options.get("compensate_within_timeout", False),
            options.get("history_steps", self._history_steps),
            self._workflows.keys(),
            self._subscribers.keys(),
        )
        if not isinstance(settings.timeout, timedelta | None):
            raise TypeError(f"{name}: the timeout must be a timedelta, such as timedelta(hours=1).")
        if settings.history_steps < 1:
            raise ValueError(f"{name}: history_steps must be 1 or more.")

        def orchestrate(context: DaprWorkflowContext, input: Any) -> Generator[Any, Any, Any]:
            return Lifecycle(context, input, body(), settings).live()

        self.runtime.register_workflow(orchestrate, name=name)
        self._workflows[name] = workflow
