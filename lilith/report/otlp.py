"""Handing spans to the official exporter. It needs the tracing extra."""

import threading
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from lilith.core.journal import redact
from lilith.report.filters import cut
from lilith.report.spans import KIND, Attributes, Span

MAX_ATTRIBUTE_CHARS = 8000
SPANS_PER_REQUEST = 128
PROTOCOL_HEADERS = ("content-type", "content-encoding", "user-agent")

Pairs = tuple[tuple[str, str], ...]

_building = threading.Lock()


def send(
    spans: Iterable[Span], secrets: Sequence[str], url: str, headers: Pairs, about: Pairs
) -> bool:
    """Blocking. Whether the collector took them all. `about` are the resource's attributes."""
    with _building:
        exporter, resource = _exporter(url, headers), _resource(about)
    waiting = (_readable(span, resource, secrets) for span in spans)
    while batch := list(islice(waiting, SPANS_PER_REQUEST)):
        if exporter.export(batch) != SpanExportResult.SUCCESS:
            return False
    return True


class _Session(requests.Session):
    """Drops the headers that the exporter adds from the environment: they may be another's key."""

    def __init__(self, headers: Pairs) -> None:
        super().__init__()
        self._own = {name: value.encode() for name, value in headers}

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        given = request.headers.items()
        request.headers = {n: v for n, v in given if n.lower() in PROTOCOL_HEADERS} | self._own
        return super().prepare_request(request)


@cache
def _exporter(url: str, headers: Pairs) -> OTLPSpanExporter:
    return OTLPSpanExporter(url, session=_Session(headers))


@cache
def _resource(about: Pairs) -> Resource:
    return Resource.create(dict(about))


def _readable(span: Span, resource: Resource, secrets: Sequence[str]) -> ReadableSpan:
    def text(value: str) -> str:
        # Protobuf refuses half a surrogate pair.
        return cut(redact(value, secrets), MAX_ATTRIBUTE_CHARS).encode(errors="replace").decode()

    def cleaned(attributes: Attributes) -> dict[str, Any]:
        given = ((name, value) for name, value in attributes.items() if value not in (None, ""))
        return {name: text(value) if isinstance(value, str) else value for name, value in given}

    def context(span_id: int) -> SpanContext:
        return SpanContext(span.trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))

    return ReadableSpan(
        text(span.name),
        context(span.id),
        context(span.parent_id) if span.parent_id else None,
        resource,
        cleaned(span.attributes),
        [Event(e.kind, cleaned({"message": e.text}), int(e.time * 1e9)) for e in span.events],
        kind=SpanKind.CLIENT if span.attributes[KIND] == "LLM" else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR, text(span.error)) if span.error else Status(StatusCode.OK),
        start_time=int(span.started * 1e9),
        end_time=int(span.ended * 1e9),
        instrumentation_scope=InstrumentationScope("lilith"),
    )
