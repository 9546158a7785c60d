"""The trigger for drasi-server's HTTP reaction.

That sender has a bearer token and no function key. It sends one request at a time, and stops for good after three
failed tries within a second. So a change that must wait goes to the app's queue, and the request succeeds.
"""

import asyncio
import hmac
import os
from dataclasses import replace

import azure.functions as func

from drasi_workflows.config.settings import HTTP_ROUTE, QUEUE_NAME, SERVER_TOKEN
from drasi_workflows.errors import ConfigError, RetryLater
from drasi_workflows.functions.http import handle_request, try_again
from drasi_workflows.functions.own_queue import OwnQueue
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import FUNCTIONS_HTTP, holds_up_stream, pause_seconds
from drasi_workflows.telemetry import warn_now_and_then

_TRANSPORT = replace(FUNCTIONS_HTTP, serial=True)
# drasi-server adds /changes/<query> to the address that it is given.
_PATH = "drasi-server"
_ROUTE = _PATH + "/{*rest}"
# Azure's load balancer cuts a request off after 230 s.
_LONGEST_REQUEST_SECONDS = 200
_SHORTEST_TOKEN = 16


def blueprint(reaction: Reaction) -> func.Blueprint:
    token = os.environ[SERVER_TOKEN].strip()
    if len(token) < _SHORTEST_TOKEN:
        raise ConfigError(
            f"{SERVER_TOKEN} is all that guards its route, so it needs at least {_SHORTEST_TOKEN} characters. "
            "`openssl rand -hex 32` makes one."
        )
    if not os.environ.get(QUEUE_NAME):
        raise ConfigError(
            f"{SERVER_TOKEN} is set, so set {QUEUE_NAME}: changes that must wait are kept there."
        )
    if os.environ.get(HTTP_ROUTE, "").strip("/").lower() == _PATH:
        raise ConfigError(f"With {SERVER_TOKEN}, the route {_PATH} is taken. Change or remove {HTTP_ROUTE}.")
    functions, queue = func.Blueprint(), OwnQueue(os.environ[QUEUE_NAME])

    @functions.route(_ROUTE, "request", methods=["POST"], auth_level=func.AuthLevel.ANONYMOUS)
    async def on_drasi_server_request(request: func.HttpRequest) -> func.HttpResponse:
        if not _bears(token, request):
            refusal = f"The Authorization header must be Bearer and the value of {SERVER_TOKEN}."
            warn_now_and_then(f"A request was refused. {refusal}")
            return func.HttpResponse(refusal, status_code=401, headers={"WWW-Authenticate": "Bearer"})
        try:
            async with asyncio.timeout(_LONGEST_REQUEST_SECONDS):
                await handle_or_queue(request)
        except TimeoutError:
            return try_again(
                "The change could neither be applied nor queued. The function app's log says why."
            )
        return func.HttpResponse(status_code=200)

    async def handle_or_queue(request: func.HttpRequest) -> None:
        while True:
            try:
                return await handle_request(reaction, request, _TRANSPORT)
            except RetryLater as error:
                # In an outage the ledger has not noted the change's place, so the next request could overtake it.
                if not holds_up_stream(error) and await queue.add(request.get_body()):
                    return None
                warn_now_and_then(f"{error} drasi-server is kept waiting.")
                await asyncio.sleep(pause_seconds(error, deliveries=1))

    return functions


def _bears(token: str, request: func.HttpRequest) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(
        given.strip().encode(errors="replace"), token.encode(errors="replace")
    )
