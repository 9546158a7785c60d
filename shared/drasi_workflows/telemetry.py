"""Logs, counters, lag and spans. None of them holds a key, an instance id or any other value of a row."""

import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import context, metrics, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from drasi_workflows.decision import Decision
from drasi_workflows.text import printable

Span = trace.Span
Parent = context.Context | None

log = logging.getLogger("drasi_workflows")

_tracer = trace.get_tracer("drasi_workflows")
_meter = metrics.get_meter("drasi_workflows")
_decisions = _meter.create_counter("drasi_workflows.decisions", "1", "Steps, by query, outcome and cause")
_handed_back = _meter.create_counter("drasi_workflows.handed_back", "1", "Changes returned to the transport")
_lag = _meter.create_histogram("drasi_workflows.lag", "s", "From the source's change to its workflow call")
_QUIET_SECONDS = 60.0
_warned: dict[str, float] = {}
_propagator = TraceContextTextMapPropagator()
_acting_for: ContextVar[Span | None] = ContextVar("acting_for", default=None)


def record_decision(decision: Decision, change_id: str | None, lag_ms: int | None) -> None:
    # A query id that is not configured is anybody's text, and would make a metric series of its own.
    query = "" if decision.cause == "unconfigured query" else decision.query or ""
    _decisions.add(1, {"query": query, "outcome": decision.outcome, "cause": decision.cause})
    if lag_ms is not None:
        _lag.record(max(lag_ms, 0) / 1000, {"query": query})
    level = logging.WARNING if decision.outcome == "park" else logging.DEBUG
    if log.isEnabledFor(level):
        fields = {"query": query, "change": change_id, "outcome": decision.outcome, "reason": decision.reason}
        line = " ".join(f"{name}={value}" for name, value in fields.items() if value)
        log.log(level, "%s", printable(line), extra={"drasi_workflows": fields})


def record_hand_back(query: str, error: Exception) -> None:
    _handed_back.add(1, {"query": query, "cause": type(error).__name__})


def record_bug(error: Exception) -> str:
    """Logs where it happened, but not its text, which may hold a row's values. Returns a reason to park with."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("An internal error, %s. Please report it.\n%s", type(error).__name__, frames)
    return f"internal error: {type(error).__name__}. The log says where. Please report it."


def parent_of(traceparent: str | None) -> Parent:
    return _propagator.extract({"traceparent": traceparent}) if traceparent else None


def start_span(query: str, change_id: str, op: str, parent: Parent) -> Span:
    attributes = {"drasi.query": query, "drasi.change": change_id, "drasi.op": op}
    return _tracer.start_span("drasi change", parent, trace.SpanKind.CONSUMER, attributes)


def end_span(span: Span, error: Exception | None) -> None:
    if error:
        span.set_attribute("drasi.handed_back", type(error).__name__)
    span.end()


@contextmanager
def acting_for(span: Span | None) -> Iterator[None]:
    """Engine calls made inside continue this span's trace."""
    token = _acting_for.set(span)
    try:
        yield
    finally:
        _acting_for.reset(token)


def trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    span = _acting_for.get()
    if span and span.get_span_context().is_valid:
        _propagator.inject(headers, trace.set_span_in_context(span))
    return headers


def warn_now_and_then(text: str) -> None:
    """For a condition that hundreds of messages meet at once."""
    now = time.monotonic()
    if now - _warned.get(text, -_QUIET_SECONDS) >= _QUIET_SECONDS:
        if len(_warned) > 100:
            _warned.clear()
        _warned[text] = now
        log.warning("%s", text)
