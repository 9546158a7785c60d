"""The Service Bus trigger. An exception hands the message back."""

import asyncio

import azure.functions as func

from drasi_workflows.errors import RetryLater
from drasi_workflows.runtime.redelivery import SERVICE_BUS, pause_seconds
from handlers.current import current_reaction

blueprint = func.Blueprint()


@blueprint.service_bus_queue_trigger("message", "DRASI_SERVICE_BUS_CONNECTION", "%DRASI_SERVICE_BUS_QUEUE%")
async def on_service_bus_message(message: func.ServiceBusMessage, context: func.Context) -> None:
    try:
        await current_reaction().handle(
            message.get_body(), traceparent=context.trace_context.trace_parent, transport=SERVICE_BUS
        )
    except RetryLater as error:
        # Service Bus delivers an abandoned message again at once, and dead-letters it after MaxDeliveryCount.
        await asyncio.sleep(min(pause_seconds(error, message.delivery_count or 1), SERVICE_BUS.holds_seconds))
        raise
