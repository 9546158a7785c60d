"""A workflow app in the test process, on a real sidecar or in a sandbox. A test defines its workflows in line."""

import itertools
import json
import threading
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import pytest
from dapr.clients import DaprClient
from dapr.conf import settings
from dapr.ext.workflow import DaprWorkflowClient, RetryPolicy, WorkflowRuntime

from drasi_workflows.authoring import Client, Closed, Workflows
from drasi_workflows.envelope import INBOX_EVENT
from drasi_workflows.local import component, wait_until
from drasi_workflows.testing import Sandbox

PATIENCE_SECONDS = 60
_serial = itertools.count()

# For a test of threads or of the connection. A sandbox has neither.
only_on_dapr = pytest.mark.parametrize("app", ["dapr"], indirect=True)


def attempts(count, pause=timedelta(milliseconds=1)):
    return RetryPolicy(first_retry_interval=pause, max_number_of_attempts=count)


@contextmanager
def raising(kind, match=None):
    """`pytest.raises` for workflow code, where only an `Exception` fails the workflow."""
    try:
        with pytest.raises(kind, match=match) as caught:
            yield caught
    except pytest.fail.Exception as failure:
        raise AssertionError(str(failure)) from None


def pubsub(redis):
    return component("pubsub", "pubsub.redis", redisHost=f"127.0.0.1:{redis.port}", concurrency="1")


def connect(sidecar, timeout_seconds=PATIENCE_SECONDS):
    return Client(DaprWorkflowClient("127.0.0.1", str(sidecar.grpc_port)), timeout_seconds=timeout_seconds)


class App:
    def __init__(self, sidecar):
        self.sidecar = sidecar
        self.client = connect(sidecar)
        with mock.patch.object(settings, "DAPR_HTTP_ENDPOINT", sidecar.env["DAPR_HTTP_ENDPOINT"]):
            self.dapr = DaprClient(f"127.0.0.1:{sidecar.grpc_port}")
        runtime = WorkflowRuntime("127.0.0.1", str(sidecar.grpc_port), maximum_thread_pool_workers=32)
        self.workflows = Workflows(runtime, client=self.client, dapr=self.dapr)

    @contextmanager
    def running(self):
        self.workflows.start()
        try:
            wait_until(self.sidecar.has_worker, "the worker")
            yield self
        finally:
            self.workflows.shutdown()
            self.client.close()
            self.dapr.close()

    wait_until = staticmethod(wait_until)

    def gate(self, then):
        entered, opened = [], threading.Event()

        def gate(_, value):
            entered.append(value)
            assert opened.wait(PATIENCE_SECONDS)
            return then(value)

        self.workflows.activity(_renamed(gate))
        return gate, entered, opened.set


class SandboxApp:
    def __init__(self):
        self.workflows = Workflows(WorkflowRuntime())

    @contextmanager
    def running(self):
        with Sandbox(self.workflows) as self.box:
            self.client, self.dapr = self.box.client, self.workflows._services.dapr
            yield self

    def wait_until(self, condition, what):
        deadline = self.box.now + timedelta(seconds=PATIENCE_SECONDS)
        self.box.advance(timedelta(0))
        while not condition():
            assert self.box.now < deadline, f"waited in vain for {what}"
            self.box.advance(timedelta(milliseconds=10))

    def gate(self, then):
        gate = self.workflows.activity(_renamed(lambda _, value: then(value)))
        hold = self.box.hold(gate)
        return gate, hold, hold.release


class Kit:
    """One test's view of an app. It gives each thing that the test registers a name of its own."""

    def __init__(self, app, history_steps):
        self.app = app
        self.client = app.client
        self.sdk = app.client.connection.dapr
        self.history_steps = history_steps
        self.wait_until = app.wait_until
        self.log = []
        self._gates = []

        @self.activity
        def note(_, entry):
            self.log.append(entry)
            return entry

        self.note = note

    def activity(self, function):
        return self.app.workflows.activity(_renamed(function))

    def workflow(self, function=None, **options):
        register = self.app.workflows.workflow(**{"history_steps": self.history_steps} | options)
        return register(_renamed(function)) if function else lambda function: register(_renamed(function))

    def machine(self, machine=None, **options):
        register = self.app.workflows.machine(**{"history_steps": self.history_steps} | options)
        return register(_renamed(machine)) if machine else lambda machine: register(_renamed(machine))

    def gate(self, then=lambda value: value):
        """An activity that stays in flight until `.open()`."""
        gate, entered, gate.open = self.app.gate(then)
        gate.await_entry = lambda count=1: self.wait_until(
            lambda: len(entered) >= count, "the activity to start"
        )
        self._gates.append(gate)
        return gate

    def close(self):
        for gate in self._gates:
            gate.open()

    def run(self, workflow, input=None):
        return self.client.result(self.client.start(workflow, input))

    def ending(self, instance_id):
        """How an instance ended that gave no result."""
        with pytest.raises(Closed):
            self.client.result(instance_id)
        return self.client.describe(instance_id)

    def failure(self, workflow, input=None):
        ending = self.ending(self.client.start(workflow, input))
        assert ending.outcome == "failed"
        return ending.error

    def raise_raw(self, instance_id, body):
        self.raise_event(instance_id, INBOX_EVENT, body)

    def raise_event(self, instance_id, name, data):
        """The SDK's own client would drop a falsy value."""
        engine = self.client.connection.within(PATIENCE_SECONDS)
        self.client.connection.run(engine.raise_event(instance_id, name, json.dumps(data).encode()))

    def giving_up_after(self, seconds):
        return Client(self.client.connection, timeout_seconds=seconds)

    def await_status(self, instance_id, status):
        self.wait_until(lambda: self.client.describe(instance_id).status == status, f"the status {status!r}")

    def await_states(self, instance_id, *states):
        self.wait_until(
            lambda: self.client.describe(instance_id).states == list(states), f"the states {states}"
        )

    def await_log(self, count):
        self.wait_until(lambda: len(self.log) >= count, f"{count} entries in the log")

    def runs(self, instance_id):
        """How often the instance has continued as new."""
        from_input = self.sdk.get_workflow_state(instance_id).serialized_input or "null"
        saved = json.loads(from_input)
        return saved.get("number", 0) if isinstance(saved, dict) else 0


def _renamed(thing):
    thing.__name__ = f"{thing.__name__}_{next(_serial)}"
    return thing
