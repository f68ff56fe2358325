"""A conversation, in terms that belong to no provider."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from lilith.core.blobs import Blob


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
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    malformed: str | None = None  # the arguments as sent, where they were no JSON object
    type: Literal["call"] = field(default="call", repr=False, kw_only=True)


@dataclass(frozen=True)
class ToolResult:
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
        """For a history that has changed, in which the provider's signatures no longer hold."""
        return Message(self.role, self.parts)
