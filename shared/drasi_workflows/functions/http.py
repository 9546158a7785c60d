"""The HTTP trigger for Event Grid, and other senders that keep trying. The host demands a function key."""

import json
import os

import azure.functions as func

from drasi_workflows.config import settings
from drasi_workflows.errors import RetryLater
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import FUNCTIONS_HTTP, Transport


def blueprint(reaction: Reaction) -> func.Blueprint:
    functions = func.Blueprint()
    route = (os.environ[settings.HTTP_ROUTE].strip("/") + "/{*rest}").lstrip("/")

    @functions.route(route, "request", methods=["POST", "OPTIONS"], auth_level=func.AuthLevel.FUNCTION)
    async def on_http_request(request: func.HttpRequest) -> func.HttpResponse:
        if handshake := _event_grid_handshake(request):
            return handshake
        try:
            await handle_request(reaction, request, FUNCTIONS_HTTP)
        except RetryLater as error:
            return try_again(str(error))
        return func.HttpResponse(status_code=200)

    return functions


async def handle_request(reaction: Reaction, request: func.HttpRequest, transport: Transport) -> None:
    traceparent = request.headers.get("traceparent")
    await reaction.handle(request.get_body(), traceparent=traceparent, transport=transport)


def try_again(reason: str) -> func.HttpResponse:
    return func.HttpResponse(reason, status_code=503, headers={"Retry-After": "5"})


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
