"""The Service Bus trigger. An exception hands the message back."""

import asyncio

import azure.functions as func

from drasi_workflows import RetryLater
from handlers.current import current_reaction

# Service Bus delivers an abandoned message again at once, and dead-letters it after a set number of deliveries.
_HAND_BACK_SECONDS = 5

blueprint = func.Blueprint()


@blueprint.service_bus_queue_trigger("message", "DRASI_SERVICE_BUS_CONNECTION", "%DRASI_SERVICE_BUS_QUEUE%")
async def on_service_bus_message(message: func.ServiceBusMessage, context: func.Context) -> None:
    try:
        await current_reaction().handle(message.get_body(), traceparent=context.trace_context.trace_parent)
    except RetryLater:
        await asyncio.sleep(_HAND_BACK_SECONDS)
        raise
