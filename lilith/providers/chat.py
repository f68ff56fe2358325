"""Chat Completions, as DeepSeek, OpenRouter and self-hosted servers speak it."""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator
from typing import Any

from lilith.core.messages import Image, Message, Part, Text, Thinking, ToolCall
from lilith.core.model import Request, ToolSpec
from lilith.core.usage import Usage
from lilith.providers import think
from lilith.providers.adapter import Adapter
from lilith.providers.catalog import Endpoint
from lilith.providers.draft import Draft, Json, blocked, botched, count
from lilith.providers.failures import RejectedError
from lilith.providers.portable import beside_results, data_url
from lilith.providers.sdks import openai_events

REASONING_FIELDS = ("reasoning_content", "reasoning")
NO_REASONING = "(not recorded)"
BRIDGE = "I have the results."


class ChatDraft(Draft):
    def __init__(self, place: int) -> None:
        super().__init__(place)
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: list[Json] = []
        self._call_at: dict[int | None, Json] = {}
        self._details: list[Json] = []
        self._veil = think.Veil()

    def feed(self, event: Json) -> str:
        self.answered_by = event.get("model") or self.answered_by
        if counts := event.get("usage"):
            self._count(counts)
        choice = (event.get("choices") or [{}])[0]
        if error := event.get("error") or choice.get("error"):
            raise RejectedError(200, error)
        self.stop = choice.get("finish_reason") or self.stop
        delta = choice.get("delta") or {}
        for name in ("content", "refusal", *REASONING_FIELDS):
            if delta.get(name):
                self._pieces[name].append(_plain(delta[name]))
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        return self._veil.show(_plain(delta.get("content") or ""))

    def _count(self, counts: Json) -> None:
        details = counts.get("prompt_tokens_details")
        self.usage = Usage(
            input_tokens=count(counts, "prompt_tokens"),
            cached_tokens=count(details, "cached_tokens")
            or count(counts, "prompt_cache_hit_tokens"),
            output_tokens=count(counts, "completion_tokens"),
            cache_write_tokens=count(details, "cache_write_tokens"),
        )
        if isinstance(cost := counts.get("cost"), int | float) and not counts.get("is_byok"):
            self.reported_usd = float(cost)  # with the user's own upstream key, it is only a fee

    def _add_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        call = self._call_at.get(fragment.get("index"))
        # Some servers send whole calls, all under one index or under none.
        another = (
            call and function.get("name") and call["name"] and fragment.get("id") != call["id"]
        )
        if call is None or (another and (fragment.get("id") or "index" not in fragment)):
            call = {"id": "", "name": "", "arguments": [], "extra": {}}
            self._call_at[fragment.get("index")] = call
            self._calls.append(call)
        call["id"] = call["id"] or fragment.get("id") or ""
        call["name"] = call["name"] or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call["arguments"].append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if signature := fragment.get("extra_content"):  # Gemini behind this protocol
            call["extra"] = {"extra_content": signature}

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a signed reasoning block in fragments, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        if field and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            joined = (last.get(field) or "") + (detail.get(field) or "")
            last |= {name: value for name, value in detail.items() if value} | {field: joined}
        else:
            self._details.append(detail)

    def finish(self) -> tuple[list[Part], Any]:
        said = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        if self.stop == "content_filter" or "refusal" in said:
            raise blocked(said.get("refusal", "content filter"))
        if self.stop in ("error", "abort", "insufficient_system_resource"):
            raise botched(self.stop)
        self.truncated = self.stop in ("length", "model_length")
        leaked, text = think.split(said.pop("content", ""))
        calls = [self.call(c["name"], "".join(c["arguments"]), c["id"]) for c in self._calls]
        native = _assistant(text, calls) | said
        for sent, call in zip(native.get("tool_calls", ()), self._calls, strict=True):
            sent |= call["extra"]
        if self._details:
            native["reasoning_details"] = self._details
        return [Thinking(next(iter(said.values()), leaked)), Text(text), *calls], native


class Chat(Adapter):
    draft = ChatDraft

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
        if self.name.startswith("openrouter:anthropic/"):  # the others cache unasked
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def _effort(self) -> Json:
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
        qwen = self.provider.self_hosted and "qwen3" in self.model.lower()
        return f"{prompt}\n\n/no_think" if qwen and self.options.effort in (None, "low") else prompt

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
        return [_flattened(each) if each["role"] == "user" else each for each in sent]

    def _reply(self, message: Message) -> Json:
        native = message.native
        sent: Json = native.content if native else _assistant(message.text, list(message.calls))
        needs_reasoning = self.provider.name == "deepseek" or self.model.startswith("deepseek-v")
        return {"reasoning_content": NO_REASONING} | sent if needs_reasoning else sent

    def _add_user(self, sent: list[Json], content: list[Json]) -> None:
        """Strict chat templates take a user's turn only first, or after the assistant's words."""
        before = sent[-1]["role"] if sent and self.provider.self_hosted else None
        if before == "user":
            content = sent.pop()["content"] + content
        elif before == "tool":
            sent.append({"role": "assistant", "content": BRIDGE})
        sent.append({"role": "user", "content": content})


def _tool(spec: ToolSpec) -> Json:
    function = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return {"type": "function", "function": function}


def _assistant(text: str, calls: list[ToolCall]) -> Json:
    """Malformed arguments go back as an empty object: servers parse the history's too."""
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
    return {"role": "assistant", "content": text} | ({"tool_calls": listed} if calls else {})


def _part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _flattened(message: Json) -> Json:
    """Text-only servers want a string."""
    if any(part["type"] != "text" for part in message["content"]):
        return message
    return {"role": "user", "content": "\n\n".join(part["text"] for part in message["content"])}


def _plain(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
