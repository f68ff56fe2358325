"""Saying where a quote stands, such as its page or cell, and linking to it."""

import re
from dataclasses import dataclass
from urllib.parse import quote as escaped
from urllib.parse import urldefrag, urlsplit

from lilith.audit.quotes import Match
from lilith.audit.text import (
    NOTE,
    blanked,
    excerpt,
    folded,
)

FRAGMENT_WORDS = 4  # at each end of a long quote

_HEADING = re.compile(r"^#{1,6} (.+)", re.M)
_PAGE = re.compile(r"^## Page (\d{1,6})(?:, numbered (.+))?$", re.M)
_SLIDE = re.compile(r"^## Slide (\d{1,6})\b", re.M)
_SHEET = re.compile(
    r'^## (?:Sheet "(.*)"|Table)(?: \(hidden\))?: [A-Z]+\d.*(?:\nrow \| ([A-Z |]+)$)?', re.M
)
_ROW = re.compile(r"(\d+) \| ")
_ADDRESSED = re.compile(r"(?:^|\| )([A-Z]{1,3}\d+): ")
_TIME = re.compile(r"^\[(\d{1,3}(?::\d\d){1,2})\] ", re.M)
_PLAIN_TEXT = (".txt", ".md", ".log", ".rst", ".py")


@dataclass(frozen=True)
class QuotePlace:
    """Where a quote stands: in words for a reader, and as a page or a time for a link."""

    words: str = ""
    page: int | None = None
    seconds: int | None = None


def place_of(match: Match, name: str) -> QuotePlace:
    """Return a quote's place, from the marks that Lilith's readers put into a text."""
    if page := _last_mark(_PAGE, match):
        printed = f" (numbered {page[2]})" if page[2] else ""
        return QuotePlace(f"page {page[1]}{printed}", page=int(page[1]))
    if slide := _last_mark(_SLIDE, match):
        return QuotePlace(f"slide {slide[1]}")
    if sheet := _last_mark(_SHEET, match):
        title = f'sheet "{sheet[1]}"' if sheet[1] else ""
        return QuotePlace(", ".join(filter(None, [title, _cell_range(match, sheet[2])])))
    if time := _last_mark(_TIME, match):
        parts = reversed(time[1].split(":"))
        return QuotePlace(
            f"at {time[1]}", seconds=sum(int(n) * 60**at for at, n in enumerate(parts))
        )
    if name.lower().endswith(_PLAIN_TEXT) and "://" not in name:
        line = match.text.count("\n", 0, match.start) + 1
        return QuotePlace(f"line {line}")
    heading = _last_mark(_HEADING, match)
    return QuotePlace(f'under "{excerpt(heading[1], (0, 0), 80)}"' if heading else "")


def link_to(url: str, match: Match, place: QuotePlace) -> str:
    """Return an address that opens a web source at the quote."""
    url = urldefrag(url).url
    if place.page:
        return f"{url}#page={place.page}"
    if place.seconds is not None:
        if re.search(r"(?:^|\.)(?:youtube\.com|youtu\.be)$", urlsplit(url).hostname or ""):
            return f"{url}{'&' if '?' in url else '?'}t={place.seconds}s"
        return f"{url}#t={place.seconds}"
    # A browser matches each term within one block, so no term may span cells, lines or notes.
    quoted = "\n".join(match.text[start:end] for start, end in match.spans)
    cuts = re.finditer(r"[^|\t\n]+", re.sub(" {3,}", _bars, blanked(NOTE, folded(quoted))))
    blocks = list(filter(None, (quoted[cut.start() : cut.end()].split() for cut in cuts)))
    if not blocks:
        return url
    terms = [blocks[0][:FRAGMENT_WORDS], blocks[-1][-FRAGMENT_WORDS:]]
    if len(blocks) == 1 and len(blocks[0]) <= 2 * FRAGMENT_WORDS:
        terms = blocks
    encoded = (escaped(" ".join(term), safe="", errors="replace") for term in terms)
    return f"{url}#:~:text={','.join(encoded).replace('-', '%2D')}"


def _bars(spaces: re.Match[str]) -> str:
    return "|" * len(spaces[0])


def _last_mark(mark: re.Pattern[str], match: Match) -> re.Match[str] | None:
    """Return the last match of `mark` that begins before the quote."""
    last = None
    for found in mark.finditer(match.text):
        if found.start() > match.start:
            break
        last = found
    return last


def _cell_range(match: Match, letters: str | None) -> str:
    """Return the cells that a quote spans, such as "cells B2:C2", given the columns' letters."""
    columns = letters.split(" | ") if letters else []
    first, last = (_cell_at(match.text, at, columns) for at in (match.start, match.end - 1))
    if first and last and first != last:
        return f"cells {first}:{last}"
    return f"cell {first or last}" if first or last else ""


def _cell_at(text: str, offset: int, columns: list[str]) -> str:
    """Return the address of the sheet's cell at this offset, or "" if it is unknown."""
    start = text.rfind("\n", 0, offset) + 1
    if columns and (row := _ROW.match(text, start)):
        column = text.count("|", row.end(), max(offset, row.end()))
        return f"{columns[min(column, len(columns) - 1)]}{row[1]}"
    addresses = _ADDRESSED.findall(text[start : offset + 1])  # a sparse sheet lists its cells
    return str(addresses[-1]) if addresses else ""
