"""Tests workflows in this process, with no Dapr and on a virtual clock."""

from drasi_workflows.testing.determinism import NotDeterministic
from drasi_workflows.testing.sandbox import Sandbox
from drasi_workflows.testing.worker import Hold

__all__ = ["Hold", "NotDeterministic", "Sandbox"]
