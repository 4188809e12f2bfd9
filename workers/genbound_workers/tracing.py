"""OpenTelemetry spans, which follow a caller's trace through the gateway, the queue and a worker.

The tracer is not installed globally, so that FastAPI and pydocket export nothing of their own:
their spans quote URLs and the messages of exceptions, which may hold a caller's data.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from genbound.errors import InvalidInput

# Unlike the default propagator it leaves out `baggage`, in which a caller may put anything.
_PROPAGATOR = TraceContextTextMapPropagator()
_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class Tracing:
    """This process's tracer. While nothing is exported, it only passes a caller's trace on."""

    tracer: trace.Tracer = trace.NoOpTracer()
    is_exporting = False


def _otlp_setting(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general


def _exporters() -> Iterator[Any]:
    """Those that the standard variables ask for. Without any variable there is none."""
    names = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp_setting("ENDPOINT") else "")
    for name in {each.strip().lower() for each in names.split(",")} - {"", "none"}:
        if name == "otlp":
            protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
            name = _OTLP_EXPORTERS.get(protocol, protocol)
        if not (found := entry_points(group="opentelemetry_traces_exporter", name=name)):
            raise InvalidInput(
                "OTEL_TRACES_EXPORTER",
                f"the exporter `{name}` is not installed; install its OpenTelemetry package, or "
                "use `otlp` with the protocol `http/protobuf`",
                code="unknown_name",
            )
        yield found[name].load()()


@contextmanager
def exporting_spans() -> Iterator[None]:
    """Export this process's spans, if the environment asks, and flush them at the end."""
    if not (exporters := list(_exporters())):
        yield
        return
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": "genbound"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    Tracing.tracer, Tracing.is_exporting = provider.get_tracer("genbound"), True
    try:
        yield
    finally:
        provider.shutdown()


def start_span(
    name: str, kind: SpanKind, parent: Mapping[str, str], start_ns: int | None = None
) -> Span:
    """Begin a span below the one that `parent`, a `traceparent` and its `tracestate`, names."""
    return Tracing.tracer.start_span(name, _PROPAGATOR.extract(parent), kind, start_time=start_ns)


def headers_of(span: Span) -> dict[str, str]:
    """The `traceparent` and `tracestate` that name a span."""
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers, trace.set_span_in_context(span))
    return headers
