import json
import logging

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from drasi_workflows.dapr.sidecar import Sidecar
from tests.support.messages import document, history, packed, row

TRACE = "1" * 32


async def test_counters_lag_spans_and_logs_tell_what_happened_and_hold_no_row_values(
    stack, name, caplog, monkeypatch
):
    reader, spans, provider = InMemoryMetricReader(), InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    metrics.set_meter_provider(MeterProvider([reader]))
    caplog.set_level(logging.DEBUG, "drasi_workflows")
    sent, call = [], Sidecar.call
    monkeypatch.setattr(
        Sidecar, "call", lambda *a, **k: sent.append((a[2], k.get("headers"))) or call(*a, **k)
    )

    add, update = history(row("secret-key", "secret"), row("secret-key", "secret too"))
    traced = {"specversion": "1.0", "traceparent": f"00-{TRACE}-{'2' * 16}-01", "data": json.loads(add)}
    failing = {"Action": "RaiseEvent", "EventName": "Changed", "InputTransform": "abs(v)"}
    async with stack.reaction(document(name, UpdatedAction=failing)) as reaction:
        for body in (json.dumps(traced), update, update, packed(3, None, row(None, "secret"))):
            await reaction.handle(body)

    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    assert {(*point.attributes.values(), point.value) for point in points["drasi_workflows.decisions"]} == {
        ("orders", "start", "", 1),
        ("orders", "park", "transform failed", 1),
        ("orders", "skip", "duplicate", 1),
        ("orders", "park", "null key", 1),
    }
    assert [point.count for point in points["drasi_workflows.lag"]] == [1]
    first, *others = spans.get_finished_spans()
    assert (f"{first.context.trace_id:x}", len(others)) == (TRACE, 2)
    (start_headers,) = (headers for path, headers in sent if "/start" in path)
    assert start_headers["traceparent"].startswith(f"00-{TRACE}-{first.context.span_id:016x}")
    assert [record.drasi_workflows["outcome"] for record in caplog.records] == [
        "start",
        "park",
        "skip",
        "park",
    ]
    assert "secret" not in repr([vars(record) for record in caplog.records]) + first.to_json() + repr(points)
