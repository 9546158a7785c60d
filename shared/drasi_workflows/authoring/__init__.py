"""A kit for writing Dapr workflows: an inbox, cancellation, sagas, action channels and state machines."""

from drasi_workflows.authoring.client import Client
from drasi_workflows.authoring.conditions import AllOf, AnyOf, Channel, Results, Timer
from drasi_workflows.authoring.decisions import Decision, complete, complete_if_empty, goto
from drasi_workflows.authoring.errors import Cancelled, Closed, Rejected
from drasi_workflows.authoring.flow import Flow
from drasi_workflows.authoring.machine import Machine, rpc, state
from drasi_workflows.authoring.scheduler import Steps
from drasi_workflows.authoring.topics import GLOBAL, LOCAL, Action, Topic, Transaction
from drasi_workflows.authoring.workflows import Workflows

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
