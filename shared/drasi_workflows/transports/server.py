"""The HTTP side of `run`: health endpoints, and the Dapr subscriptions of Drasi's native reaction."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from drasi_workflows.changes.formats import MAX_MESSAGE_BYTES
from drasi_workflows.errors import DrasiWorkflowsError, SetupError
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import NATIVE_TOPIC
from drasi_workflows.telemetry import warn_now_and_then
from drasi_workflows.transports.topics import PubSub

_ROUTE = "/changes"
_RETRY_ROUTE = "/retries"


def health_routes(reaction: Reaction) -> list[web.RouteDef]:
    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="alive")

    async def ready(_: web.Request) -> web.Response:
        try:
            await reaction.check()
        except DrasiWorkflowsError:
            return web.Response(status=503, text="Dapr is not ready")
        return web.Response(text="ready")

    return [web.get("/healthz", alive), web.get("/readyz", ready)]


def subscription_routes(reaction: Reaction, pubsub: str, token: str | None) -> list[web.RouteDef]:
    broker = PubSub(pubsub, reaction.config)
    topics = {f"{query}-results": _ROUTE for query in reaction.config.queries} | {
        broker.retry_topic: _RETRY_ROUTE
    }

    def authorize(request: web.Request) -> None:
        given = request.headers.get("dapr-api-token", "").encode(errors="surrogateescape")
        if token and not hmac.compare_digest(given, token.encode()):
            raise web.HTTPUnauthorized(text="The dapr-api-token header must hold APP_API_TOKEN.")

    async def subscribe(request: web.Request) -> web.Response:
        authorize(request)
        return web.json_response(
            [{"pubsubname": pubsub, "topic": topic, "route": route} for topic, route in topics.items()]
        )

    async def receive(request: web.Request) -> web.Response:
        authorize(request)
        body = await request.read()
        handle = partial(
            reaction.handle, body, traceparent=request.headers.get("traceparent"), transport=NATIVE_TOPIC
        )
        try:
            # Dapr names its component in a header. Any other sender takes RETRY at its word.
            if "pubsubname" in request.headers:
                await broker.deliver(body, handle, is_retry=request.path == _RETRY_ROUTE)
            else:
                await handle()
        except DrasiWorkflowsError as error:
            warn_now_and_then(f"Handed back: {error}")
            return web.json_response({"status": "RETRY"})
        return web.json_response({"status": "SUCCESS"})

    return [web.get("/dapr/subscribe", subscribe), web.post(_ROUTE, receive), web.post(_RETRY_ROUTE, receive)]


@asynccontextmanager
async def serving(routes: list[web.RouteDef], host: str, port: int) -> AsyncIterator[None]:
    """On leaving, requests under way may finish."""
    app = web.Application(client_max_size=2 * MAX_MESSAGE_BYTES)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=15, handler_cancellation=True)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise SetupError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another port."
            ) from None
        yield
    finally:
        await runner.cleanup()
