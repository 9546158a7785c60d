"""A kit for writing Dapr workflows: an inbox, cancellation, sagas, action channels and state machines.

Dapr replays `replay/` and `machines/`. `client/` and `hosting/` do I/O. The files beside this one serve both sides.
"""

from drasi_workflows.authoring.channel import Channel, Condition
from drasi_workflows.authoring.client.client import Client, InstanceId, StartOptions
from drasi_workflows.authoring.client.description import Description
from drasi_workflows.authoring.client.history import HistoryEntry, HistoryKind
from drasi_workflows.authoring.client.starting import Reuse
from drasi_workflows.authoring.errors import (
    Cancelled,
    Closed,
    CompensationFailed,
    InvalidValue,
    Outcome,
    Rejected,
)
from drasi_workflows.authoring.hosting.workflows import WorkflowOptions, Workflows
from drasi_workflows.authoring.machines.conditions import AllOf, AnyOf, Results, Timer
from drasi_workflows.authoring.machines.decisions import Decision, complete, complete_if_empty, goto
from drasi_workflows.authoring.machines.machine import Machine, rpc, state
from drasi_workflows.authoring.replay.channels import ActionChannel
from drasi_workflows.authoring.replay.children import Child
from drasi_workflows.authoring.replay.compensation import Compensation, CompensationOrder
from drasi_workflows.authoring.replay.flow import CallOptions, ChannelOptions, ChildOptions, Flow
from drasi_workflows.authoring.replay.inbox import Message
from drasi_workflows.authoring.replay.locks import Lock
from drasi_workflows.authoring.replay.scheduler import Steps
from drasi_workflows.authoring.replay.variables import Var
from drasi_workflows.authoring.topics import GLOBAL, LOCAL, Action, Scope, Topic, Transaction
from drasi_workflows.envelope import InboxStatus

__all__ = [
    "GLOBAL",
    "LOCAL",
    "Action",
    "ActionChannel",
    "AllOf",
    "AnyOf",
    "CallOptions",
    "Cancelled",
    "Channel",
    "ChannelOptions",
    "Child",
    "ChildOptions",
    "Client",
    "Closed",
    "Compensation",
    "CompensationFailed",
    "CompensationOrder",
    "Condition",
    "Decision",
    "Description",
    "Flow",
    "HistoryEntry",
    "HistoryKind",
    "InboxStatus",
    "InstanceId",
    "InvalidValue",
    "Lock",
    "Machine",
    "Message",
    "Outcome",
    "Rejected",
    "Results",
    "Reuse",
    "Scope",
    "StartOptions",
    "Steps",
    "Timer",
    "Topic",
    "Transaction",
    "Var",
    "WorkflowOptions",
    "Workflows",
    "complete",
    "complete_if_empty",
    "goto",
    "rpc",
    "state",
]
