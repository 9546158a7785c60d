"""The Storage Queue trigger. An exception hands the message back."""

import os

import azure.functions as func

from drasi_workflows.config import settings
from drasi_workflows.functions.own_queue import OwnQueue
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import FUNCTIONS_QUEUE


def blueprint(reaction: Reaction) -> func.Blueprint:
    functions, queue = func.Blueprint(), OwnQueue(os.environ[settings.QUEUE_NAME])

    @functions.queue_trigger("message", f"%{settings.QUEUE_NAME}%", settings.QUEUE_CONNECTION)
    async def on_queue_message(message: func.QueueMessage, context: func.Context) -> None:
        async with queue.handling(message):
            await reaction.handle(
                message.get_body(), traceparent=context.trace_context.trace_parent, transport=FUNCTIONS_QUEUE
            )

    return functions
