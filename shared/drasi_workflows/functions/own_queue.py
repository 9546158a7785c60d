"""What the host cannot do on the app's Storage Queue: choose when a message returns, and add one."""

import base64
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

import azure.functions as func

from drasi_workflows.errors import CannotPark, ConfigError, RetryLater, Unavailable
from drasi_workflows.telemetry import warn_now_and_then
from drasi_workflows.transports.expiry import seconds_until, warn_if_expiring

if TYPE_CHECKING:
    from azure.storage.queue.aio import QueueClient

_HOSTS_PAUSE_SECONDS = 5
# Well within the 10 minutes for which the rules expect that this transport can hide a message.
_LONGEST_PAUSE_SECONDS = 300
_DELIVERIES_PER_DOUBLING = 3
# 15 minutes. The usual waits for a missing change or an old run are shorter, and should end on time.
_PROMPT_DELIVERIES_OF_A_WAIT = 180
_LARGEST_MESSAGE_BYTES = 64 * 1024
_NEVER_EXPIRES = -1


def longer_pause_seconds(deliveries: int, *, age_seconds: float, has_failed: bool) -> int | None:
    """How long a message that is handed back stays away. None leaves that to `host.json`.

    Each delivery is a billed call, so a backlog must not go round every few seconds for all of an outage.
    """
    counted = deliveries if has_failed else deliveries - _PROMPT_DELIVERIES_OF_A_WAIT
    doublings = min(max(counted - 1, 0) // _DELIVERIES_PER_DOUBLING, 10)
    # Its deliveries may have been quick waits, and then one failure must not keep it away for minutes.
    seconds = min(_HOSTS_PAUSE_SECONDS << doublings, int(age_seconds / 4), _LONGEST_PAUSE_SECONDS)
    return seconds if seconds > _HOSTS_PAUSE_SECONDS else None


class OwnQueue:
    def __init__(self, name: str) -> None:
        self._name = name
        self._client: QueueClient | None = None
        self._kept_open = AsyncExitStack()

    @asynccontextmanager
    async def handling(self, message: func.QueueMessage) -> AsyncIterator[None]:
        """Around the work on a message. One that keeps being handed back returns ever later."""
        warn_if_expiring(message.expiration_time)
        try:
            yield
        except RetryLater as error:
            if seconds := longer_pause_seconds(
                message.dequeue_count or 1,
                age_seconds=-seconds_until(message.insertion_time) if message.insertion_time else 0,
                has_failed=isinstance(error, Unavailable | CannotPark),
            ):
                await self._hide(message, seconds)
            raise

    async def add(self, body: bytes) -> bool:
        """Whether the queue has taken it."""
        content = base64.b64encode(body).decode()
        if len(content) > _LARGEST_MESSAGE_BYTES:
            return False
        return await self._call(
            "add a message to", lambda client: client.send_message(content, time_to_live=_NEVER_EXPIRES)
        )

    async def _hide(self, message: func.QueueMessage, seconds: int) -> None:
        """This voids the host's receipt. The host takes that for a lost lease, and leaves the message alone."""
        await self._call(
            "delay a message of",
            lambda client: client.update_message(
                message.id or "", message.pop_receipt, visibility_timeout=seconds
            ),
        )

    async def _call(self, doing: str, call: Callable[["QueueClient"], Awaitable[object]]) -> bool:
        """Whether it succeeded. Azure's SDK takes half a second to import, which a cold start should not pay."""
        from azure.core.exceptions import AzureError

        from drasi_workflows.transports.storage_queue import open_queue, warn_of_failed_call

        try:
            # The worker has no hook to close it in, so it lasts as long as the process.
            self._client = self._client or await self._kept_open.enter_async_context(open_queue(self._name))
            await call(self._client)
        except ConfigError as error:
            warn_now_and_then(str(error))
        except AzureError as error:
            warn_of_failed_call(doing, self._name, error)
        else:
            return True
        return False
