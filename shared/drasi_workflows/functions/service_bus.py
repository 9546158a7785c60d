"""The Service Bus trigger. An exception hands the message back."""

import asyncio

import azure.functions as func

from drasi_workflows.config.settings import SERVICE_BUS_CONNECTION, SERVICE_BUS_QUEUE
from drasi_workflows.errors import RetryLater
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import SERVICE_BUS, pause_seconds
from drasi_workflows.transports.expiry import warn_if_expiring


def blueprint(reaction: Reaction) -> func.Blueprint:
    functions = func.Blueprint()

    @functions.service_bus_queue_trigger("message", SERVICE_BUS_CONNECTION, f"%{SERVICE_BUS_QUEUE}%")
    async def on_service_bus_message(message: func.ServiceBusMessage, context: func.Context) -> None:
        try:
            await reaction.handle(
                message.get_body(), traceparent=context.trace_context.trace_parent, transport=SERVICE_BUS
            )
        except RetryLater as error:
            warn_if_expiring(message.expires_at_utc)
            # Service Bus delivers an abandoned message again at once, and dead-letters it after MaxDeliveryCount.
            await asyncio.sleep(
                min(pause_seconds(error, message.delivery_count or 1), SERVICE_BUS.holds_seconds)
            )
            raise

    return functions
