"""Routes for a pod's probes. The host's own ping answers 200 even if the app has not loaded."""

import os

import azure.functions as func

from drasi_workflows.config import settings
from drasi_workflows.errors import DrasiWorkflowsError
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.telemetry import warn_now_and_then


def blueprint(reaction: Reaction) -> func.Blueprint:
    functions = func.Blueprint()
    route = (os.environ[settings.HEALTH_ROUTE].strip("/") + "/{probe}").lstrip("/")

    @functions.route(route, "request", methods=["GET"], auth_level=func.AuthLevel.ANONYMOUS)
    async def on_health_request(request: func.HttpRequest) -> func.HttpResponse:
        probe = request.route_params.get("probe")
        if probe == "healthz":
            return func.HttpResponse("alive")
        if probe != "readyz":
            return func.HttpResponse(status_code=404)
        try:
            await reaction.check()
        except DrasiWorkflowsError as error:
            # Anyone may ask, so the cause goes to the log alone.
            warn_now_and_then(f"Not ready: {error}")
            return func.HttpResponse("Dapr is not ready", status_code=503)
        return func.HttpResponse("ready")

    return functions
