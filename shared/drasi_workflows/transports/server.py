"""The HTTP side of `run`: health endpoints, and the Dapr subscriptions of Drasi's native reaction."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec
from aiohttp import web

from drasi_workflows.changes.formats import MAX_MESSAGE_BYTES
from drasi_workflows.errors import DrasiWorkflowsError, RetryLater, SetupError
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import NATIVE_TOPIC, holds_up_stream
from drasi_workflows.telemetry import warn_now_and_then
from drasi_workflows.timing import stopwatch
from drasi_workflows.transports.redis_streams import PubSub, repeat_while

_ROUTE = "/changes"
_RETRY_ROUTE = "/retries"
_ROUND_SECONDS = 0.5


class _CloudEvent(msgspec.Struct):
    data: msgspec.Raw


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
    retry_topic = f"{reaction.config.name}-retries"
    topics = {f"{query}-results": _ROUTE for query in reaction.config.queries}
    broker = PubSub(pubsub)
    this_round: set[int] = set()
    round_began_at = 0.0

    def authorize(request: web.Request) -> None:
        given = request.headers.get("dapr-api-token", "").encode(errors="surrogateescape")
        if token and not hmac.compare_digest(given, token.encode()):
            raise web.HTTPUnauthorized(text="The dapr-api-token header must hold APP_API_TOKEN.")

    async def subscribe(request: web.Request) -> web.Response:
        authorize(request)
        retries = {retry_topic: _RETRY_ROUTE} if await broker.drops_hand_backs(if_unknown=False) else {}
        return web.json_response(
            [
                {"pubsubname": pubsub, "topic": topic, "route": route}
                for topic, route in (topics | retries).items()
            ]
        )

    async def receive(request: web.Request) -> web.Response:
        authorize(request)
        body = await request.read()
        handle = partial(
            reaction.handle, body, traceparent=request.headers.get("traceparent"), transport=NATIVE_TOPIC
        )
        try:
            # Dapr names its component in a header. Any other sender takes RETRY at its word.
            if "pubsubname" in request.headers and await broker.drops_hand_backs():
                await handle_or_requeue(handle, body, again=request.path == _RETRY_ROUTE)
            else:
                await handle()
        except DrasiWorkflowsError as error:
            warn_now_and_then(f"Handed back: {error}")
            return web.json_response({"status": "RETRY"})
        return web.json_response({"status": "SUCCESS"})

    async def handle_or_requeue(handle: Callable[[], Awaitable[None]], body: bytes, *, again: bool) -> None:
        """An outage holds up the stream, which keeps its order. Anything else must let other messages pass."""
        nonlocal round_began_at
        try:
            await repeat_while(holds_up_stream, handle)
        except RetryLater as error:
            if again:
                warn_now_and_then(f"Handed back: {error}")
                # A pause keeps every other message out, so there is one for each round and not for each message.
                if (name := _name_of(body)) in this_round:
                    await asyncio.sleep(round_began_at + _ROUND_SECONDS - stopwatch())
                    this_round.clear()
                    round_began_at = stopwatch()
                this_round.add(name)
            await repeat_while(holds_up_stream, partial(broker.publish, retry_topic, body))

    return [web.get("/dapr/subscribe", subscribe), web.post(_ROUTE, receive), web.post(_RETRY_ROUTE, receive)]


def _name_of(body: bytes) -> int:
    """Dapr rewrites a CloudEvent's envelope each time that it is published, but not its data."""
    with suppress(msgspec.DecodeError):
        return hash(bytes(msgspec.json.decode(body, type=_CloudEvent).data))
    return 0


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
