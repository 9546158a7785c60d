"""A Storage Queue, as its producer and an observer see it."""

import base64
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from azure.storage.queue import QueueClient

from drasi_workflows.local import wait_until
from tests.support.stack import unique

_SENDERS = 4


class Queue:
    def __init__(self, connection_string, name=None, *, create=True):
        self.name = name or unique("queue")
        self.env = {"DRASI_QUEUE_NAME": self.name, "DRASI_QUEUE_CONNECTION": connection_string}
        self.client = QueueClient.from_connection_string(connection_string, self.name)
        if create:
            self.client.create_queue()

    def __len__(self):
        """Hidden messages count too."""
        return self.client.get_queue_properties().approximate_message_count

    def send(self, messages, *, plain=False, in_order=False, hidden_seconds=None, life_seconds=None):
        """In base64, as Drasi does, and a few at a time unless `in_order`.

        With `hidden_seconds`, it is as if a consumer had taken them and died.
        """
        texts = ((message if plain else base64.b64encode(message)).decode() for message in messages)
        with ThreadPoolExecutor(1 if in_order else _SENDERS) as senders:
            send = partial(
                self.client.send_message, visibility_timeout=hidden_seconds, time_to_live=life_seconds
            )
            list(senders.map(send, texts))

    def count_deliveries(self, count):
        """As if its one message had been handed back that often."""
        for _ in range(count):
            self.client.update_message(self.client.receive_message(), visibility_timeout=0)

    def visible(self):
        """The first messages that nobody holds."""
        return self.client.peek_messages(32)

    def wait_until_empty(self, seconds=120):
        wait_until(lambda: len(self) == 0, f"the queue {self.name} to empty", seconds)
