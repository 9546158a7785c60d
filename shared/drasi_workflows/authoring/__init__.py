"""A kit for writing Dapr workflows: an inbox, cancellation, sagas, action channels and state machines."""

from drasi_workflows.authoring.client.client import Client
from drasi_workflows.authoring.errors import Cancelled, Closed, Rejected
from drasi_workflows.authoring.hosting.workflows import Workflows
from drasi_workflows.authoring.machines.conditions import AllOf, AnyOf, Channel, Results, Timer
from drasi_workflows.authoring.machines.decisions import Decision, complete, complete_if_empty, goto
from drasi_workflows.authoring.machines.machine import Machine, rpc, state
from drasi_workflows.authoring.replay.flow import Flow
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.authoring.topics import GLOBAL, LOCAL, Action, Topic, Transaction

__all__ = [
    "GLOBAL",
    "LOCAL",
    "Action",
    "AllOf",
    "AnyOf",
    "Cancelled",
    "Channel",
    "Client",
    "Closed",
    "Decision",
    "Flow",
    "Machine",
    "Rejected",
    "Results",
    "Steps",
    "Timer",
    "Topic",
    "Transaction",
    "Workflows",
    "complete",
    "complete_if_empty",
    "goto",
    "rpc",
    "state",
]
