"""A Dapr on loopback, for `dev`, the demo, the tests and the benchmarks."""

from drasi_workflows.local.components import component, sqlite_store, workflow_binding
from drasi_workflows.local.dapr import LocalDapr, LocalSidecar
from drasi_workflows.local.process import Process, free_port, wait_until
from drasi_workflows.local.programs import build_program, cache_folder, find_program

__all__ = [
    "LocalDapr",
    "LocalSidecar",
    "Process",
    "build_program",
    "cache_folder",
    "component",
    "find_program",
    "free_port",
    "sqlite_store",
    "wait_until",
    "workflow_binding",
]
