"""Finding the lines that interrupt a sentence at a page break: running heads and footnotes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from lilith.documents.structure import NOTICE, TABLE_CONTINUES, PageSpan, Structure

MARGIN_LINES = 6  # at each edge of a page, at most
FOOTNOTE_LINES = 30
COMPARED_PAGES = 2  # on each side, as left and right pages may have different heads

_LINE = re.compile(r"\S.*")
_ADDED_LINE = re.compile(r"#{3,6} .*|\[[A-Z].*\]")  # a bookmark, a comment or a watermark
_NUMBER = re.compile(r"\d{1,9}")
_RAISED_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_RAISED_MARK = re.compile(r"[⁰¹²³⁴-⁹]+|(?:\^|\[\^?)\d{1,3}|[†‡]")
_PLAIN_MARK = re.compile(r"(\d{1,3})[.)]?\s")
_ROMAN_NUMBER = re.compile(r"\W*[ivxl]{1,7}\W*")


@dataclass(frozen=True)
class PageBreak:
    """The spans of the lines between one page's last words and the next page's first."""

    margins: list[tuple[int, int]]  # running heads and feet, bookmarks and a table's headings
    footnotes: list[tuple[int, int]]


class _PageLine(NamedTuple):
    text: str
    span: tuple[int, int]


class _PrintedPage:
    """A page's lines, without its mark and the reader's notices."""

    def __init__(self, text: str, page: PageSpan) -> None:
        self.page = page
        found = list(_LINE.finditer(text, page.start, page.end))[1:]
        self.lines = [
            _PageLine(line[0].rstrip(), line.span()) for line in found if not NOTICE.match(line[0])
        ]
        printed = [line for line in self.lines if not _ADDED_LINE.fullmatch(line.text)]
        self.edges = [*printed[:MARGIN_LINES], *printed[-MARGIN_LINES:]]
        self.wordings = [_wording(line.text) for line in self.edges]


def find_page_breaks(structure: Structure) -> list[PageBreak]:
    """Return what stands at each break between two pages that follow each other."""
    pages = [_PrintedPage(structure.text, page) for page in structure.pages if not page.is_slide]
    breaks = []
    for at, (before, after) in enumerate(pairwise(pages)):
        if after.page.number != before.page.number + 1 or after.page.start != before.page.end:
            continue
        near = pages[max(0, at - COMPARED_PAGES) : at + COMPARED_PAGES + 2]
        footer = _margin(before.lines[::-1], before, near)[::-1]
        head = _margin(after.lines, after, near)
        body = before.lines[: len(before.lines) - len(footer)]
        headings = _repeated_headings(structure, before, after)
        margins = sorted({line.span for line in (*footer, *head, *headings)})
        breaks.append(PageBreak(margins, [line.span for line in _footnotes(body)]))
    return breaks


def _margin(
    inwards: Sequence[_PageLine], page: _PrintedPage, near: Sequence[_PrintedPage]
) -> list[_PageLine]:
    """Return the lines from a page's edge up to the first that belongs to its body."""

    def is_marginal(line: _PageLine) -> bool:
        if _is_page_number(line.text, page.page):
            return True
        return any(_repeats(line.text, page, other) for other in near if other is not page)

    margin = []
    printed = 0  # what the reader has added takes no room in the margin
    for line in inwards:
        if not _ADDED_LINE.fullmatch(line.text):
            printed += 1
            if printed > MARGIN_LINES or not is_marginal(line):
                break
        margin.append(line)
    return margin


def _repeated_headings(
    structure: Structure, before: _PrintedPage, after: _PrintedPage
) -> list[_PageLine]:
    """Return the scale and headings that a continued table has again on the later page."""
    notice = TABLE_CONTINUES.format(before.page.number)
    start = structure.text.find(notice, after.page.start, after.page.end)
    if start < 0:
        return []
    tables = structure.tables_between(start, after.page.end)
    end = max((row.end for table in tables[:1] for row in table.headings), default=start)
    earlier = {tuple(line.text.split()) for line in before.lines}
    opening = (line for line in after.lines if start < line.span[0] < end)
    return list(takewhile(lambda line: tuple(line.text.split()) in earlier, opening))


def _is_page_number(line: str, page: PageSpan) -> bool:
    """Return whether a line holds nothing but the page's number."""
    number = line.strip("-–— ")
    return number in (str(page.number), page.printed) or bool(_ROMAN_NUMBER.fullmatch(line))


def _repeats(line: str, page: _PrintedPage, other: _PrintedPage) -> bool:
    """Return whether a line also stands at an edge of another page, digits aside.

    A table's rows are often alike but for their digits.
    So in a line with cells, each number must stay the same or keep step with the pages.
    """
    wording = _wording(line)
    step = other.page.number - page.page.number
    for twin, its_wording in zip(other.edges, other.wordings, strict=True):
        if its_wording != wording:
            continue
        if "\t" not in line or set(_differences(line, twin.text)) <= {0, step}:
            return True
    return False


def _wording(line: str) -> list[str]:
    """Return a line's words, digits aside. Their order is left out, as facing pages mirror it."""
    return sorted(_NUMBER.sub("0", line).split())


def _differences(line: str, twin: str) -> Iterator[int]:
    """Yield by how much each number of a line has grown in its twin."""
    numbers = (sorted(map(int, _NUMBER.findall(text))) for text in (line, twin))
    for first, second in zip(*numbers, strict=True):
        yield second - first


def _footnotes(body: Sequence[_PageLine]) -> Sequence[_PageLine]:
    """Return a page's lines from its first footnote on.

    A footnote begins with a raised mark, or with a number that stands raised above it.
    Any other number begins one if a blank line parts it from an unfinished sentence.
    """
    raised: set[str] = set()
    for at, (above, line) in enumerate(pairwise(body), 1):
        for mark in _RAISED_MARK.findall(above.text):
            raised.add(mark.translate(_RAISED_DIGITS).lstrip("[^"))
        if len(body) - at > FOOTNOTE_LINES:
            continue
        if _RAISED_MARK.match(line.text):
            return body[at:]
        number = _PLAIN_MARK.match(line.text)
        if not number or "\t" in line.text[number.end() :]:
            continue
        is_apart = line.span[0] - above.span[1] > 1
        interrupts = is_apart and not above.text.endswith((".", ":", "!", "?"))
        if number[1] in raised or interrupts:
            return body[at:]
    return []
