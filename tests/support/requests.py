"""Requests for the tests of models."""

from lilith.core.messages import Image, Message, ToolResult
from lilith.core.model import Request, ToolSpec

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = ToolSpec("weather", "Look outside.", SCHEMA, "read")
PICTURE = Image(b"png", "image/png")  # cG5n in base64
QUESTION = Message.user("Rain?")


def asking(*messages, **fields):
    return Request(system="Be brief.", messages=messages or [QUESTION], tools=[WEATHER], **fields)


def answering(message, *images):
    """A result for each of the message's calls."""
    calls = enumerate(message.calls)
    return Message(
        "user", tuple(ToolResult(c.id, c.name, f"wet {n}", images=images) for n, c in calls)
    )
