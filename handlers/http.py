"""The HTTP trigger, for drasi-server and Event Grid. The host demands a function key."""

import json
import os

import azure.functions as func

from drasi_workflows import RetryLater
from drasi_workflows.config import settings
from drasi_workflows.runtime.redelivery import FUNCTIONS_HTTP
from handlers.current import current_reaction

# drasi-server adds /changes/<query> to the address that it is given.
_ROUTE = os.environ[settings.HTTP_ROUTE].strip("/") + "/{*rest}"

blueprint = func.Blueprint()


@blueprint.route(
    _ROUTE.lstrip("/"), "request", methods=["POST", "OPTIONS"], auth_level=func.AuthLevel.FUNCTION
)
async def on_http_request(request: func.HttpRequest) -> func.HttpResponse:
    if handshake := _event_grid_handshake(request):
        return handshake
    try:
        await current_reaction().handle(
            request.get_body(), traceparent=request.headers.get("traceparent"), transport=FUNCTIONS_HTTP
        )
    except RetryLater as error:
        return func.HttpResponse(str(error), status_code=503, headers={"Retry-After": "5"})
    return func.HttpResponse(status_code=200)


def _event_grid_handshake(request: func.HttpRequest) -> func.HttpResponse | None:
    """Event Grid sends nothing until the endpoint has agreed, in one of two ways by schema."""
    if request.method == "OPTIONS":
        origin = request.headers.get("WebHook-Request-Origin")
        return func.HttpResponse(headers={"WebHook-Allowed-Origin": origin} if origin else {})
    if request.headers.get("aeg-event-type") != "SubscriptionValidation":
        return None
    try:
        code = request.get_json()[0]["data"]["validationCode"]
    except (ValueError, LookupError, TypeError):
        return func.HttpResponse("A validation event needs data.validationCode.", status_code=400)
    return func.HttpResponse(json.dumps({"validationResponse": code}), mimetype="application/json")
