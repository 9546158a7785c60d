"""Parks what the host has given up on, which would otherwise expire in the poison queue after seven days."""

import azure.functions as func

from handlers.current import current_reaction

blueprint = func.Blueprint()


@blueprint.queue_trigger("message", "%DRASI_QUEUE_NAME%-poison", "DRASI_QUEUE_CONNECTION")
async def on_poison_message(message: func.QueueMessage) -> None:
    await current_reaction().park(
        message.get_body(), "poisoned: the host gave up after maxDequeueCount deliveries"
    )
