"""The Chat Completions protocol, as DeepSeek, OpenRouter and self-hosted servers speak it.

Servers follow it loosely, so replies are read leniently.
"""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lilith.core.errors import ModelError
from lilith.core.messages import Image, Message, Part, Text, Thinking, ToolCall
from lilith.core.model import Reply, Request, ToolSpec
from lilith.core.usage import Usage
from lilith.providers import context_window
from lilith.providers.adapter import EFFORT, TOOL_CHOICE, Adapter, beside_results, data_url
from lilith.providers.endpoint import Endpoint
from lilith.providers.reply_reader import (
    DONE,
    Json,
    ReasoningFilter,
    ReplyReader,
    blocked_reply,
    count,
    json_or_text,
    split_reasoning,
    unusable_reply,
)
from lilith.providers.retry import BrokenReplyError, RejectedError
from lilith.providers.sdks import openai_events

REASONING_FIELDS = ("reasoning_content", "reasoning")
UNSTATED = "unstated"  # in place of a finish reason, where a stream ends properly without one

NO_REASONING = "(not recorded)"
FILLER_REPLY = "I have the results."
OPENROUTER_MAX_TOKENS = 32_000
ASSUMED_WINDOW = 64_000


@dataclass
class _PartialCall:
    """A tool call whose fragments are still arriving."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def is_followed_by(self, fragment: Json) -> bool:
        """Return whether the fragment starts another call.

        Some servers put all calls under one index, and others repeat the name in every fragment.
        """
        function = fragment.get("function") or {}
        sent_id = fragment.get("id")
        if not (self.name and function.get("name")):
            return False
        has_other_id = sent_id and self.id and sent_id != self.id
        if function["name"] != self.name or has_other_id:
            return True
        is_whole = self.arguments.endswith("}") and isinstance(json_or_text(self.arguments), dict)
        return is_whole and bool(function.get("arguments") or not sent_id)


class ChatReader(ReplyReader):
    """Assembles a reply from the chunks of a Chat Completions stream."""

    sorts_text = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: list[_PartialCall] = []
        self._call_at: dict[int | None, _PartialCall] = {}
        self._details: list[Json] = []
        self._reasoning_filter = ReasoningFilter()

    def feed(self, event: Json) -> str:
        if event is DONE:
            if not self.stop and self.chars:
                self.stop = UNSTATED
            return self._reasoning_filter.rest()
        self.answered_by = event.get("model") or self.answered_by
        if counts := event.get("usage"):
            self._count(counts)
        choice = (event.get("choices") or [{}])[0]
        if error := event.get("error") or choice.get("error"):
            raise RejectedError(200, error)
        if self.stop in (None, UNSTATED) and (choice or counts):
            # Usage that comes alone closes a stream, as [DONE] does.
            is_closed = counts and not choice and self.chars
            self.stop = UNSTATED if is_closed else None
        self.stop = choice.get("finish_reason") or self.stop
        delta = choice.get("delta") or choice.get("message") or {}  # some servers cannot stream
        for name in ("content", "refusal", *REASONING_FIELDS):
            piece = _content_text(delta.get(name) or "")
            if piece:
                self._pieces[name].append(piece)
                self.chars += len(piece)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)
        if function := delta.get("function_call"):  # the form from before parallel calls
            self._add_call({"function": function})
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        content = delta.get("content")
        return self._reasoning_filter.show(_content_text(content)) if content else ""

    def _count(self, counts: Json) -> None:
        """Take the usage, and the cost if the server reports one."""
        details = counts.get("prompt_tokens_details")
        self.usage = Usage(
            input_tokens=count(counts, "prompt_tokens"),
            cached_tokens=count(details, "cached_tokens")
            or count(counts, "prompt_cache_hit_tokens"),
            output_tokens=count(counts, "completion_tokens"),
            cache_write_tokens=count(details, "cache_write_tokens"),
        )
        cost = counts.get("cost")
        if isinstance(cost, int | float) and not counts.get("is_byok"):
            self.reported_usd = float(cost)  # with the user's own upstream key, it is only a fee

    def _add_call(self, fragment: Json) -> None:
        """Add a fragment to the call that it continues, or start a new call with it."""
        function = fragment.get("function") or {}
        call = self._call_at.get(fragment.get("index"))
        if call is None or call.is_followed_by(fragment):
            call = self._call_at[fragment.get("index")] = _PartialCall()
            self._calls.append(call)
        call.id = call.id or fragment.get("id") or ""
        call.name = call.name or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        self.chars += len(function.get("name") or "") + len(call.pieces[-1])
        if signature := fragment.get("extra_content"):  # Gemini behind this protocol
            call.extra = {"extra_content": signature}

    def _add_detail(self, detail: Json) -> None:
        """Join the fragments of a signed reasoning block, which OpenRouter wants back whole."""
        last = self._details[-1] if self._details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            joined = (last.get(name) or "") + (detail.get(name) or "")
            last |= {key: value for key, value in detail.items() if value} | {name: joined}
        else:
            self._details.append(detail)

    def finish(self) -> tuple[list[Part], Any]:
        said = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        if self.stop == "content_filter" or "refusal" in said:
            raise blocked_reply(said.get("refusal", "content filter"))
        if self.stop in ("error", "abort", "insufficient_system_resource"):
            raise unusable_reply(self.stop)
        self.truncated = self.stop in ("length", "model_length")
        leaked, text = split_reasoning(said.pop("content", ""))
        calls = [self.call(each.name, each.arguments, each.id) for each in self._calls]
        if self.stop == UNSTATED and not self.usage and any(call.malformed for call in calls):
            raise BrokenReplyError("the reply ended in the middle of a call")
        if not calls:
            text, calls = self.calls_in(text)
        native: Json = _assistant_message(text, calls) | said
        for sent, each in zip(native.get("tool_calls", ()), self._calls, strict=False):
            sent |= each.extra
        if self._details:
            native["reasoning_details"] = self._details
        return [Thinking(next(iter(said.values()), leaked)), Text(text), *calls], native


def _assistant_message(text: str, calls: list[ToolCall]) -> Json:
    """Return an assistant's message in this protocol.

    Malformed arguments go back as an empty object, since servers parse the history's too.
    """
    listed = [
        {
            "id": call.id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": json.dumps(call.arguments, ensure_ascii=False),
            },
        }
        for call in calls
    ]
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = listed
    return message


def _content_text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content)


class ChatAdapter(Adapter):
    """A model behind a Chat Completions endpoint."""

    reader = ChatReader
    optional: ClassVar[Mapping[str, str]] = {
        "stream_options": "stream.?options|include.?usage",
        "tool_choice": TOOL_CHOICE,
        "cache_control": "cache_control",
        "messages.reasoning_content": "reasoning_content",
        "messages.reasoning_details": "reasoning_details",
        "messages.tool_calls.extra_content": "extra_content",
        "reasoning_effort": EFFORT,
        "reasoning": EFFORT,
        "thinking": EFFORT,
        "messages.reasoning": "reasoning",
    }

    async def find_context_window(self) -> int | None:
        if self.provider.self_hosted and not self.context_window:
            with suppress(ModelError):  # a server that does not start fails the first call
                self.context_window = await context_window.ask_server(
                    await self.endpoint(), self.model
                )
        return self.context_window

    async def complete(self, request: Request) -> Reply:
        reply = await super().complete(request)
        if self.provider.self_hosted:
            context_window.warn_if_cut(self.name, request, reply.usage)
        return reply

    def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        return openai_events(endpoint, "/chat/completions", body)

    def body(self, request: Request) -> Json:
        body: Json = {
            "model": self.model,
            "messages": self._messages(request),
            "stream": True,
            "stream_options": {"include_usage": True},
            **self._effort(),
        }
        if request.tools:
            body["tools"] = [_tool(spec) for spec in request.tools]
            if not request.may_call:
                body["tool_choice"] = "none"
        if self.options.max_tokens:
            body["max_tokens"] = self.options.max_tokens
        elif self.provider.name == "openrouter":
            # It holds credit for the longest reply allowed, and counts that against the context.
            window = self.context_window or ASSUMED_WINDOW
            body["max_tokens"] = min(OPENROUTER_MAX_TOKENS, window // 4)
        if self.name.startswith("openrouter:anthropic/"):  # the others cache unasked
            body["cache_control"] = {"type": "ephemeral"}
        return body

    @property
    def _skips_thinking(self) -> bool:
        """Return whether this is a self-hosted Qwen3 that was not asked to think, which is slow."""
        is_qwen = self.provider.self_hosted and "qwen3" in self.model.lower()
        return is_qwen and self.options.effort in (None, "low")

    def _effort(self) -> Json:
        """Return the fields that set the reasoning effort, as this provider spells them."""
        if self._skips_thinking:
            # Ollama heeds nothing else, and takes even "low" as a request to think.
            may_be_ollama = self.provider.name in ("ollama", "compatible")
            return {"reasoning_effort": "none"} if may_be_ollama else {}
        match self.provider.name, self.options.effort:
            case _, None:
                return {}
            case "deepseek", "low":
                return {"thinking": {"type": "disabled"}}
            case "openrouter", effort:
                return {"reasoning": {"effort": effort}}
            case _, effort:
                return {"reasoning_effort": effort}

    def _system(self, prompt: str) -> str:
        """Return the system prompt, with Qwen3's switch against thinking where that is needed."""
        if self._skips_thinking and self.provider.name != "ollama":
            return f"{prompt}\n\n/no_think"
        return prompt

    def _messages(self, request: Request) -> list[Json]:
        system = self._system(request.system)
        sent: list[Json] = [{"role": "system", "content": system}] if system else []
        for message in request.messages:
            if message.role == "assistant":
                sent.append(self._reply(message))
                continue
            for result in message.results:
                sent.append(
                    {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
                )
            if shown := beside_results(message):
                self._add_user(sent, [_part(part) for part in shown])
        for place, each in enumerate(sent):
            if each["role"] == "user":
                sent[place] = _flattened(each)
        return sent

    def _reply(self, message: Message) -> Json:
        """Return an earlier reply as it goes back. DeepSeek requires reasoning in each."""
        native = message.native
        sent: Json = (
            native.content if native else _assistant_message(message.text, list(message.calls))
        )
        needs_reasoning = self.provider.name == "deepseek" or self.model.startswith(
            ("deepseek-v", "deepseek-flash")
        )
        return {"reasoning_content": NO_REASONING} | sent if needs_reasoning else sent

    def _add_user(self, sent: list[Json], content: list[Json]) -> None:
        """Append a user's turn, keeping the roles alternating for a self-hosted model.

        Strict chat templates take a user's turn only first, or after the assistant's words.
        """
        before = sent[-1]["role"] if sent and self.provider.self_hosted else None
        if before == "user":
            content = sent.pop()["content"] + content
        elif before == "tool":
            sent.append({"role": "assistant", "content": FILLER_REPLY})
        sent.append({"role": "user", "content": content})


def _tool(spec: ToolSpec) -> Json:
    function = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return {"type": "function", "function": function}


def _part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _flattened(message: Json) -> Json:
    """Return a message with its content as one string if it is all text, as some servers need."""
    if any(part["type"] != "text" for part in message["content"]):
        return message
    return {"role": "user", "content": "\n\n".join(part["text"] for part in message["content"])}
