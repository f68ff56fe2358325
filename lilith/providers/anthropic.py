"""Anthropic's Messages protocol: writing a request and reading its reply."""

import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from lilith.core.errors import ModelError
from lilith.core.messages import Image, Message, Part, Text, Thinking, ToolCall, ToolResult
from lilith.core.model import Reply, Request
from lilith.core.usage import Usage
from lilith.providers.adapter import EFFORT, TOOL_CHOICE, Adapter, image_base64
from lilith.providers.endpoint import Endpoint
from lilith.providers.reply_reader import Json, ReplyReader, blocked_reply, count, unusable_reply
from lilith.providers.retry import ProviderError
from lilith.providers.sdks import anthropic_events
from lilith.settings import Settings
from lilith.settings.providers import Provider

DEFAULT_MAX_TOKENS = 32_000  # thinking counts against it
THINKING_BUDGETS = {"low": 1024, "medium": 6000, "high": 16_000}
CACHED = {"cache_control": {"type": "ephemeral"}}
# Later versions of this tool filter results by running code, which not every model and cloud can.
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 1}

_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3-|[a-z]+-4(-[0-5])?([-@]\d{8}|-latest|-v\d|$))")
_COMPLETE_STOPS = (
    "end_turn",
    "tool_use",
    "stop_sequence",
    "pause_turn",
)  # only a web search pauses


class AnthropicReader(ReplyReader):
    """Assembles a reply from the content blocks of a Messages stream."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts: Json = {}
        self._citations: list[Json] = []
        self._refusal: Json = {}

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self.answered_by = event["message"].get("model", "")
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return str(event["content_block"].get("text", ""))
            case "content_block_delta":
                for field in ("text", "thinking", "signature", "partial_json"):
                    if field in event["delta"]:
                        self._pieces[event["index"], field].append(event["delta"][field])
                        if field != "signature":
                            self.chars += len(event["delta"][field])
                if citation := event["delta"].get("citation"):
                    self._citations.append(citation)
                return str(event["delta"].get("text", ""))
            case "message_delta":
                self.stop = event["delta"].get("stop_reason") or self.stop
                self._refusal = event["delta"].get("stop_details") or {}
                self._count(event.get("usage"))
        return ""

    def _count(self, counts: Json | None) -> None:
        """Update the usage. Counts are cumulative, and a later event may leave some out."""
        self._counts |= {name: value for name, value in (counts or {}).items() if value is not None}
        read = count(self._counts, "cache_read_input_tokens")
        written = count(self._counts, "cache_creation_input_tokens")
        sent = count(self._counts, "input_tokens") + read + written
        self.usage = Usage(
            input_tokens=sent,
            cached_tokens=read,
            output_tokens=count(self._counts, "output_tokens"),
            cache_write_tokens=written,
        )
        self.searches = count(self._counts.get("server_tool_use"), "web_search_requests")

    def finish(self) -> tuple[list[Part], Any]:
        if self.stop == "refusal":
            details = (self._refusal.get("category"), self._refusal.get("explanation"))
            raise blocked_reply(": ".join(filter(None, details))[:250].rstrip(".") or "a refusal")
        if self.stop == "model_context_window_exceeded":
            raise ModelError("filled its context before it had finished its reply.", "overflow")
        if self.stop not in (*_COMPLETE_STOPS, "max_tokens"):
            raise unusable_reply(str(self.stop))
        self.truncated = self.stop == "max_tokens"
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        parts = [self._part(block) for block in blocks]
        if self.request.web_search:
            self._note_pages(blocks)
            return parts, None  # a search is never continued, and its encrypted results are long
        # Blank text is sent, but refused when it comes back.
        return parts, [b for b in blocks if b["type"] != "text" or b["text"].strip()]

    def _note_pages(self, blocks: list[Json]) -> None:
        """Note the pages that a web search found or cited. Raise if every search failed."""
        outcomes = [b["content"] for b in blocks if b["type"] == "web_search_tool_result"]
        for results in outcomes:
            if isinstance(results, list):
                for result in results:
                    self.found(result["url"], result.get("title"))
        citations = list(self._citations)
        for block in blocks:
            citations += block.get("citations") or ()
        for citation in citations:
            self.found(citation["url"], citation.get("title"), citation.get("cited_text") or "")
        if outcomes and all(isinstance(outcome, dict) for outcome in outcomes):
            raise ModelError(f"could not search the web ({outcomes[0].get('error_code')}).")

    def _part(self, block: Json) -> Part:
        if block["type"] == "tool_use":
            arguments = block.pop("partial_json", "") or block.get("input")
            call = self.call(block["name"], arguments, block.get("id"))
            block |= {"id": call.id, "input": call.arguments}
            return call
        if block["type"] == "text":
            return Text(block["text"])
        return Thinking(block.get("thinking", ""))


class AnthropicAdapter(Adapter):
    """A Claude model, at Anthropic or in a cloud."""

    reader = AnthropicReader
    optional: ClassVar[Mapping[str, str]] = {
        "tool_choice": TOOL_CHOICE,
        "system.cache_control": "cache_control",
        "messages.content.cache_control": "cache_control",
        "output_config": EFFORT,
        "thinking": r"adaptive|thinking\.(type|display)|not support.{0,20}thinking",
    }

    def __init__(self, provider: Provider, model: str, settings: Settings) -> None:
        super().__init__(provider, model, settings)
        self._stale: set[str] = set()

    async def complete(self, request: Request) -> Reply:
        """Return a reply, asking again without earlier thinking if its signatures are refused.

        Thinking is signed over all that came before it, so a changed history invalidates it.
        """
        try:
            return await super().complete(self._without_stale(request))
        except ProviderError as error:
            if not error.rejection.says("bound to a different conversation"):
                raise
        self._stale.update(*map(_signatures, request.messages))
        return await super().complete(self._without_stale(request))

    def _without_stale(self, request: Request) -> Request:
        """Return the request without the thinking whose signatures have been refused."""
        if not self._stale:
            return request
        messages = []
        for message in request.messages:
            is_stale = _signatures(message) & self._stale
            messages.append(message.unsigned() if is_stale else message)
        return replace(request, messages=messages)

    def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        return anthropic_events(endpoint, body)

    def body(self, request: Request) -> Json:
        max_tokens = self.options.max_tokens or DEFAULT_MAX_TOKENS
        body: Json = {
            "model": self.model,
            "max_tokens": max_tokens,
            "messages": _turns(request.messages),
            "stream": True,
            **self._thinking(max_tokens),
        }
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, **CACHED}]
        if request.tools:
            body["tools"] = [
                {
                    "name": spec.name,
                    "description": spec.description,
                    "input_schema": spec.parameters,
                }
                for spec in request.tools
            ]
            if not request.may_call:
                body["tool_choice"] = {"type": "none"}
        if request.web_search:
            body["tools"] = [WEB_SEARCH]
        return body

    def _thinking(self, max_tokens: int) -> Json:
        """Return the fields that ask for thinking, in the form that this model takes."""
        effort = self.options.effort
        if not _BEFORE_ADAPTIVE_THINKING.search(self.model):
            fields: Json = {"thinking": {"type": "adaptive", "display": "summarized"}}
            if effort:
                fields["output_config"] = {"effort": effort}
            return fields
        if not effort:
            return {}
        budget = min(THINKING_BUDGETS[effort], max_tokens // 2)
        if budget < THINKING_BUDGETS["low"]:  # the least that is accepted
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _signatures(message: Message) -> set[str]:
    """Return the signatures of a message's thinking, plain or redacted."""
    native = message.native
    if not native or not isinstance(native.content, list):
        return set()
    signatures: set[str] = set()
    for block in native.content:
        signatures.update(block[field] for field in ("signature", "data") if field in block)
    return signatures


def _turns(messages: Sequence[Message]) -> list[Json]:
    """Return the history as alternating turns, with cache breakpoints on the last user turns."""
    turns: list[Json] = []
    for message in messages:
        blocks = message.native.content if message.native else map(_block, message.parts)
        if not turns or turns[-1]["role"] != message.role:
            turns.append({"role": message.role, "content": []})
        turns[-1]["content"] += blocks
    # A breakpoint looks back only 20 blocks, so the one that the last request wrote is kept too.
    for turn in [turn for turn in turns if turn["role"] == "user"][-2:]:
        turn["content"][-1] |= CACHED
    return turns


def _block(part: Part) -> Json:
    match part:
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": image_base64(part)}
            return {"type": "image", "source": source}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            return {
                "type": "tool_result",
                "tool_use_id": part.call_id,
                "content": [{"type": "text", "text": part.text}, *map(_block, part.images)],
                "is_error": part.is_error,
            }
        case _:
            return {"type": "text", "text": part.text}
