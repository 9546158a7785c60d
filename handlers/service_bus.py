"""The Service Bus trigger. An exception hands the message back."""

import asyncio

import azure.functions as func

from drasi_workflows.errors import RetryLater, Unavailable
from handlers.current import current_reaction

# Service Bus delivers an abandoned message again at once, and by default dead-letters it after ten deliveries.
_HAND_BACK_SECONDS = 5
# The host renews a message's lock for five minutes.
_LONGEST_HOLD_SECONDS = 240

blueprint = func.Blueprint()


@blueprint.service_bus_queue_trigger("message", "DRASI_SERVICE_BUS_CONNECTION", "%DRASI_SERVICE_BUS_QUEUE%")
async def on_service_bus_message(message: func.ServiceBusMessage, context: func.Context) -> None:
    try:
        await current_reaction().handle(message.get_body(), traceparent=context.trace_context.trace_parent)
    except RetryLater as error:
        # Only an outage backs off. Behind a gap, a held message would keep the missing change out.
        doublings = (message.delivery_count or 1) - 1 if isinstance(error, Unavailable) else 0
        await asyncio.sleep(min(_HAND_BACK_SECONDS * 2**doublings, _LONGEST_HOLD_SECONDS))
        raise
