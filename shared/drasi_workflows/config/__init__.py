"""The Reaction document, validated and resolved."""

from drasi_workflows.config.loading import load_drasi_environment, load_file, load_text
from drasi_workflows.config.resolved import Action, Config, Query, Route

__all__ = ["Action", "Config", "Query", "Route", "load_drasi_environment", "load_file", "load_text"]
