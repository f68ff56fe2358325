"""Search results, as the model sees them."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from lilith.core.tool import Output, Source

MAX_TITLE_CHARS = 200
MAX_SNIPPET_CHARS = 700


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str
    dated: date | None = None


def listing(heading: str, hits: Iterable[Hit], undated: str = "") -> Output:
    """Each hit is a source of its own. `undated` is shown in place of a missing date."""
    sources = tuple(Source(hit.url, _block(hit, undated)) for hit in hits)
    blocks = (f"{number}. {source.text}" for number, source in enumerate(sources, 1))
    return Output("\n\n".join([heading, *blocks]), sources=sources)


def unmarked(markup: str) -> str:
    """A snippet without the tags that highlight the query's words."""
    return html.unescape(re.sub(r"</?(?:strong|span|b|em)\b[^<>]*>", "", markup))


def _block(hit: Hit, undated: str) -> str:
    title, when = _line(hit.title, MAX_TITLE_CHARS), hit.dated or undated
    lines = [f"{title} ({when})" if when else title, hit.url, _line(hit.snippet, MAX_SNIPPET_CHARS)]
    return "\n".join(filter(None, lines))


def _line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}…"
