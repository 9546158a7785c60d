"""The host's port: HTTP triggers, the Dapr extension's subscriptions, and what tests ask of the host itself."""

import re

from aiohttp import web
from host_protocol import Message, TypedData
from host_worker import InvocationFailed


def routes(functions, key):
    def of_kind(kind):
        return [function for function in functions if function.kind == kind]

    async def describe(_):
        fields = ("trigger", "invoked", "failed", "running", "most_at_once")
        return web.json_response({f.name: {name: getattr(f, name) for name in fields} for f in functions})

    subscriptions = [
        {"pubsubname": f.bound["pubSubName"], "topic": f.bound["topic"], "route": f"/{f.name}"}
        for f in of_kind("daprTopicTrigger")
    ]

    async def subscribe(_):
        return web.json_response(subscriptions)

    return [
        web.get("/admin/functions", describe),
        web.get("/dapr/subscribe", subscribe),
        *(web.post(f"/{f.name}", _answering(_topic, f)) for f in of_kind("daprTopicTrigger")),
        *(
            web.post("/admin/service-bus/{count}", _answering(_service_bus, f))
            for f in of_kind("serviceBusTrigger")
        ),
        *(
            web.route(method, _path(f.bound["route"]), _answering(_http, f, key))
            for f in of_kind("httpTrigger")
            for method in f.trigger["methods"]
        ),
    ]


def _path(template):
    """In ASP.NET's templates, a last `{*name}` matches any rest, and also none."""
    return re.sub(r"/\{\*(\w+)\}$", r"{\1:(?:/.*)?}", f"/api/{template}")


def _answering(invoke, *arguments):
    async def answer(request):
        try:
            return await invoke(request, *arguments)
        except InvocationFailed:
            raise web.HTTPInternalServerError from None

    return answer


async def _topic(request, function):
    await function.invoke(TypedData(string=await request.text()))
    return web.Response()


async def _service_bus(request, function):
    count = int(request.match_info["count"])
    await function.invoke(TypedData(bytes=await request.read()), DeliveryCount=count, UserProperties={})
    return web.Response()


async def _http(request, function, key):
    given = request.headers.get("x-functions-key") or request.query.get("code")
    if function.trigger["authLevel"].lower() != "anonymous" and given != key:
        raise web.HTTPUnauthorized
    content = Message(
        method=request.method,
        url=str(request.url),
        headers={name.lower(): value for name, value in request.headers.items()},
        params=dict(request.match_info),
        query=dict(request.query),
        body=TypedData(bytes=await request.read()),
    )
    reply = (await function.invoke(TypedData(http=content))).http
    return web.Response(status=int(reply.status_code), headers=reply.headers, body=reply.body.value)
