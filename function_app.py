"""The Azure Functions entry point: puts the source root on the path and registers the configured triggers."""

import sys
from pathlib import Path

import azure.functions as func

sys.path.insert(0, str(Path(__file__).parent / "shared"))

from handlers import configured_blueprints

app = func.FunctionApp()
for blueprint in configured_blueprints():
    app.register_functions(blueprint)
