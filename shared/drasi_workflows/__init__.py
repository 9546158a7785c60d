"""Start, signal, restart and end Dapr workflows from Drasi query changes, once and in order."""

from typing import TYPE_CHECKING, Any

from drasi_workflows.errors import ConfigError, DrasiWorkflowsError, RetryLater

if TYPE_CHECKING:
    from drasi_workflows.decision import Decision
    from drasi_workflows.runtime.reaction import Reaction

__all__ = ["ConfigError", "Decision", "DrasiWorkflowsError", "Reaction", "RetryLater"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: a workflow app that imports only `authoring` needs none of the reaction.
    if name == "Reaction":
        from drasi_workflows.runtime.reaction import Reaction

        return Reaction
    if name == "Decision":
        from drasi_workflows.decision import Decision

        return Decision
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
