"""Chat Completions, as DeepSeek, OpenRouter and self-hosted servers speak it."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from typing import ClassVar

from lilith.core.errors import ModelError
from lilith.core.messages import Image, Message, Text
from lilith.core.model import Reply, Request, ToolSpec
from lilith.providers import windows
from lilith.providers.adapter import Adapter
from lilith.providers.chat_reader import ChatReader, assistant
from lilith.providers.endpoint import Endpoint
from lilith.providers.portable import beside_results, data_url
from lilith.providers.quirks import EFFORT, TOOL_CHOICE
from lilith.providers.reader import Json
from lilith.providers.sdks import openai_events

NO_REASONING = "(not recorded)"
BRIDGE = "I have the results."
OPENROUTER_MAX_TOKENS = 32_000
ASSUMED_WINDOW = 64_000


class Chat(Adapter):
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
                self.context_window = await windows.ask(await self.endpoint(), self.model)
        return self.context_window

    async def complete(self, request: Request) -> Reply:
        reply = await super().complete(request)
        if self.provider.self_hosted:
            windows.warn_if_cut(self.name, request, reply.usage)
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
        return [_flattened(each) if each["role"] == "user" else each for each in sent]

    def _reply(self, message: Message) -> Json:
        native = message.native
        sent: Json = native.content if native else assistant(message.text, list(message.calls))
        needs_reasoning = self.provider.name == "deepseek" or self.model.startswith(
            ("deepseek-v", "deepseek-flash")
        )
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


def _part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _flattened(message: Json) -> Json:
    """Text-only servers want a string."""
    if any(part["type"] != "text" for part in message["content"]):
        return message
    return {"role": "user", "content": "\n\n".join(part["text"] for part in message["content"])}
