"""Reading a typed value out of a model's reply."""

import re
from contextlib import suppress
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")
_LIST = re.compile(r"^\[.*\]$", re.MULTILINE | re.DOTALL)  # within a line, [1] marks a source


def parse_json(shape: TypeAdapter[T], text: str) -> T:
    """The JSON that a reply is, or that it wraps in a code fence or in prose."""
    with suppress(ValidationError):
        return shape.validate_json(text)
    if len(pieces := text.split("```")) >= 3:
        return shape.validate_json(re.sub(r"(?i)^json", "", pieces[-2]))
    spans = [text[text.find("{") : text.rfind("}") + 1], *_LIST.findall(text)]
    return shape.validate_json(max(spans, key=len) or text)
