"""A reply while its events are still arriving."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json

from lilith.core.errors import ModelError
from lilith.core.messages import Part, Text, Thinking, ToolCall
from lilith.core.usage import Usage
from lilith.providers.failures import BrokenError
from lilith.providers.portable import call_id

Json = dict[str, Any]


class Draft(ABC):
    def __init__(self, place: int) -> None:
        self.stop: str | None = None  # the provider's reason for ending the reply
        self.truncated = False
        self.usage: Usage | None = None
        self.reported_usd: float | None = None
        self.answered_by = ""
        self._place = place  # in the history
        self._ids: set[str] = set()

    @abstractmethod
    def feed(self, event: Json) -> str:
        """Take in one event, and return the answer text that it adds."""

    @abstractmethod
    def finish(self) -> tuple[list[Part], Any]:
        """The reply's parts, and the reply as the provider wants it back; or a ModelError."""

    def take(self, event: Json) -> str:
        with _understood():
            return self.feed(event)

    def conclude(self) -> tuple[list[Part], Any]:
        if not self.stop:  # the SDKs take a stream that closes early for a whole one
            raise BrokenError("the reply ended before it was complete")
        with _understood():
            parts, native = self.finish()
        return [p for p in parts if not isinstance(p, Text | Thinking) or p.text], native

    def call(self, name: str, arguments: object, sent_id: str | None) -> ToolCall:
        """Small models omit and repeat ids, and write arguments that are no JSON."""
        if not sent_id or sent_id in self._ids:
            sent_id = call_id(self._place, len(self._ids))
        self._ids.add(sent_id)
        value = _parsed(arguments) if isinstance(arguments, str) else arguments
        if value is None or isinstance(value, dict):
            return ToolCall(name, value or {}, sent_id)
        return ToolCall(name, {}, sent_id, malformed=str(arguments))


def _parsed(text: str) -> object:
    """The text itself, unless it is JSON that a journal can hold and a provider will take back."""
    try:
        value = from_json(text.strip() or "{}")  # refuses deep nesting, and half a surrogate pair
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError):
        return text
    return value


def blocked(reason: str) -> ModelError:
    return ModelError(f"declined to reply ({reason}). Reword the question, or try another model.")


def botched(reason: str) -> ModelError:
    return ModelError(f"gave no usable reply ({reason}).", "outage")


def count(counts: Json | None, name: str) -> int:
    """Any count, and any group of counts, can be missing or null."""
    return int((counts or {}).get(name) or 0)


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise BrokenError(f"the reply does not follow the protocol: {error!r}") from error
