"""The function app. `register` adds each of the reaction's triggers whose settings are present."""

import azure.functions as func

from drasi_workflows.functions import register

app = func.FunctionApp()
register(app)
