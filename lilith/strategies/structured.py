"""Reading a typed value out of a model's reply."""

from contextlib import suppress
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")


def parse_json(shape: TypeAdapter[T], text: str) -> T:
    """The JSON that a reply is, or that it wraps in a code fence or in prose."""
    with suppress(ValidationError):
        return shape.validate_json(text)
    if len(pieces := text.split("```")) >= 3:
        return shape.validate_json(pieces[-2].removeprefix("json"))
    spans = (
        text[text.find(left) : text.rfind(right) + 1]
        for left, right in ("{}", "[]")
        if left in text
    )
    return shape.validate_json(max(spans, key=len, default=text))
