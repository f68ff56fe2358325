"""A model that says what it is told to, for tests and the demo."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lilith.core.errors import ModelError
from lilith.core.messages import Message, Part, Text, ToolCall
from lilith.core.model import Model, Reply, Request

Line = str | ToolCall | Sequence[str | ToolCall] | Reply | ModelError


class ScriptedModel(Model):
    """Plays a list of replies in order, or asks a function of the request for each.

    A reply is a text, a `ToolCall`, a list of those, a whole `Reply`, or a `ModelError` to raise.
    `requests` keeps what the model was sent.
    """

    name = "scripted"
    sees_images = True

    def __init__(self, script: Sequence[Line] | Callable[[Request], Line]) -> None:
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
        parts: list[Part] = [
            Text(item)
            if isinstance(item, str)
            else replace(item, id=item.id or f"call_{len(request.messages)}_{place}")
            for place, item in enumerate(items)
        ]
        message = Message("assistant", tuple(parts))
        request.on_text(message.text)
        return Reply(message, cost_usd=0.0)

    def _next(self, request: Request) -> Line:
        if callable(self._script):
            return self._script(request)
        if len(self.requests) > len(self._script):
            return ModelError(f"The script has no reply left after {len(self._script)}.")
        return self._script[len(self.requests) - 1]
