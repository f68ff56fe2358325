"""Turning a journal into spans, and sending them as OTLP over HTTP. It needs the tracing extra.

The attributes follow the GenAI and OpenInference conventions.
"""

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

from lilith.core.journal import Journal, redact
from lilith.core.messages import Message
from lilith.core.model_calls import ModelStep
from lilith.core.network import blocking_transport_for, custom_ca, new_tls_context
from lilith.core.records import End, Event
from lilith.core.tool_dispatch import ToolStep
from lilith.core.usage import Charge
from lilith.report.steps import AGENTS, StepNode, as_text, describe_step, result_text, step_tree
from lilith.report.templating import cut

Attributes = dict[str, Any]  # one that is None or empty is not sent
KIND = "openinference.span.kind"
OPERATION = "gen_ai.operation.name"
PROVIDERS = {"google": "gcp.gemini"}  # where the GenAI conventions have another name

MAX_ATTRIBUTE_CHARS = 8000
SPANS_PER_REQUEST = 128
TIMEOUT_SECONDS = 10.0
WAITS = (0, 0.5, 2)  # seconds before each attempt
RETRY_STATUSES = (408, 429, 502, 503, 504)

Pairs = tuple[tuple[str, str], ...]

_building = threading.Lock()


@dataclass(frozen=True)
class Span:
    """One run, agent or step of a trace, before its texts are redacted and encoded."""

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
    """Return the spans of the steps since the last end among the first `since` records.

    The spans of a resumed run are children of the span of its first start.
    """
    # A process sends its spans after its End line, so what a killed one wrote is still unsent.
    ends = (n for n, record in enumerate(journal.records[:since], 1) if isinstance(record, End))
    first = max(ends, default=0)
    header = journal.header
    trace_id = _id(16, header.run_id, header.time)

    def walk(
        node: StepNode, parent_id: int | None, new_steps: Sequence[StepNode]
    ) -> Iterator[Span]:
        own_id = _id(8, trace_id, first, node.key)
        name, attributes, error = _describe(journal, node, new_steps)
        attributes |= {"lilith.run_id": header.run_id, "lilith.key": node.key}
        attributes |= dict.fromkeys(("session.id", "gen_ai.conversation.id"), header.thread)
        events = [event for event in node.events if event.kind != "begin"]
        yield Span(
            trace_id, own_id, parent_id, name, node.started, node.ended, attributes, events, error
        )
        unseen: list[StepNode] = []
        for child in node.children:
            if child.kind != "note":
                yield from walk(child, own_id, unseen)
            if child.kind == "model":
                unseen = []
            else:
                unseen.append(child)

    first_root_id = _id(8, trace_id, 0, "") if first else None
    return walk(step_tree(journal.records[first:]), first_root_id, ())


def send(
    spans: Iterable[Span], secrets: Sequence[str], url: str, headers: Pairs, about: Pairs
) -> bool:
    """Send spans in batches, blocking, and return whether the collector took them all.

    `about` holds the resource's attributes. The `secrets` are redacted from every text.
    """
    with _building:
        client = _client(url, headers)
        resource = _resource(about)
    waiting = (_readable(span, resource, secrets) for span in spans)
    while batch := list(islice(waiting, SPANS_PER_REQUEST)):
        if not _post(client, url, encode_spans(batch).SerializeToString()):
            return False
    return True


def _id(size: int, *parts: object) -> int:
    """Hash the parts into an id of `size` bytes, which is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:size])


def _describe(
    journal: Journal, node: StepNode, new_steps: Sequence[StepNode]
) -> tuple[str, Attributes, str | None]:
    """Return a span's name, attributes and error.

    `new_steps` are the steps between the previous model call and this one.
    """
    if not node.key:
        return _run(journal)
    if node.kind in AGENTS:
        return f"invoke_agent {node.name}", _agent(node.name), None
    if node.unfinished:
        return _unfinished(node)
    if node.step and node.kind == "model":
        done = journal.value(node.step, ModelStep)
        return (
            f"chat {done.model.split(':', 1)[-1]}",
            _model(done, _new_messages(journal, new_steps, done)),
            None,
        )
    if node.step and node.kind == "tool":
        return _tool(journal.value(node.step, ToolStep))
    return node.kind, {KIND: "CHAIN", "output.value": describe_step(journal, node).gist}, None


def _agent(name: str) -> Attributes:
    return {KIND: "AGENT", OPERATION: "invoke_agent", "gen_ai.agent.name": name}


def _run(journal: Journal) -> tuple[str, Attributes, str | None]:
    """Return the name, attributes and error of the whole run's span."""
    name = "invoke_agent lilith"
    outcome = journal.outcome
    attributes = _agent("lilith") | {"input.value": journal.header.question}
    if not outcome:
        return name, attributes, "The run's end could not be recorded."
    attributes |= {
        "output.value": outcome.answer,
        "lilith.status": outcome.status,
        "lilith.cost_usd": journal.ledger.cost_usd,
    }
    if outcome.status not in ("failed", "interrupted"):
        return name, attributes, None
    attributes["error.type"] = outcome.cause or outcome.status
    return name, attributes, outcome.error


def _unfinished(node: StepNode) -> tuple[str, Attributes, str | None]:
    """Return the name, attributes and error of a step that began and did not finish."""
    conventions = {"model": ("LLM", "chat"), "tool": ("TOOL", "execute_tool")}
    kind, operation = conventions.get(node.kind, ("CHAIN", None))
    attributes: Attributes = {KIND: kind, OPERATION: operation}
    name = operation or node.kind
    if node.kind == "approval":  # waiting is not an error
        return name, attributes, None
    for event in reversed(node.events):
        if event.kind == "halt":
            return name, attributes | {"error.type": event.cause}, event.text
    return name, attributes | {"error.type": "interrupted"}, "It did not finish."


def _new_messages(
    journal: Journal, new_steps: Sequence[StepNode], done: ModelStep
) -> list[tuple[str, str]]:
    """Return the role and text of each message that is new to this model call.

    With the whole history in each span, a trace would grow with the square of its length.
    """
    messages = []
    for step in (node.step for node in new_steps if node.step):
        if step.kind == "note":
            messages.append(("user", journal.value(step, Message).text))
        elif step.kind == "tool":
            messages.append(("tool", result_text(journal.value(step, ToolStep))))
    if done.notice:
        messages.append(("user", done.notice))
    return messages


def _model(done: ModelStep, messages: list[tuple[str, str]]) -> Attributes:
    """Return the attributes of a model call."""
    provider, _, model = done.model.partition(":")
    attributes: Attributes = {
        KIND: "LLM",
        OPERATION: "chat",
        "gen_ai.provider.name": PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model or provider,
        "llm.provider": provider,
        "llm.model_name": model or provider,
        "input.value": "\n\n".join(text for _, text in messages),
    }
    for number, (role, text) in enumerate(messages):
        at = f"llm.input_messages.{number}.message"
        attributes |= {f"{at}.role": role, f"{at}.content": text}
    if done.reply and done.charge:
        message = done.reply.message
        at = "llm.output_messages.0.message"
        attributes |= _usage(done.charge) | {"output.value": message.text}
        attributes |= {f"{at}.role": "assistant", f"{at}.content": message.text}
        for number, call in enumerate(message.calls):
            of = f"{at}.tool_calls.{number}.tool_call"
            attributes |= {f"{of}.id": call.id, f"{of}.function.name": call.name}
            attributes[f"{of}.function.arguments"] = as_text(call.arguments)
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
    """Return the name, attributes and error of a tool call."""
    call = done.call
    result = result_text(done)
    failed = done.result.is_error
    attributes = {
        KIND: "TOOL",
        OPERATION: "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
        "tool.name": call.name,
        "input.value": as_text(call.arguments),
        "input.mime_type": "application/json",
        "output.value": result,
        "lilith.guard": done.guard,
        "error.type": done.fate if failed else None,
    }
    return f"execute_tool {call.name}", attributes, result if failed else None


def _post(client: httpx2.Client, url: str, body: bytes) -> bool:
    """Post one batch, with retries after a transient failure. Return whether it was accepted."""
    headers = {"content-type": "application/x-protobuf"}
    if _variable("COMPRESSION").lower() == "gzip":
        body = gzip.compress(body)
        headers["content-encoding"] = "gzip"
    for seconds in WAITS:
        time.sleep(seconds)
        with suppress(httpx2.TransportError):
            response = client.post(url, content=body, headers=headers)
            if response.status_code not in RETRY_STATUSES:
                return response.is_success
    return False


@cache
def _client(url: str, headers: Pairs) -> httpx2.Client:
    tls = _collector_tls()
    options = {"verify": tls} if tls else {}
    return httpx2.Client(
        transport=blocking_transport_for(url, **options),
        headers=[(name.encode(), value.encode()) for name, value in headers],
        timeout=float(_variable("TIMEOUT") or TIMEOUT_SECONDS),
    )


def _collector_tls() -> ssl.SSLContext | None:
    """Return a TLS context if the collector has its own authority or client certificate."""
    authority = _variable("CERTIFICATE")
    own = _variable("CLIENT_CERTIFICATE")
    if not (authority or own):
        return None
    tls = new_tls_context(authority or custom_ca())
    if own:
        tls.load_cert_chain(own, _variable("CLIENT_KEY") or None)
    return tls


def _variable(name: str) -> str:
    """Read a standard OTLP environment variable, preferring its form for traces."""
    for_traces = os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}")
    return (for_traces or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()


@cache
def _resource(about: Pairs) -> Resource:
    return Resource.create(dict(about))


def _readable(span: Span, resource: Resource, secrets: Sequence[str]) -> ReadableSpan:
    """Convert a span to OpenTelemetry's type, with its texts redacted and cut."""

    def text(value: str) -> str:
        # Protobuf refuses half a surrogate pair.
        return cut(redact(value, secrets), MAX_ATTRIBUTE_CHARS).encode(errors="replace").decode()

    def cleaned(attributes: Attributes) -> dict[str, Any]:
        kept = {}
        for name, value in attributes.items():
            if value not in (None, ""):
                kept[name] = text(value) if isinstance(value, str) else value
        return kept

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
