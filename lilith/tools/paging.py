"""A long text, a page at a time or by its best passages for a query."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import takewhile

from lilith.core.errors import ToolError
from lilith.index import database
from lilith.index.database import Database
from lilith.index.passages import (
    HEAD_CHARS,
    PAGE_MARK,
    SECTION_CHARS,
    TOP_CHARS,
    Passage,
    Place,
    Places,
    is_title,
    places,
    split,
    words,
)
from lilith.index.ranking import Ranking, best_stretch, rank
from lilith.tools.services import PAGE_CHARS

# MERGED outline: A long text's headings, with where to jump to.

MAX_LINE_TITLE_CHARS = 70
RUNNING_HEAD_PAGES = 4  # a line at the top of so many pages names none of them


@dataclass(frozen=True)
class _Item:
    level: int
    title: str
    place: Place


def outline(text: str, room: int, *, by_page: bool = False) -> str:
    """Empty if the text has no parts. With `by_page`, a page's number stands for its offset."""
    found = [place for place in places(text) if place.level]
    marks = [place for place in found if place.page and place.opens]
    by_page = by_page and not any(place.member for place in found)
    items = _headings(text, found)
    if len(items) < 2:
        items = _page_titles(text, marks)
    if len(items) < 2:
        return ""
    levels = sorted({item.level for item in items})
    lines = [(item.level, _line(item, levels.index(item.level), by_page)) for item in items]
    shown = _fitting(lines, room)
    some = "" if len(shown) == len(lines) else f", {len(shown)} of {len(lines):,} headings"
    return "\n".join([f"[Outline{some}:", *shown]) + "]"


def _headings(text: str, found: Sequence[Place]) -> list[_Item]:
    return [
        _Item(place.level, place.title, place) if place.title else _Item(0, place.member, place)
        for place in found
        if not (place.page and place.opens) and _stands_alone(text, place)
    ]


def _stands_alone(text: str, place: Place) -> bool:
    """A comment in a script begins as a top heading does, but code follows it at once."""
    line_end = text.find("\n", place.start)
    return place.level > 1 or place.opens or text.startswith("\n\n", line_end)


def _page_titles(text: str, marks: Sequence[Place]) -> list[_Item]:
    """Where pages have no headings, the first title on each stands in."""
    openings = [text[mark.start : mark.start + 2 * TOP_CHARS] for mark in marks]
    tops = [_first_lines(opening) for opening in openings]
    repeats = Counter(line for top in tops for line in set(top))
    items: list[_Item] = []
    for mark, top in zip(marks, tops, strict=True):
        own = [line for line in top if line and repeats[line] < RUNNING_HEAD_PAGES]
        title = next(filter(is_title, own), "")
        items.append(_Item(1 if title else 2, title or " ".join(own[:1]) or mark.title, mark))
    return items


def _first_lines(opening: str) -> list[str]:
    """The whole lines after a page's mark, without the reader's own remarks."""
    lines = takewhile(lambda line: not PAGE_MARK.match(line), opening.split("\n")[1:-1])
    return [line.strip("# ") for line in lines if not line.startswith("[")]


def _line(item: _Item, depth: int, by_page: bool) -> str:
    place, title = item.place, " ".join(item.title.split())[:MAX_LINE_TITLE_CHARS]
    if not place.page:
        target = f"offset {place.start}"
    else:
        target = f"page {place.page}" if by_page else f"offset {place.start} (page {place.page})"
    return f"{' ' * depth}{target}: {title}"


def _fitting(lines: list[tuple[int, str]], room: int) -> list[str]:
    """The upper levels whole, and as much of the next one as fits, spread over the text."""
    kept: set[int] = set()
    for level in sorted({level for level, _ in lines}):
        numbers = [number for number, line in enumerate(lines) if line[0] == level]
        size = sum(len(lines[number][1]) + 1 for number in numbers)
        if size > room:
            fit = len(numbers) * room // size
            if len(kept) < fit:
                kept.update(numbers[step * len(numbers) // fit] for step in range(fit))
            break
        kept.update(numbers)
        room -= size
    return [lines[number][1] for number in sorted(kept)]


# MERGED paging: A long text, a page at a time or by its best passages for a query.

MAX_CHARS = 2_000_000
MIN_OUTLINED_CHARS = 1_500  # a smaller page is all text
MAX_OUTLINE_CHARS = 3_000


def page(
    text: str,
    *,
    offset: int = 0,
    max_chars: int | None = None,
    query: str = "",
    by_page: bool = False,
) -> str:
    """A query searches from `offset` on. This takes a while on a long text: use a thread.

    The first page of a long text ends with an outline, which has page numbers in place of offsets
    if the caller can go `by_page`.
    """
    if max_chars is not None and max_chars < 1:
        raise ToolError("max_chars must be 1 or more.")
    if offset < 0 or (offset and offset >= len(text)):
        raise ToolError(f"offset {offset} is outside the text, which has {len(text)} characters.")
    room = min(max_chars or PAGE_CHARS, MAX_CHARS)
    if query.strip():
        return search(text, query, offset, room)
    if not offset and len(text) <= room:
        return text
    parts = ""
    if not offset and room >= MIN_OUTLINED_CHARS:
        parts = outline(text, min(room // 3, MAX_OUTLINE_CHARS), by_page=by_page)
    end = _page_end(text, offset, room - len(parts))
    opening = f"[From offset {offset}, {Places(text).describe(offset)}]\n" if offset else ""
    if end == len(text):
        return f"{opening}{text[offset:]}\n[End of the text.]"
    rest = (
        f"[{len(text) - end:,} of {len(text):,} characters are left. "
        f"Go on with offset={end}, or find a passage with query.]"
    )
    return "\n".join(filter(None, (opening + text[offset:end], parts, rest)))


def _page_end(text: str, offset: int, room: int) -> int:
    """The end of a line, or else of a word, where one is near the page's end."""
    end = offset + room
    if end >= len(text):
        return len(text)
    for boundary in "\n ":
        if (found := text.rfind(boundary, end - room // 10, end)) >= 0:
            return found + 1
    return end


# MERGED passages: The passages of one text that best fit a query, ranked as a folder's are.

MIN_PASSAGE_CHARS = 500
PASSAGES_IN_RESULT = 9  # of the largest size
MAX_PASSAGES = 100
WEAKEST = 0.2  # the share of the best score below which a passage is not worth its room
LABEL_CHARS = 60
TABLE_CHARS = 4000
TABLE_HEAD = re.compile(r"(?:\|.*\n)?\| --- \|")
TABLE_ROWS = re.compile(r"(?:\|.*(?:\n|\Z))*")


def search(text: str, query: str, offset: int, room: int) -> str:
    """Whole passages from `offset` on, in the order of the text."""
    size = min(max(room // PASSAGES_IN_RESULT, MIN_PASSAGE_CHARS), SECTION_CHARS)
    if words(query):
        ranking = _ranked(text, query, offset, size)
        least = WEAKEST * max((hit.score for hit in ranking.hits), default=0)
        best = [hit.passage for hit in ranking.hits if hit.score >= least]
        matching, absent = ranking.matching, ranking.absent
        if best and len(best[0].text) > room:
            best = [_within(best[0], ranking, room)]
    else:
        best = [p for p, _ in split(text, size) if p.end > offset and query.strip() in p.text]
        matching, absent = len(best), []
    if not best:
        return f"[No passage has any word of the query. The text has {len(text):,} characters.]"
    chosen = _passages_fitting(text, best, room)
    missing = f" Not found: {', '.join(absent)}." if absent else ""
    opening = (
        f"[The best {len(chosen)} of {matching:,} matching passages, in order, from "
        f"{len(text):,} characters.{missing} Read on from one with its offset.]"
    )
    places = Places(text)
    return "\n\n".join([opening, *(_shown(run, places) for run in _joined(text, chosen))])


def _ranked(text: str, query: str, offset: int, size: int) -> Ranking:
    entry = database.of_text(text, size=size)
    later = tuple(termed for termed in entry.passages if termed.passage.end > offset)
    with closing(Database(":memory:")) as index:
        index.put("", replace(entry, passages=later))
        return rank({"": index}, query, MAX_PASSAGES)


def _within(passage: Passage, ranking: Ranking, room: int) -> Passage:
    start, end = best_stretch(passage.text, ranking, room)
    return replace(passage, start=passage.start + start, text=passage.text[start:end])


def _passages_fitting(text: str, best: list[Passage], room: int) -> list[Passage]:
    chosen: list[Passage] = []
    for passage in best:
        if any(taken.start <= passage.start and passage.end <= taken.end for taken in chosen):
            continue
        if chosen and len(passage.in_context) + LABEL_CHARS > room:
            break
        end = _with_rows(text, passage.start, passage.end, min(room, TABLE_CHARS))
        chosen.append(replace(passage, text=text[passage.start : end]))
        room -= len(chosen[-1].in_context) + LABEL_CHARS
    return chosen


def _with_rows(text: str, start: int, end: int, room: int) -> int:
    """A passage that opens a table takes its rows too: the words sought are in its title."""
    next_table = TABLE_HEAD.match(text, end, end + HEAD_CHARS)
    opening = text.rfind("\n| --- |", start, next_table.end() if next_table else end)
    rows = TABLE_ROWS.match(text, opening + 1, start + room + 1) if opening >= 0 else None
    if not rows:
        return end
    is_cut = rows.end() > start + room
    return max(end, text.rfind("\n", start, rows.end() - 1) + 1 if is_cut else rows.end())


def _joined(text: str, passages: list[Passage]) -> list[Passage]:
    """In order, with neighbours made one."""
    runs: list[Passage] = []
    for passage in sorted(passages, key=lambda passage: passage.start):
        if runs and passage.start <= runs[-1].end:
            runs[-1] = replace(runs[-1], text=text[runs[-1].start : max(passage.end, runs[-1].end)])
        else:
            runs.append(passage)
    return runs


def _shown(passage: Passage, places: Places) -> str:
    lines = [f"[offset {passage.start}, {places.describe(passage.start)}]"]
    if passage.columns:
        lines += [passage.columns, "…"]
    lines.append(passage.text.strip("\n"))
    if places.text.startswith("|\n| ", passage.end - 2):
        lines.append(f"[The table goes on at offset {passage.end}.]")
    return "\n".join(lines)
