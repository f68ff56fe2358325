"""The interface of a model, a scripted model for tests and the demo, and reading JSON replies."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from lilith.core.errors import ModelError
from lilith.core.messages import Message, Part, Text, ToolCall
from lilith.core.usage import Usage

Effect = Literal["read", "notes", "write"]

T = TypeVar("T")
_LIST = re.compile(r"^\[.*\]$", re.MULTILINE | re.DOTALL)  # within a line, [1] marks a source


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is shown it, and the kind of effect that it has."""

    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema
    effect: Effect


@dataclass(frozen=True, kw_only=True)
class Request:
    """Everything that a model needs for one reply, with callbacks for its progress."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    may_call: bool = True  # when False the tools stay listed, so that caches and signatures hold
    web_search: bool = False  # the provider searches the web itself; see `Model.searches_web`
    on_text: Callable[[str], None] = field(default=lambda text: None, repr=False)
    on_retry: Callable[[ModelError, float], None] = field(
        default=lambda error, seconds: None, repr=False
    )
    on_warning: Callable[[str], None] = field(default=lambda text: None, repr=False)


@dataclass(frozen=True)
class WebPage:
    """A page that a provider's own search found."""

    url: str
    title: str = ""
    excerpt: str = ""  # the page's own words
    summary: str = ""  # the model's words about it, which are no quote


@dataclass(frozen=True)
class Reply:
    """A model's message, and what it cost."""

    message: Message
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    truncated: bool = False  # it ran into the length limit: its calls must not run
    pages: tuple[WebPage, ...] | None = None  # where the request asked for a web search


class Model(ABC):
    """Subclass this to bring a model of your own."""

    name: str = "custom"
    context_window: int | None = None
    sees_images: bool = False
    searches_web: bool = False

    async def find_context_window(self) -> int | None:
        """Return `context_window`, after asking the model's server where only that can tell."""
        return self.context_window

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Return one whole reply, or raise a ModelError.

        Pass its text to `request.on_text` as it comes.
        """


ScriptedReply = str | ToolCall | Sequence[str | ToolCall] | Reply | ModelError


class ScriptedModel(Model):
    """Plays a list of replies in order, or asks a function of the request for each.

    A reply is a text, a `ToolCall`, a list of those, a whole `Reply`, or a `ModelError` to raise.
    `requests` keeps what the model was sent.
    """

    name = "scripted"
    sees_images = True

    def __init__(
        self, script: Sequence[ScriptedReply] | Callable[[Request], ScriptedReply]
    ) -> None:
        self._script = [script] if isinstance(script, str) else script
        self.requests: list[Request] = []

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        line = self._next(request)
        if isinstance(line, ModelError):
            raise line
        if isinstance(line, Reply):
            return line
        items = [line] if isinstance(line, str | ToolCall) else line
        parts: list[Part] = []
        for place, item in enumerate(items):
            if isinstance(item, str):
                parts.append(Text(item))
            else:
                parts.append(replace(item, id=item.id or f"call_{len(request.messages)}_{place}"))
        message = Message("assistant", tuple(parts))
        request.on_text(message.text)
        return Reply(message, cost_usd=0.0)

    def _next(self, request: Request) -> ScriptedReply:
        if callable(self._script):
            return self._script(request)
        if len(self.requests) > len(self._script):
            return ModelError(f"The script has no reply left after {len(self._script)}.")
        return self._script[len(self.requests) - 1]


def parse_json(shape: TypeAdapter[T], text: str) -> T:
    """Parse the JSON that a reply is, or that it wraps in a code fence or in prose.

    Raise a ValidationError if it does not fit `shape`.
    """
    with suppress(ValidationError):
        return shape.validate_json(text)
    pieces = text.split("```")
    if len(pieces) >= 3:
        return shape.validate_json(re.sub(r"(?i)^json", "", pieces[-2]))
    spans = [text[text.find("{") : text.rfind("}") + 1], *_LIST.findall(text)]
    return shape.validate_json(max(spans, key=len) or text)
