"""What the loop asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lilith.core.errors import ModelError
from lilith.core.messages import Message
from lilith.core.usage import Usage

Effect = Literal["read", "notes", "write"]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema
    effect: Effect


@dataclass(frozen=True, kw_only=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    may_call: bool = True  # when False the tools stay listed, so that caches and signatures hold
    on_text: Callable[[str], None] = field(default=lambda text: None, repr=False)
    on_retry: Callable[[ModelError, float], None] = field(
        default=lambda error, seconds: None, repr=False
    )


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    truncated: bool = False  # it ran into the length limit: its calls must not run


class Model(ABC):
    """Subclass this to bring a model of your own."""

    name: str = "custom"
    context_window: int | None = None
    sees_images: bool = False

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """One whole reply, its text passed to `request.on_text` as it comes; or a ModelError."""
