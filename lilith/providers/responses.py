"""OpenAI's Responses protocol: writing a request and reading its reply."""

import json
from collections.abc import AsyncGenerator, Mapping
from typing import Any, ClassVar

from lilith.core.messages import Image, Message, Part, Text, Thinking, ToolResult
from lilith.core.model import Request, ToolSpec
from lilith.core.usage import Usage
from lilith.providers.adapter import EFFORT, TOOL_CHOICE, Adapter, data_url
from lilith.providers.endpoint import Endpoint
from lilith.providers.reply_reader import Json, ReplyReader, blocked_reply, count
from lilith.providers.retry import RejectedError
from lilith.providers.sdks import openai_events

WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt-")
LEAST_MAX_TOKENS = 16


class ResponsesReader(ReplyReader):
    """Assembles a reply from the output items of a Responses stream."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._items: list[Json] = []
        self._narrating = False

    def feed(self, event: Json) -> str:
        delta = event.get("delta")
        if isinstance(delta, str):
            self.chars += len(delta)
        match event.get("type"):
            case "response.output_item.added":
                self._narrating = event["item"].get("phase") == "commentary"
            case "response.output_text.delta" if not self._narrating:
                return str(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
                self.searches += _is_search(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["response"], event["type"].removeprefix("response."))
            case kind if kind == "error" or event.get("error"):
                raise RejectedError(200, event)
        return ""

    def _end(self, response: Json, status: str) -> None:
        """Take the usage, the stop reason and the whole output from the stream's last event."""
        self.answered_by = response.get("model", "")
        if counts := response.get("usage"):
            details = counts.get("input_tokens_details")
            self.usage = Usage(
                input_tokens=count(counts, "input_tokens"),
                cached_tokens=count(details, "cached_tokens"),
                output_tokens=count(counts, "output_tokens"),
                cache_write_tokens=count(details, "cache_write_tokens"),
            )
        if status == "failed":
            raise RejectedError(200, response.get("error"))
        self.stop = (response.get("incomplete_details") or {}).get("reason") or status
        self._items = response.get("output") or self._items
        counted = count((response.get("tool_usage") or {}).get("web_search"), "num_requests")
        self.searches = counted or sum(map(_is_search, self._items))

    def finish(self) -> tuple[list[Part], Any]:
        if self.stop == "content_filter":
            raise blocked_reply("content filter")
        self.truncated = self.stop != "completed"
        parts = [self._part(item) for item in self._items]
        if self.request.web_search:
            self._note_pages()
        while self._items and self._items[-1]["type"] == "reasoning":
            self._items.pop()  # it is refused without the item that it led to
        native = []
        for item in self._items:
            native.append({name: value for name, value in item.items() if value is not None})
        return parts, native

    def _note_pages(self) -> None:
        """Note the pages that the reply cites, and then the others that its searches found."""
        for item in self._items:
            for piece in item.get("content") or ():
                self._note_citations(piece)
        for item in self._items:
            for source in (item.get("action") or {}).get("sources") or ():
                if source.get("url"):
                    self.found(source["url"], source.get("title"))

    def _note_citations(self, piece: Json) -> None:
        """Note each page that a piece of text cites, with the words before the citation."""
        said_to = 0
        for note in piece.get("annotations") or ():
            if note.get("type") == "url_citation":
                claim = piece["text"][said_to : note.get("start_index", 0)].rstrip("( ")
                self.found(note["url"], note.get("title"), summary=claim.rpartition("\n")[2])
                said_to = note.get("end_index", 0)

    def _part(self, item: Json) -> Part:
        if item["type"] == "function_call":
            call = self.call(item["name"], item.get("arguments"), item.get("call_id"))
            item["call_id"] = call.id
            return call
        pieces = [*(item.get("summary") or ()), *(item.get("content") or ())]
        if refusal := "".join(piece.get("refusal") or "" for piece in pieces):
            raise blocked_reply(refusal)
        texts = [piece.get("text", "") for piece in pieces]
        if item["type"] == "message" and item.get("phase") != "commentary":
            return Text("".join(texts))
        return Thinking("\n\n".join(texts))


def _is_search(item: Json) -> bool:
    """Return whether an item is a search with a fee. Opening a page has none."""
    action = (item.get("action") or {}).get("type", "search")
    return item.get("type") == "web_search_call" and action == "search"


class ResponsesAdapter(Adapter):
    """An OpenAI model, at OpenAI or on Azure."""

    reader = ResponsesReader
    optional: ClassVar[Mapping[str, str]] = {
        "include": r"encrypted.content.{0,20}support|['\"`]include['\"`\[]|: include\b",
        "tool_choice": TOOL_CHOICE,
        "reasoning": EFFORT,
    }

    def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        return openai_events(endpoint, "/responses", body)

    def body(self, request: Request) -> Json:
        body: Json = {
            "model": self.model,
            "input": [item for message in request.messages for item in _items(message)],
            "store": False,
            "stream": True,
        }
        if request.system:
            body["instructions"] = request.system
        if request.tools:
            body["tools"] = [_tool(spec) for spec in request.tools]
            if not request.may_call:
                body["tool_choice"] = "none"
        if not self.model.startswith(WITHOUT_REASONING):
            body["include"] = ["reasoning.encrypted_content"]
            if self.options.effort:
                body["reasoning"] = {"effort": self.options.effort}
        if request.web_search:
            body["tools"] = [{"type": "web_search"}]
            body["tool_choice"] = "required"
            body["include"] = ["web_search_call.action.sources"]
        if self.options.max_tokens:
            body["max_output_tokens"] = max(self.options.max_tokens, LEAST_MAX_TOKENS)
        return body


def _tool(spec: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": spec.parameters,
        "strict": False,  # a strict schema can have no optional argument
    }


def _items(message: Message) -> list[Json]:
    """Return a message as this protocol's input items."""
    if message.native:
        return list(message.native.content)
    if message.role == "assistant":
        return _rebuilt_reply(message)
    shown = [_content_part(part) for part in message.parts if isinstance(part, Text | Image)]
    items = list(map(_output, message.results))
    if shown:
        items.append({"type": "message", "role": "user", "content": shown})
    return items


def _rebuilt_reply(message: Message) -> list[Json]:
    """Return the items of a reply that another model wrote, or that has lost its signatures."""
    content = [{"type": "output_text", "text": message.text, "annotations": []}]
    said: Json = {"type": "message", "role": "assistant", "content": content}
    calls: list[Json] = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": json.dumps(call.arguments, ensure_ascii=False),
        }
        for call in message.calls
    ]
    return [said, *calls] if message.text else calls


def _output(result: ToolResult) -> Json:
    shown = (
        [_content_part(Text(result.text)), *map(_content_part, result.images)]
        if result.images
        else None
    )
    return {
        "type": "function_call_output",
        "call_id": result.call_id,
        "output": shown or result.text,
    }


def _content_part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
