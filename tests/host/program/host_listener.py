"""Polls a Storage Queue as the host's queue extension does."""

import asyncio
import base64
import os
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from azure.core.exceptions import HttpResponseError, ResourceExistsError, ResourceNotFoundError
from azure.storage.queue.aio import QueueClient
from host_protocol import TypedData
from host_worker import InvocationFailed

_SHORTEST_POLL_SECONDS = 0.1


def _seconds(time_span):
    hours, minutes, seconds = map(float, time_span.split(":"))
    return hours * 3600 + minutes * 60 + seconds


class QueueOptions(NamedTuple):
    batch_size: int
    new_batch_threshold: int
    max_dequeue_count: int
    visibility_seconds: int
    longest_poll_seconds: float
    is_base64: bool

    @classmethod
    def from_host_json(cls, written):
        left = dict(written)
        batch_size = left.pop("batchSize", 16)
        options = cls(
            batch_size,
            left.pop("newBatchThreshold", batch_size // 2 * os.cpu_count()),
            left.pop("maxDequeueCount", 5),
            int(_seconds(left.pop("visibilityTimeout", "00:00:00"))),
            _seconds(left.pop("maxPollingInterval", "00:01:00")),
            {"base64": True, "none": False}[left.pop("messageEncoding", "base64").lower()],
        )
        if left or not 1 <= batch_size <= 32:
            raise ValueError(
                f"extensions.queues: unknown names {list(left)}, or a batchSize outside 1 to 32."
            )
        return options


class QueueListener:
    def __init__(self, function, options, *, lease_seconds, older_by_seconds):
        self._older_by = timedelta(seconds=older_by_seconds)
        self._function, self._options, self._lease_seconds = function, options, lease_seconds
        name = function.bound["queueName"]
        self._queue = QueueClient.from_connection_string(function.connection, name)
        self._poison = None
        if not name.endswith("-poison"):
            self._poison = QueueClient.from_connection_string(function.connection, f"{name}-poison")

    async def run(self):
        running, pause = set(), _SHORTEST_POLL_SECONDS
        async with asyncio.TaskGroup() as tasks:
            while True:
                messages = await self._fetch()
                running = {task for task in running if not task.done()}
                running |= {tasks.create_task(self._process(message)) for message in messages}
                while len(running) > self._options.new_batch_threshold:
                    _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                if messages:
                    pause = _SHORTEST_POLL_SECONDS
                else:
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, self._options.longest_poll_seconds)

    async def _fetch(self):
        pages = self._queue.receive_messages(
            messages_per_page=self._options.batch_size, visibility_timeout=self._lease_seconds
        ).by_page()
        try:
            return [message async for message in await anext(pages)]
        except (StopAsyncIteration, ResourceNotFoundError):
            return []

    async def _process(self, message):
        most = self._options.max_dequeue_count
        body = self._decode(message.content)
        if body is None or message.dequeue_count > most:
            return await self._give_up(message)
        try:
            await self._invoke(message, body)
        except InvocationFailed:
            if message.dequeue_count >= most:
                return await self._give_up(message)
            return await self._hide(message, self._options.visibility_seconds)
        # If the lease was lost, the message comes again.
        with suppress(HttpResponseError):
            return await self._queue.delete_message(message)

    async def _invoke(self, message, body):
        """The lease is renewed whenever half of it has passed."""
        call = asyncio.create_task(
            self._function.invoke(
                TypedData(bytes=body),
                Id=message.id,
                DequeueCount=message.dequeue_count,
                PopReceipt=message.pop_receipt,
                InsertionTime=(message.inserted_on - self._older_by).isoformat(),
                ExpirationTime=message.expires_on.isoformat(),
            )
        )
        while not (await asyncio.wait([call], timeout=self._lease_seconds / 2))[0]:
            await self._hide(message, self._lease_seconds)
        call.result()

    def _decode(self, text):
        try:
            return base64.b64decode(text, validate=True) if self._options.is_base64 else text.encode()
        except ValueError:
            return None

    async def _hide(self, message, seconds):
        with suppress(HttpResponseError):
            hidden = await self._queue.update_message(
                message.id, message.pop_receipt, visibility_timeout=seconds
            )
            message.pop_receipt = hidden.pop_receipt

    async def _give_up(self, message):
        """A poison queue has none of its own, so there the message stays until its lease runs out."""
        if self._poison:
            with suppress(ResourceExistsError):
                await self._poison.create_queue()
            await self._poison.send_message(message.content)
            await self._queue.delete_message(message)
