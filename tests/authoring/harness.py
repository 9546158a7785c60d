"""A workflow app inside the test process, on a real sidecar, so that a test defines its workflows in line."""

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
from drasi_workflows.authoring.client.connection import blocking
from drasi_workflows.envelope import INBOX_EVENT
from drasi_workflows.local import component, wait_until

PATIENCE_SECONDS = 60
_serial = itertools.count()


def attempts(count, pause=timedelta(milliseconds=1)):
    return RetryPolicy(first_retry_interval=pause, max_number_of_attempts=count)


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


class Kit:
    """One test's view of an app. It gives each thing that the test registers a name of its own."""

    def __init__(self, app, history_steps):
        self.app = app
        self.client = app.client
        self.sdk = app.client.connection.dapr
        self.history_steps = history_steps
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

    def gate(self):
        """An activity that stays in flight until `.open()`."""
        entered, opened = [], threading.Event()

        @self.activity
        def gate(_, value):
            entered.append(value)
            assert opened.wait(PATIENCE_SECONDS)
            return value

        gate.open = opened.set
        gate.await_entry = lambda count=1: wait_until(lambda: len(entered) >= count, "the activity to start")
        self._gates.append(gate)
        return gate

    def open_gates(self):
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
        blocking(engine.raise_event(instance_id, name, json.dumps(data).encode()))

    def await_status(self, instance_id, status):
        wait_until(lambda: self.client.describe(instance_id).status == status, f"the status {status!r}")

    def await_states(self, instance_id, *states):
        wait_until(lambda: self.client.describe(instance_id).states == list(states), f"the states {states}")

    def await_log(self, count):
        wait_until(lambda: len(self.log) >= count, f"{count} entries in the log")

    def runs(self, instance_id):
        """How often the instance has continued as new."""
        from_input = self.sdk.get_workflow_state(instance_id).serialized_input or "null"
        saved = json.loads(from_input)
        return saved.get("number", 0) if isinstance(saved, dict) else 0


def _renamed(thing):
    thing.__name__ = f"{thing.__name__}_{next(_serial)}"
    return thing
