"""Parks what the host has given up on, which would otherwise expire in the poison queue after seven days."""

import os

import azure.functions as func

from drasi_workflows.config import settings
from drasi_workflows.functions.own_queue import OwnQueue
from drasi_workflows.runtime.reaction import Reaction

_REASON = "poisoned: the host gave up after maxDequeueCount deliveries"


def blueprint(reaction: Reaction) -> func.Blueprint:
    functions, queue = func.Blueprint(), OwnQueue(f"{os.environ[settings.QUEUE_NAME]}-poison")

    @functions.queue_trigger("message", f"%{settings.QUEUE_NAME}%-poison", settings.QUEUE_CONNECTION)
    async def on_poison_message(message: func.QueueMessage) -> None:
        async with queue.handling(message):
            await reaction.park(message.get_body(), _REASON)

    return functions
