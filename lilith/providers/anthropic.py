"""Anthropic's Messages."""

import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import Any

from lilith.core.errors import ModelError
from lilith.core.messages import Image, Message, Part, Text, Thinking, ToolCall, ToolResult
from lilith.core.model import Reply, Request
from lilith.core.usage import Usage
from lilith.providers.adapter import Adapter
from lilith.providers.catalog import Endpoint, Provider
from lilith.providers.draft import Draft, Json, blocked, botched, count
from lilith.providers.portable import encoded
from lilith.providers.sdks import anthropic_events
from lilith.settings import Settings

DEFAULT_MAX_TOKENS = 32_000  # thinking counts against it
THINKING_BUDGETS = {"low": 1024, "medium": 6000, "high": 16_000}
CACHED = {"cache_control": {"type": "ephemeral"}}

_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3-|[a-z]+-4(-[0-5])?(-\d{8}|-latest)?$)")


class MessagesDraft(Draft):
    def __init__(self, place: int) -> None:
        super().__init__(place)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts: Json = {}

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
                return str(event["delta"].get("text", ""))
            case "message_delta":
                self.stop = event["delta"].get("stop_reason") or self.stop
                self._count(event.get("usage"))
        return ""

    def _count(self, counts: Json | None) -> None:
        """Counts are cumulative, and a later event may leave some out."""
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

    def finish(self) -> tuple[list[Part], Any]:
        if self.stop == "refusal":
            raise blocked("a refusal")
        if self.stop == "model_context_window_exceeded":
            raise ModelError("filled its context before it had finished its reply.", "overflow")
        if self.stop not in ("end_turn", "tool_use", "stop_sequence", "max_tokens"):
            raise botched(str(self.stop))
        self.truncated = self.stop == "max_tokens"
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        parts = [self._part(block) for block in blocks]
        # Blank text is sent, but refused when it comes back.
        return parts, [b for b in blocks if b["type"] != "text" or b["text"].strip()]

    def _part(self, block: Json) -> Part:
        if block["type"] == "tool_use":
            arguments = block.pop("partial_json", "") or block.get("input")
            call = self.call(block["name"], arguments, block.get("id"))
            block |= {"id": call.id, "input": call.arguments}
            return call
        return (
            Text(block["text"]) if block["type"] == "text" else Thinking(block.get("thinking", ""))
        )


class Messages(Adapter):
    draft = MessagesDraft

    def __init__(self, provider: Provider, model: str, settings: Settings) -> None:
        super().__init__(provider, model, settings)
        self._stale: set[str] = set()

    async def complete(self, request: Request) -> Reply:
        """Thinking is signed over all that came before it, so it goes once that has changed."""
        try:
            return await super().complete(self._without_stale(request))
        except ModelError as error:
            if "bound to a different conversation" not in str(error):
                raise
        self._stale.update(*map(_seals, request.messages))
        return await super().complete(self._without_stale(request))

    def _without_stale(self, request: Request) -> Request:
        if not self._stale:
            return request
        messages = [m.unsigned() if _seals(m) & self._stale else m for m in request.messages]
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
        return body

    def _thinking(self, max_tokens: int) -> Json:
        effort = self.options.effort
        if not _BEFORE_ADAPTIVE_THINKING.match(self.model):
            adaptive = {"thinking": {"type": "adaptive", "display": "summarized"}}
            return adaptive | ({"output_config": {"effort": effort}} if effort else {})
        budget = min(THINKING_BUDGETS[effort], max_tokens // 2) if effort else 0
        if budget < THINKING_BUDGETS["low"]:  # the least that is accepted
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _seals(message: Message) -> set[str]:
    """The signatures of a message's thinking, plain or redacted."""
    native = message.native
    blocks = native.content if native and native.model.startswith("anthropic:") else ()
    return {block[field] for block in blocks for field in ("signature", "data") if field in block}


def _turns(messages: Sequence[Message]) -> list[Json]:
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
            source = {"type": "base64", "media_type": part.media_type, "data": encoded(part)}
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
