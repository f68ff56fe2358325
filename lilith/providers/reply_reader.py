"""Reading a reply as its events arrive."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json

from lilith.core.errors import ModelError
from lilith.core.messages import Part, Text, Thinking, ToolCall
from lilith.core.model import Request, WebPage
from lilith.core.usage import Usage
from lilith.providers import text_markup
from lilith.providers.failures import CALL_AGAIN, BotchedError, BrokenError
from lilith.providers.history import call_id

Json = dict[str, Any]
DONE: Json = {}  # the event for the [DONE] that ends a stream of Chat Completions


class Served(dict[str, Any]):
    """The event for Azure's header that names the `model` behind a deployment."""


class ReplyReader(ABC):
    """One attempt's reply. A subclass knows one protocol's events."""

    sorts_text = False  # whether `finish` itself takes reasoning and calls out of the text

    def __init__(self, request: Request) -> None:
        self.request = request
        self.stop: str | None = None  # the provider's reason for ending the reply
        self.truncated = False
        self.usage: Usage | None = None
        self.reported_usd: float | None = None
        self.answered_by = ""
        self.served_by = ""  # on Azure, where `answered_by` only repeats the deployment's name
        self.begun = False  # the provider has taken the request on
        self.chars = 0  # of what the model wrote, for an estimate where no usage comes
        self.searches = 0  # of the web, by the provider, each with a fee
        self.pages: dict[str, WebPage] = {}  # what they found, by address
        self._ids: set[str] = set()

    @abstractmethod
    def feed(self, event: Json) -> str:
        """Take in one event, and return the answer text that it adds."""

    @abstractmethod
    def finish(self) -> tuple[list[Part], Any]:
        """The reply's parts, and the reply as the provider wants it back; or a ModelError."""

    def take(self, event: Json) -> str:
        if isinstance(event, Served):
            self.served_by = event["model"]
            return ""
        with _understood():
            text = self.feed(event)
        self.begun = self.begun or event is not DONE
        return text

    def conclude(self) -> tuple[list[Part], Any]:
        if not self.stop:  # the SDKs take a stream that closes early for a whole one
            raise BrokenError("the reply ended before it was complete")
        with _understood():
            parts, native = self.finish()
        if not self.sorts_text:
            parts, native = self._sorted(parts, native)
        return [p for p in parts if not isinstance(p, Text | Thinking) or p.text], native

    def _sorted(self, parts: list[Part], native: Any) -> tuple[list[Part], Any]:
        """Local servers speak every protocol, and leave reasoning and calls in the text of each."""
        said = "".join(part.text for part in parts if isinstance(part, Text))
        leaked, text = text_markup.think_split(said)
        has_calls = any(isinstance(part, ToolCall) for part in parts)
        text, written = (text, []) if has_calls else self.calls_in(text)
        if text == said:
            return parts, native
        others = [part for part in parts if not isinstance(part, Text)]
        # The provider's own form of the reply lacks a written call, which its result must follow.
        return [Thinking(leaked), Text(text), *others, *written], None if written else native

    def calls_in(self, text: str) -> tuple[str, list[ToolCall]]:
        """The words before any calls that the model wrote as text, and those calls."""
        if self.truncated:
            return text, []
        try:
            text, written = text_markup.split(text, self.request.tools)
        except text_markup.UnreadableCallError:
            raise botched("it wrote a tool call that cannot be read", CALL_AGAIN) from None
        return text, [self.call(name, json.dumps(given, default=str)) for name, given in written]

    def call(self, name: str, arguments: object, sent_id: str | None = None) -> ToolCall:
        """Small models omit and repeat ids, and write arguments that are no JSON, or JSON twice."""
        if not sent_id or sent_id in self._ids:
            sent_id = call_id(len(self.request.messages), len(self._ids))
        self._ids.add(sent_id)
        value = parsed(arguments) if isinstance(arguments, str) else arguments
        if isinstance(value, str):
            value = parsed(value)
        if value is None or isinstance(value, dict):
            return ToolCall(name, value or {}, sent_id)
        return ToolCall(name, {}, sent_id, malformed=str(arguments))

    def found(self, url: str, title: str | None, excerpt: str = "", summary: str = "") -> None:
        """Note a page of a web search, or more about one."""
        page = self.pages.get(url) or WebPage(url)
        self.pages[url] = WebPage(
            url,
            page.title or title or "",
            _joined(page.excerpt, excerpt),
            _joined(page.summary, summary),
        )


def _joined(known: str, more: str) -> str:
    return known if more.strip() in known else f"{known}\n{more.strip()}".strip()


def parsed(text: str) -> object:
    """The text itself, unless it is JSON that a journal can hold and a provider will take back."""
    try:
        value = from_json(text.strip() or "{}")  # refuses deep nesting, and half a surrogate pair
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError):
        return text
    return value


def blocked(reason: str) -> ModelError:
    return ModelError(f"declined to reply ({reason}). Reword the question, or try another model.")


def botched(reason: str, advice: str | None = None) -> ModelError:
    told = f"gave no usable reply ({reason})."
    return BotchedError(told, advice) if advice else ModelError(told, "outage")


def count(counts: Json | None, name: str) -> int:
    """Any count, and any group of counts, can be missing or null."""
    return int((counts or {}).get(name) or 0)


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise BrokenError(f"the reply does not follow the protocol: {error!r}") from error
