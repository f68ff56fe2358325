"""The messages of a conversation, in a form common to all providers, and marks for their text."""

import json
import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from lilith.core.files import Blob


@dataclass(frozen=True)
class Text:
    text: str
    type: Literal["text"] = field(default="text", repr=False, kw_only=True)


@dataclass(frozen=True)
class Thinking:
    """Reasoning or narration, for people to read. It is no part of the answer."""

    text: str
    type: Literal["thinking"] = field(default="thinking", repr=False, kw_only=True)


@dataclass(frozen=True)
class Image:
    data: Blob = field(repr=False)
    media_type: str
    type: Literal["image"] = field(default="image", repr=False, kw_only=True)


@dataclass(frozen=True)
class ToolCall:
    """The model's request to run a tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    malformed: str | None = None  # the arguments as sent, where they were no JSON object
    type: Literal["call"] = field(default="call", repr=False, kw_only=True)


@dataclass(frozen=True)
class ToolResult:
    """What the model is told that a call returned."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    type: Literal["result"] = field(default="result", repr=False, kw_only=True)


Part = Annotated[Text | Thinking | Image | ToolCall | ToolResult, Field(discriminator="type")]


@dataclass(frozen=True)
class Native:
    """A reply as its provider sent it, signatures and all, to go back to that model untouched."""

    model: str
    content: Any = None


@dataclass(frozen=True)
class Message:
    """One side's turn. Tool results travel in a user message, in the order of their calls."""

    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    native: Native | None = None

    @classmethod
    def user(cls, text: str, *images: Image) -> "Message":
        return cls("user", (Text(text), *images))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def results(self) -> tuple[ToolResult, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolResult))

    def unsigned(self) -> "Message":
        """Return the message without its provider's own form.

        That form's signatures no longer hold once the history has changed.
        """
        return Message(self.role, self.parts)


def notice(text: str) -> str:
    """Mark a text as Lilith's own words to the model, as the system prompt describes."""
    return f"[Lilith] {text}"


def delimit(tag: str, text: str) -> str:
    """Wrap a text in `<tag>`, escaping anything inside that could close or repeat the tag."""
    # Lone surrogates, as from a file name in another encoding, cannot be sent as UTF-8.
    text = text.encode(errors="replace").decode()
    inert = re.sub(rf"<(?=[\s/]{{0,20}}{tag})", "&lt;", text, flags=re.IGNORECASE)
    return f"<{tag}>\n{inert}\n</{tag}>"


def undelimit(text: str) -> str:
    """Return a text without the tag that `delimit` put around it."""
    match = re.fullmatch(r"<(\w+)>\n(.*)\n</\1>", text, flags=re.DOTALL)
    return match[2] if match else text


def json_bytes(value: object) -> bytes:
    """Encode a value as UTF-8 JSON, quickly. Half a surrogate pair becomes a question mark."""
    try:
        return msgspec.json.encode(value)
    except (UnicodeEncodeError, TypeError):  # the second for a subclass, such as numpy.str_
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
