"""Consumes an Azure Storage Queue."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from azure.core.exceptions import AzureError
from azure.storage.queue import QueueMessage
from azure.storage.queue.aio import QueueClient

from drasi_workflows.config.settings import QUEUE_CONNECTION
from drasi_workflows.dapr.sidecar import CALL_SECONDS
from drasi_workflows.errors import ConfigError, RetryLater, Unavailable
from drasi_workflows.runtime.reaction import Reaction
from drasi_workflows.runtime.redelivery import STORAGE_QUEUE, pause_seconds
from drasi_workflows.tasks import Tasks
from drasi_workflows.telemetry import warn_now_and_then
from drasi_workflows.text import quoted
from drasi_workflows.timing import pauses, stopwatch
from drasi_workflows.transports.expiry import warn_if_expiring

HIDDEN_SECONDS = int(STORAGE_QUEUE.hides_seconds)
GRACE_SECONDS = 15
_MESSAGES_PER_FETCH = 32
_DELETES_AT_ONCE = 32
_LOOK_SECONDS = 60


@asynccontextmanager
async def open_queue(name: str, env: Mapping[str, str] = os.environ) -> AsyncIterator[QueueClient]:
    """From the same settings as the Functions host: a connection string, or a URI and an identity."""
    options = {"retry_total": 0, "connection_timeout": CALL_SECONDS, "read_timeout": CALL_SECONDS}
    async with AsyncExitStack() as stack:
        try:
            if connection_string := env.get(QUEUE_CONNECTION):
                client = QueueClient.from_connection_string(connection_string, name, **options)  # type: ignore[arg-type]
            else:
                uri = env[f"{QUEUE_CONNECTION}__queueServiceUri"]
                from azure.identity.aio import DefaultAzureCredential

                client_id = env.get(f"{QUEUE_CONNECTION}__clientId") or env.get("AZURE_CLIENT_ID")
                identity = DefaultAzureCredential(
                    managed_identity_client_id=client_id, workload_identity_client_id=client_id
                )
                client = QueueClient(uri, name, await stack.enter_async_context(identity), **options)  # type: ignore[arg-type]
        except (ValueError, LookupError):
            raise ConfigError(
                f"Set {QUEUE_CONNECTION} to the storage account's connection string or, for a workload "
                f"identity, {QUEUE_CONNECTION}__queueServiceUri to https://<account>.queue.core.windows.net."
            ) from None
        yield await stack.enter_async_context(client)


def warn_of_failed_call(doing: str, queue_name: str, error: AzureError) -> None:
    # The SDK's own text can quote the URL, and so a shared access signature.
    code = getattr(error, "error_code", None) or type(error).__name__
    warn_now_and_then(
        f"Cannot {doing} the queue {quoted(queue_name)} ({getattr(code, 'value', code)}). "
        f"Check that it exists, and {QUEUE_CONNECTION}. Trying again."
    )


class QueueConsumer:
    def __init__(self, reaction: Reaction, queue: QueueClient, in_flight: int) -> None:
        self._reaction = reaction
        self._queue = queue
        self._in_flight = in_flight
        self._handlers = Tasks()
        self._room = asyncio.Event()
        self._calls = asyncio.Semaphore(_DELETES_AT_ONCE)
        self._fatal: BaseException | None = None
        self._next_look_at = stopwatch()

    async def run(self) -> None:
        """Until it is cancelled. Messages in flight then get `GRACE_SECONDS` to finish."""
        try:
            await self._fetch_forever()
        finally:
            await self._handlers.close(GRACE_SECONDS)

    async def _fetch_forever(self) -> None:
        waits = pauses(0.05, 2)
        while not self._fatal:
            free = self._in_flight - len(self._handlers)
            if free < min(_MESSAGES_PER_FETCH, (self._in_flight + 1) // 2):
                self._room.clear()
                await self._room.wait()
            elif await self._fetch(min(free, _MESSAGES_PER_FETCH)):
                waits = pauses(0.05, 2)
            else:
                await asyncio.sleep(next(waits))
        raise self._fatal

    async def _fetch(self, count: int) -> int:
        try:
            # In an outage, messages are better off on the queue.
            await self._reaction.wait_for_dapr(seconds=1)
            pages = self._queue.receive_messages(messages_per_page=count, visibility_timeout=HIDDEN_SECONDS)
            page = await anext(pages.by_page(), None)
            messages = [message async for message in page] if page else []
        except Unavailable as error:
            warn_now_and_then(f"Not taking messages: {error}")
            await self._look_at_the_oldest()
            return 0
        except AzureError as error:
            warn_of_failed_call("read", self._queue.queue_name, error)
            return 0
        for message in messages:
            self._handlers.start(self._handle(message)).add_done_callback(self._handler_ended)
        return len(messages)

    async def _look_at_the_oldest(self) -> None:
        """While no message is taken, nothing else would notice that they are about to expire."""
        if stopwatch() >= self._next_look_at:
            self._next_look_at = stopwatch() + _LOOK_SECONDS
            with suppress(AzureError):
                for message in await self._queue.peek_messages(_MESSAGES_PER_FETCH):
                    warn_if_expiring(message.expires_on)

    def _handler_ended(self, handler: asyncio.Task[None]) -> None:
        self._fatal = self._fatal or (None if handler.cancelled() else handler.exception())
        self._room.set()

    async def _handle(self, message: QueueMessage) -> None:
        warn_if_expiring(message.expires_on)
        handling = asyncio.create_task(self._reaction.handle(message.content or "", transport=STORAGE_QUEUE))
        try:
            while not (await asyncio.wait([handling], timeout=HIDDEN_SECONDS / 2))[0]:
                await self._hide(message, HIDDEN_SECONDS)
            handling.result()
        except RetryLater as error:
            if isinstance(error, Unavailable):
                warn_now_and_then(str(error))
            await self._hide(message, pause_seconds(error, message.dequeue_count or 1))
        else:
            # If this fails the message comes again, and is a duplicate.
            with suppress(AzureError):
                async with self._calls:
                    await self._queue.delete_message(message.id, message.pop_receipt)
        finally:
            handling.cancel()

    async def _hide(self, message: QueueMessage, seconds: int) -> None:
        try:
            async with self._calls:
                renewed = await self._queue.update_message(
                    message.id, message.pop_receipt, visibility_timeout=seconds
                )
            message.pop_receipt = renewed.pop_receipt
        except AzureError as error:
            warn_of_failed_call("renew a lease on", self._queue.queue_name, error)
