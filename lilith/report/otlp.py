"""Sending spans as OTLP over HTTP, in OpenTelemetry's own encoding. It needs the tracing extra."""

import gzip
import os
import ssl
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

import httpx2
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from lilith.core.journal import redact
from lilith.core.network import blocking_transport_for, custom_ca, new_tls_context
from lilith.report.filters import cut
from lilith.report.spans import KIND, Attributes, Span

MAX_ATTRIBUTE_CHARS = 8000
SPANS_PER_REQUEST = 128
TIMEOUT_SECONDS = 10.0
WAITS = (0, 0.5, 2)  # seconds before each attempt
PASSING_STATUSES = (408, 429, 502, 503, 504)

Pairs = tuple[tuple[str, str], ...]

_building = threading.Lock()


def send(
    spans: Iterable[Span], secrets: Sequence[str], url: str, headers: Pairs, about: Pairs
) -> bool:
    """Blocking. Whether the collector took them all. `about` are the resource's attributes."""
    with _building:
        client, resource = _client(url, headers), _resource(about)
    waiting = (_readable(span, resource, secrets) for span in spans)
    while batch := list(islice(waiting, SPANS_PER_REQUEST)):
        if not _post(client, url, encode_spans(batch).SerializeToString()):
            return False
    return True


def _post(client: httpx2.Client, url: str, body: bytes) -> bool:
    headers = {"content-type": "application/x-protobuf"}
    if _variable("COMPRESSION").lower() == "gzip":
        body, headers["content-encoding"] = gzip.compress(body), "gzip"
    for seconds in WAITS:
        time.sleep(seconds)
        with suppress(httpx2.TransportError):
            response = client.post(url, content=body, headers=headers)
            if response.status_code not in PASSING_STATUSES:
                return response.is_success
    return False


@cache
def _client(url: str, headers: Pairs) -> httpx2.Client:
    options = {"verify": tls} if (tls := _collector_tls()) else {}
    return httpx2.Client(
        transport=blocking_transport_for(url, **options),
        headers=[(name.encode(), value.encode()) for name, value in headers],
        timeout=float(_variable("TIMEOUT") or TIMEOUT_SECONDS),
    )


def _collector_tls() -> ssl.SSLContext | None:
    """For a collector with an authority of its own, or one that wants a client's certificate."""
    authority, own = _variable("CERTIFICATE"), _variable("CLIENT_CERTIFICATE")
    if not (authority or own):
        return None
    tls = new_tls_context(authority or custom_ca())
    if own:
        tls.load_cert_chain(own, _variable("CLIENT_KEY") or None)
    return tls


def _variable(name: str) -> str:
    """One of OpenTelemetry's standard settings, of which that for traces comes first."""
    given = (os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}{name}") for kind in ("TRACES_", ""))
    return next(filter(None, given), "").strip()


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
