"""The Azure Functions entry point: puts the source root on the path and registers the configured triggers."""

import sys
from pathlib import Path

import azure.functions as func

sys.path.insert(0, str(Path(__file__).parent / "shared"))

from handlers import register_handlers

app = func.FunctionApp()
register_handlers(app)
