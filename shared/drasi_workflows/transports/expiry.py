"""Azure deletes a message, unread, when its time to live is over. Drasi leaves that at 7 days."""

from datetime import UTC, datetime, timedelta

from drasi_workflows.telemetry import warn_now_and_then

_NOTICE = timedelta(days=2)


def seconds_until(time: datetime) -> float:
    """Azure's times are in UTC, whether they say so or not."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


def warn_if_expiring(expires_at: datetime | None) -> None:
    if expires_at and seconds_until(expires_at) < _NOTICE.total_seconds():
        warn_now_and_then(
            f"A message on the queue expires within {_NOTICE.days} days, and Azure then deletes it with its changes. "
            "End the outage or resume the workflow that it waits for. If it is too late, run `reconcile`."
        )
