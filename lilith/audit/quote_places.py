"""Saying where a quote stands, such as its page or cell, and linking to it."""

import re
from dataclasses import dataclass
from urllib.parse import quote as escaped
from urllib.parse import urldefrag, urlsplit

from lilith.audit.quotes import Match
from lilith.audit.text import NOTE, blanked, excerpt, folded
from lilith.documents.structure import SheetRange, Structure

FRAGMENT_WORDS = 4  # at each end of a long quote

_PLAIN_TEXT = (".txt", ".md", ".log", ".rst", ".py")


@dataclass(frozen=True)
class QuotePlace:
    """Where a quote stands: in words for a reader, and as a page or a time for a link."""

    words: str = ""
    page: int | None = None
    seconds: int | None = None


def place_of(match: Match, name: str) -> QuotePlace:
    """Return a quote's place, from the marks that Lilith's readers put into a text."""
    structure = Structure(match.text)
    if page := structure.page_span_at(match.start):
        if page.is_slide:
            return QuotePlace(f"slide {page.number}")
        printed = f" (numbered {page.printed})" if page.printed else ""
        return QuotePlace(f"page {page.number}{printed}", page=page.number)
    if cells := structure.cells_between(match.start, match.end):
        return QuotePlace(_cells_in_words(cells))
    if time := structure.time_at(match.start):
        parts = reversed(time.split(":"))
        return QuotePlace(f"at {time}", seconds=sum(int(n) * 60**at for at, n in enumerate(parts)))
    if name.lower().endswith(_PLAIN_TEXT) and "://" not in name:
        return QuotePlace(f"line {structure.line_at(match.start)}")
    section = structure.section_at(match.start)
    if section.title:
        return QuotePlace(f'under "{excerpt(section.title, (0, 0), 80)}"')
    return QuotePlace(section.member)


def link_to(url: str, match: Match, place: QuotePlace) -> str:
    """Return an address that opens a web source at the quote."""
    url = urldefrag(url).url
    if place.page:
        return f"{url}#page={place.page}"
    if place.seconds is not None:
        if f".{urlsplit(url).hostname}".endswith((".youtube.com", ".youtu.be")):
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


def _cells_in_words(cells: SheetRange) -> str:
    """Name some cells for a reader, as in 'sheet "Rents", cells B2:C2'."""
    words = []
    if cells.sheet:
        words.append(f'sheet "{cells.sheet}"')
    if cells.first != cells.last:
        words.append(f"cells {cells.first}:{cells.last}")
    elif cells.first:
        words.append(f"cell {cells.first}")
    return ", ".join(words)


def _bars(spaces: re.Match[str]) -> str:
    return "|" * len(spaces[0])
