"""A journal as spans, with the attributes of the GenAI and OpenInference conventions."""

import gzip
import hashlib
import os
import ssl
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import httpx2
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event as SpanEvent
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from lilith.core.dispatch import ToolStep
from lilith.core.journal import Journal, redact
from lilith.core.messages import Message
from lilith.core.model_calls import ModelStep
from lilith.core.network import blocking_transport_for, custom_ca, new_tls_context
from lilith.core.records import End, Event
from lilith.core.usage import Charge
from lilith.report.steps import AGENTS, Place, outline, plain, result_text, show
from lilith.report.templating import cut

# MERGED spans: A journal as spans, with the attributes of the GenAI and OpenInference conventions.

Attributes = dict[str, Any]  # one that is None or empty is not sent
KIND = "openinference.span.kind"
OPERATION = "gen_ai.operation.name"
PROVIDERS = {"google": "gcp.gemini"}  # where the GenAI conventions have another name


@dataclass(frozen=True)
class Span:
    trace_id: int
    id: int
    parent_id: int | None
    name: str
    started: float
    ended: float
    attributes: Attributes
    events: Sequence[Event]
    error: str | None


def spans(journal: Journal, since: int) -> Iterator[Span]:
    """Those of the latest stretch of a run. A resumed stretch hangs under the first one."""
    # A process sends its spans after its End line, so what a killed one wrote is still unsent.
    ends = (n for n, record in enumerate(journal.records[:since], 1) if isinstance(record, End))
    first = max(ends, default=0)
    header = journal.header
    trace_id = _id(16, header.run_id, header.time)

    def walk(place: Place, parent_id: int | None, news: Sequence[Place]) -> Iterator[Span]:
        own_id = _id(8, trace_id, first, place.key)
        name, attributes, error = _describe(journal, place, news)
        attributes |= {"lilith.run_id": header.run_id, "lilith.key": place.key}
        attributes |= dict.fromkeys(("session.id", "gen_ai.conversation.id"), header.thread)
        events = [event for event in place.events if event.kind != "begin"]
        yield Span(
            trace_id, own_id, parent_id, name, place.started, place.ended, attributes, events, error
        )
        unseen: list[Place] = []
        for child in place.children:
            if child.kind != "note":
                yield from walk(child, own_id, unseen)
            unseen = [] if child.kind == "model" else [*unseen, child]

    return walk(outline(journal.records[first:]), _id(8, trace_id, 0, "") if first else None, ())


def _id(size: int, *parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:size])


def _describe(
    journal: Journal, place: Place, news: Sequence[Place]
) -> tuple[str, Attributes, str | None]:
    """A span's name, attributes and error. `news` came between the last model call and this."""
    if not place.key:
        return _run(journal)
    if place.kind in AGENTS:
        return f"invoke_agent {place.name}", _agent(place.name), None
    if place.unfinished:
        return _unfinished(place)
    if place.step and place.kind == "model":
        done = journal.value(place.step, ModelStep)
        return (
            f"chat {done.model.split(':', 1)[-1]}",
            _model(done, _told(journal, news, done)),
            None,
        )
    if place.step and place.kind == "tool":
        return _tool(journal.value(place.step, ToolStep))
    return place.kind, {KIND: "CHAIN", "output.value": show(journal, place).gist}, None


def _agent(name: str) -> Attributes:
    return {KIND: "AGENT", OPERATION: "invoke_agent", "gen_ai.agent.name": name}


def _run(journal: Journal) -> tuple[str, Attributes, str | None]:
    outcome = journal.outcome
    attributes = _agent("lilith") | {"input.value": journal.header.question}
    if not outcome:
        return "invoke_agent lilith", attributes, "The run's end could not be recorded."
    failed = outcome.status in ("failed", "interrupted")
    attributes |= {
        "output.value": outcome.answer,
        "lilith.status": outcome.status,
        "lilith.cost_usd": journal.ledger.cost_usd,
        "error.type": (outcome.cause or outcome.status) if failed else None,
    }
    return "invoke_agent lilith", attributes, outcome.error if failed else None


def _unfinished(place: Place) -> tuple[str, Attributes, str | None]:
    kind, operation = {"model": ("LLM", "chat"), "tool": ("TOOL", "execute_tool")}.get(
        place.kind, ("CHAIN", None)
    )
    attributes: Attributes = {KIND: kind, OPERATION: operation}
    if place.kind == "approval":  # waiting is no fault
        return place.kind, attributes, None
    halt = next((event for event in reversed(place.events) if event.kind == "halt"), None)
    attributes["error.type"] = halt.cause if halt else "interrupted"
    return operation or place.kind, attributes, halt.text if halt else "It did not finish."


def _told(journal: Journal, news: Sequence[Place], done: ModelStep) -> list[tuple[str, str]]:
    """Roles and texts. Only what is new: the whole history in each span would grow as a square."""
    told = []
    for step in (place.step for place in news if place.step):
        if step.kind == "note":
            told.append(("user", journal.value(step, Message).text))
        elif step.kind == "tool":
            told.append(("tool", result_text(journal.value(step, ToolStep))))
    return [*told, ("user", done.notice)] if done.notice else told


def _model(done: ModelStep, told: list[tuple[str, str]]) -> Attributes:
    provider, _, model = done.model.partition(":")
    attributes: Attributes = {
        KIND: "LLM",
        OPERATION: "chat",
        "gen_ai.provider.name": PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model or provider,
        "llm.provider": provider,
        "llm.model_name": model or provider,
        "input.value": "\n\n".join(text for _, text in told),
    }
    for number, (role, text) in enumerate(told):
        at = f"llm.input_messages.{number}.message"
        attributes |= {f"{at}.role": role, f"{at}.content": text}
    if done.reply and done.charge:
        message, at = done.reply.message, "llm.output_messages.0.message"
        attributes |= _usage(done.charge) | {"output.value": message.text}
        attributes |= {f"{at}.role": "assistant", f"{at}.content": message.text}
        for number, call in enumerate(message.calls):
            of = f"{at}.tool_calls.{number}.tool_call"
            attributes |= {f"{of}.id": call.id, f"{of}.function.name": call.name}
            attributes[f"{of}.function.arguments"] = plain(call.arguments)
    return attributes


def _usage(charge: Charge) -> Attributes:
    usage = charge.usage
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "llm.token_count.prompt": usage.input_tokens,
        "llm.token_count.completion": usage.output_tokens,
        "llm.token_count.total": usage.input_tokens + usage.output_tokens,
        "llm.token_count.prompt_details.cache_read": usage.cached_tokens,
        "llm.token_count.prompt_details.cache_write": usage.cache_write_tokens,
        "llm.cost.total": charge.cost_usd,
    }


def _tool(done: ToolStep) -> tuple[str, Attributes, str | None]:
    call, result, failed = done.call, result_text(done), done.result.is_error
    attributes = {
        KIND: "TOOL",
        OPERATION: "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
        "tool.name": call.name,
        "input.value": plain(call.arguments),
        "input.mime_type": "application/json",
        "output.value": result,
        "lilith.guard": done.guard,
        "error.type": done.fate if failed else None,
    }
    return f"execute_tool {call.name}", attributes, result if failed else None


# MERGED otlp: Sending spans as OTLP over HTTP, in OpenTelemetry's own encoding. It needs the tracing extra.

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
        [SpanEvent(e.kind, cleaned({"message": e.text}), int(e.time * 1e9)) for e in span.events],
        kind=SpanKind.CLIENT if span.attributes[KIND] == "LLM" else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR, text(span.error)) if span.error else Status(StatusCode.OK),
        start_time=int(span.started * 1e9),
        end_time=int(span.ended * 1e9),
        instrumentation_scope=InstrumentationScope("lilith"),
    )
