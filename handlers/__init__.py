"""This app's triggers. Their code is in `drasi_workflows.functions`, so that every app shares one copy."""

from pathlib import Path

import azure.functions as func

from drasi_workflows.functions import register


def register_handlers(app: func.FunctionApp) -> None:
    register(app, folder=Path(__file__).parents[1])
