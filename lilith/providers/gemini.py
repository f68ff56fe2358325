"""Google's Gemini."""

import base64
import re
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from lilith.core.messages import Image, Message, Part, Text, Thinking, ToolResult
from lilith.core.model import Request
from lilith.core.usage import Usage
from lilith.providers.adapter import Adapter
from lilith.providers.catalog import Endpoint
from lilith.providers.draft import Draft, Json, blocked, botched, count
from lilith.providers.portable import beside_results, encoded
from lilith.providers.sdks import gemini_events

THINKING_BUDGETS = {"low": 1024, "medium": 8192, "high": 24_576}  # Gemini 2.5 has no levels
FOREIGN_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()
FILTERS_OFF = [
    {"category": f"HARM_CATEGORY_{name}", "threshold": "OFF"}
    for name in ("HARASSMENT", "HATE_SPEECH", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT")
]

_WHOLE = ("STOP", "UNEXPECTED_TOOL_CALL")  # an undeclared call gets an error result like any other
_TRUNCATED = ("MAX_TOKENS", "CONTINUATION")
_BOTCHED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "OTHER", "FINISH_REASON_UNSPECIFIED")


class GeminiDraft(Draft):
    def __init__(self, place: int) -> None:
        super().__init__(place)
        self._parts: list[Json] = []

    def feed(self, event: Json) -> str:
        self.answered_by = event.get("modelVersion") or self.answered_by
        counts = event.get("usageMetadata")
        if count(counts, "promptTokenCount"):
            self.usage = Usage(
                input_tokens=count(counts, "promptTokenCount")
                + count(counts, "toolUsePromptTokenCount"),
                cached_tokens=count(counts, "cachedContentTokenCount"),
                output_tokens=count(counts, "candidatesTokenCount")
                + count(counts, "thoughtsTokenCount"),
            )
        if reason := (event.get("promptFeedback") or {}).get("blockReason"):
            raise blocked(f"the prompt was blocked: {reason}")
        candidate = (event.get("candidates") or [{}])[0]
        self.stop = candidate.get("finishReason") or self.stop
        parts = (candidate.get("content") or {}).get("parts") or []
        for part in parts:
            self._add(part)
        return "".join(part.get("text", "") for part in parts if not part.get("thought"))

    def _add(self, part: Json) -> None:
        """Pieces of text are joined. A signed part stays as it came, even an empty one."""
        if not part.keys() <= {"text", "thought"}:
            self._parts.append(part)
        elif part.get("text") and self._parts and _same_kind(self._parts[-1], part):
            self._parts[-1]["text"] += part["text"]
        elif part.get("text"):
            self._parts.append(part)

    def finish(self) -> tuple[list[Part], Any]:
        if self.stop in _BOTCHED:
            raise botched(self.stop)
        if self.stop not in _WHOLE + _TRUNCATED:
            raise blocked(str(self.stop))
        self.truncated = self.stop in _TRUNCATED
        parts = [self._part(part) for part in self._parts]
        reply = Message("assistant", tuple(parts))
        if not (self.truncated or reply.calls or reply.text.strip()):
            raise botched("it was empty")
        return parts, self._parts

    def _part(self, part: Json) -> Part:
        if call := part.get("functionCall"):
            return self.call(call["name"], call.get("args"), call.get("id"))
        return (Thinking if part.get("thought") else Text)(part.get("text", ""))


def _same_kind(one: Json, other: Json) -> bool:
    return one.keys() == other.keys() and one.get("thought") == other.get("thought")


class Gemini(Adapter):
    draft = GeminiDraft

    def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        unreleased = re.search("-(latest|preview|exp)", self.model)
        version = self.settings.gemini_api_version or ("v1beta" if unreleased else "v1")
        return gemini_events(endpoint, version, self.model, body)

    def body(self, request: Request) -> Json:
        config = self._thinking()
        if self.options.max_tokens:
            config["maxOutputTokens"] = self.options.max_tokens
        body: Json = {
            "contents": _contents(request.messages),
            "generationConfig": config,
            "safetySettings": FILTERS_OFF,
        }
        if request.system:
            body["systemInstruction"] = {"parts": [{"text": request.system}]}
        if request.tools:
            declarations = [
                {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
                for t in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
            if not request.may_call:
                body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        return body

    def _thinking(self) -> Json:
        if re.search(r"gemma|gemini-(1\.|2\.0)", self.model):
            return {}
        config: Json = {"includeThoughts": True}
        if (effort := self.options.effort) and "gemini-2.5" in self.model:
            config["thinkingBudget"] = THINKING_BUDGETS[effort]
        elif effort:
            config["thinkingLevel"] = effort.upper()
        return {"thinkingConfig": config}


def _contents(messages: Sequence[Message]) -> list[Json]:
    contents: list[Json] = []
    own_ids: set[str | None] = set()  # an id is echoed only where Gemini gave it
    for message in messages:
        if message.role == "assistant":
            parts = message.native.content if message.native else _foreign(message)
            own_ids = {part["functionCall"].get("id") for part in parts if "functionCall" in part}
            contents.append({"role": "model", "parts": parts})
            continue
        responses = [_response(result, result.call_id in own_ids) for result in message.results]
        shown = [_shown(part) for part in beside_results(message)]
        contents += [{"role": "user", "parts": parts} for parts in (responses, shown) if parts]
    return contents


def _foreign(message: Message) -> list[Json]:
    calls: list[Json] = [
        {"functionCall": {"name": call.name, "args": call.arguments}} for call in message.calls
    ]
    if calls:
        calls[0]["thoughtSignature"] = FOREIGN_SIGNATURE
    return [{"text": message.text}, *calls] if message.text else calls


def _response(result: ToolResult, with_id: bool) -> Json:
    response = {
        "name": result.name,
        "response": {"error" if result.is_error else "output": result.text},
    }
    return {"functionResponse": response | ({"id": result.call_id} if with_id else {})}


def _shown(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"inlineData": {"mimeType": part.media_type, "data": encoded(part)}}
