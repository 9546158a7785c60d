"""The Storage Queue trigger. An exception hands the message back."""

import azure.functions as func

from drasi_workflows.runtime.redelivery import FUNCTIONS_QUEUE
from handlers.current import current_reaction

blueprint = func.Blueprint()


@blueprint.queue_trigger("message", "%DRASI_QUEUE_NAME%", "DRASI_QUEUE_CONNECTION")
async def on_queue_message(message: func.QueueMessage, context: func.Context) -> None:
    await current_reaction().handle(
        message.get_body(), traceparent=context.trace_context.trace_parent, transport=FUNCTIONS_QUEUE
    )
