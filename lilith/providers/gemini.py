"""Google's Gemini protocol: writing a request and reading its reply."""

import base64
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, ClassVar

from lilith.core.errors import ModelError
from lilith.core.messages import Image, Message, Part, Text, Thinking, ToolResult
from lilith.core.model import Request
from lilith.core.usage import Usage
from lilith.providers.adapter import EFFORT, Adapter, beside_results, image_base64
from lilith.providers.endpoint import Endpoint
from lilith.providers.reply_reader import Json, ReplyReader, blocked_reply, count, unusable_reply
from lilith.providers.retry import CALL_AGAIN
from lilith.providers.sdks import gemini_events

THINKING_BUDGETS = {"low": 1024, "medium": 8192, "high": 24_576}  # Gemini 2.5 has no levels
GROUNDED_PROMPT_USD = 0.035  # before Gemini 3, however many queries the prompt led to
FOREIGN_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()
FILTERS_OFF = [
    {"category": f"HARM_CATEGORY_{name}", "threshold": "OFF"}
    for name in ("HARASSMENT", "HATE_SPEECH", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT")
]

_COMPLETE_STOPS = (
    "STOP",
    "UNEXPECTED_TOOL_CALL",
)  # an undeclared call gets an error result like any other
_TRUNCATED = ("MAX_TOKENS", "CONTINUATION")  # the second only where no token came to go on with
_UNUSABLE_STOPS = {  # with what the model is told before it tries again
    "MALFORMED_FUNCTION_CALL": CALL_AGAIN,
    "RECITATION": "Your last reply was blocked for reciting a source at length. Give it again in "
    "your own words, and keep each quote to a short phrase.",
    "MALFORMED_RESPONSE": None,
    "OTHER": None,
    "FINISH_REASON_UNSPECIFIED": None,
}
_BEFORE_GEMINI_3 = re.compile(r"gemma|gemini-[12]\.")


class GeminiReader(ReplyReader):
    """Assembles a reply from the chunks of a Gemini stream."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._parts: list[Json] = []
        self._queries: set[str] = set()
        self._sources: list[Json] = []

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
            raise blocked_reply(f"the prompt was blocked: {reason}")
        candidate = (event.get("candidates") or [{}])[0]
        self.stop = candidate.get("finishReason") or self.stop
        parts = (candidate.get("content") or {}).get("parts") or []
        for part in parts:
            self._add(part)
            self.chars += len(part.get("text", ""))
        if grounding := candidate.get("groundingMetadata"):
            self._note_pages(grounding)
        return "".join(part.get("text", "") for part in parts if not part.get("thought"))

    def _note_pages(self, grounding: Json) -> None:
        """Note a web search's pages, and count its distinct queries, each of which has a fee.

        A support refers to sources by their position in the whole stream.
        """
        self._queries.update(filter(None, grounding.get("webSearchQueries", ())))
        self.searches = len(self._queries)
        self._sources += [chunk.get("web", {}) for chunk in grounding.get("groundingChunks", ())]
        for source in self._sources:
            if source.get("uri"):
                self.found(source["uri"], source.get("title"))
        for support in grounding.get("groundingSupports", ()):
            claim = support.get("segment", {}).get("text", "")
            for place in support.get("groundingChunkIndices", ()):
                if place >= len(self._sources):
                    continue
                url = self._sources[place].get("uri")
                if url:
                    self.found(url, None, summary=claim)

    def _add(self, part: Json) -> None:
        """Add a part, joining pieces of text. A signed part stays as it came, even if empty."""
        if not part.keys() <= {"text", "thought"}:
            self._parts.append(part)
        elif part.get("text") and self._parts and _same_kind(self._parts[-1], part):
            self._parts[-1]["text"] += part["text"]
        elif part.get("text"):
            self._parts.append(part)

    def finish(self) -> tuple[list[Part], Any]:
        if self.stop in _UNUSABLE_STOPS:
            raise unusable_reply(self.stop, _UNUSABLE_STOPS[self.stop])
        if self.stop not in _COMPLETE_STOPS + _TRUNCATED:
            raise blocked_reply(str(self.stop))
        self.truncated = self.stop in _TRUNCATED
        parts = [self._part(part) for part in self._parts]
        reply = Message("assistant", tuple(parts))
        if not (self.truncated or reply.calls or reply.text.strip()):
            raise unusable_reply("it was empty")
        return parts, self._parts

    def _part(self, part: Json) -> Part:
        if call := part.get("functionCall"):
            made = self.call(call["name"], call.get("args"), call.get("id"))
            if "id" in call:
                call["id"] = made.id  # a repeated id was replaced
            return made
        text = part.get("text", "")
        return Thinking(text) if part.get("thought") else Text(text)


def _same_kind(one: Json, other: Json) -> bool:
    return one.keys() == other.keys() and one.get("thought") == other.get("thought")


class GeminiAdapter(Adapter):
    """A Gemini model, at Google or on Vertex."""

    reader = GeminiReader
    optional: ClassVar[Mapping[str, str]] = {
        "generationConfig.thinkingConfig": EFFORT,
        "safetySettings": "safety.?setting",
        "contents.parts.functionCall.id": 'unknown name .{0,2}"id',
        "contents.parts.functionResponse.id": 'unknown name .{0,2}"id',
    }

    def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        if not re.fullmatch(r"[\w@-]+([./][\w@-]+)*", self.model, re.ASCII):  # it goes into a URL
            raise ModelError("is no valid name. Check the model's name.", "account")
        return gemini_events(endpoint, self._api_version(), self.model, body)

    def _api_version(self) -> str:
        """Return the version to ask for. Vertex has its own name for the beta."""
        unreleased = re.search("-(latest|preview|exp)", self.model)
        version = self.settings.gemini_api_version
        if not version:
            version = "v1beta" if unreleased else "v1"
        if self.provider.name == "vertex" and version == "v1beta":
            return "v1beta1"
        return version

    def search_fees(self, reader: ReplyReader) -> float:
        if not _BEFORE_GEMINI_3.search(f"{self.model} {reader.answered_by}"):
            return super().search_fees(reader)
        if reader.searches or reader.pages:
            return GROUNDED_PROMPT_USD
        return 0

    def body(self, request: Request) -> Json:
        config = self._thinking()
        if self.options.max_tokens:
            config["maxOutputTokens"] = self.options.max_tokens
        body: Json = {
            "contents": _contents(request.messages, not _BEFORE_GEMINI_3.search(self.model)),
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
        if request.web_search:
            body["tools"] = [{"googleSearch": {}}]
        return body

    def _thinking(self) -> Json:
        """Return the fields that ask for thinking, in the form that this model takes."""
        if re.search(r"gemma|gemini-(1\.|2\.0)", self.model):
            return {}
        config: Json = {"includeThoughts": True}
        effort = self.options.effort
        if effort and "gemini-2.5" in self.model:
            config["thinkingBudget"] = THINKING_BUDGETS[effort]
        elif effort:
            config["thinkingLevel"] = effort.upper()
        return {"thinkingConfig": config}


def _contents(messages: Sequence[Message], strict: bool) -> list[Json]:
    """Return the history as Gemini's contents.

    With `strict`, for Gemini 3 and later, calls are matched by id and a result holds its images.
    """
    contents: list[Json] = []
    ids: set[str | None] = set()  # a response has an id only where its call has one
    for message in messages:
        if message.role == "assistant":
            parts = message.native.content if message.native else _rebuilt_reply(message, strict)
            ids = {part["functionCall"].get("id") for part in parts if "functionCall" in part}
            contents.append({"role": "model", "parts": parts})
            continue
        responses = [_response(each, each.call_id in ids, strict) for each in message.results]
        if strict:
            beside = [part for part in message.parts if isinstance(part, Text | Image)]
        else:
            beside = beside_results(message)
        if responses:
            contents.append({"role": "user", "parts": responses})
        if beside:
            contents.append({"role": "user", "parts": list(map(_content_part, beside))})
    return contents


def _rebuilt_reply(message: Message, with_ids: bool) -> list[Json]:
    """Return the parts of a reply that another model wrote, or that has lost its signatures."""
    calls: list[Json] = []
    for call in message.calls:
        called: Json = {"name": call.name, "args": call.arguments}
        if with_ids:
            called["id"] = call.id
        calls.append({"functionCall": called})
    if calls:
        calls[0]["thoughtSignature"] = FOREIGN_SIGNATURE
    return [{"text": message.text}, *calls] if message.text else calls


def _response(result: ToolResult, with_id: bool, with_images: bool) -> Json:
    response: Json = {
        "name": result.name,
        "response": {"error" if result.is_error else "output": result.text},
    }
    if with_id:
        response["id"] = result.call_id
    if with_images and result.images:
        response["parts"] = [_content_part(image) for image in result.images]
    return {"functionResponse": response}


def _content_part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"inlineData": {"mimeType": part.media_type, "data": image_base64(part)}}
