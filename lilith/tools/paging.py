"""Showing a long text a page at a time, with an outline, or by its best passages for a query.

The index package is imported on first use, because a short text does not need it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lilith.core.errors import ToolError
from lilith.documents.structure import MAX_HEAD_CHARS, PageSpan, Section, Structure
from lilith.tools.services import PAGE_CHARS

if TYPE_CHECKING:
    from lilith.index.passages import Passage
    from lilith.index.ranking import Ranking


MAX_LINE_TITLE_CHARS = 70
RUNNING_HEAD_PAGES = 4  # a line at the top of so many pages names none of them

MAX_CHARS = 2_000_000
MIN_OUTLINED_CHARS = 1_500  # a smaller page is all text
MAX_OUTLINE_CHARS = 3_000

MIN_PASSAGE_CHARS = 500
PASSAGES_IN_RESULT = 9  # of the largest size
MAX_PASSAGES = 100
WEAKEST = 0.2  # the share of the best score below which a passage is not worth its room
LABEL_CHARS = 60
TABLE_CHARS = 4000
TABLE_REACH_CHARS = 500_000  # how far down a sheet a new line of headings is noticed
TABLE_HEAD = re.compile(r"(?:\|.*\n)?\| --- \|")
TABLE_ROWS = re.compile(r"(?:\|.*(?:\n|\Z))*")


def page_of(
    text: str,
    *,
    offset: int = 0,
    max_chars: int | None = None,
    query: str = "",
    by_page: bool = False,
) -> str:
    """Return one page of a text from `offset` on, or its best passages for a query.

    The first page of a long text ends with an outline, which with `by_page` gives page numbers in
    place of offsets. A page that begins inside a table opens with the table's headings.
    This is slow on a long text, so call it in a thread.
    """
    if max_chars is not None and max_chars < 1:
        raise ToolError("max_chars must be 1 or more.")
    if offset < 0 or (offset and offset >= len(text)):
        raise ToolError(f"offset {offset} is outside the text, which has {len(text)} characters.")
    room = min(max_chars or PAGE_CHARS, MAX_CHARS)
    if query.strip():
        return _best_passages(text, query, offset, room)
    if not offset and len(text) <= room:
        return text
    parts = ""
    if not offset and room >= MIN_OUTLINED_CHARS:
        parts = _outline(text, min(room // 3, MAX_OUTLINE_CHARS), by_page=by_page)
    opening = ""
    if offset:
        structure = Structure(text)
        opening = f"[From offset {offset}, {structure.describe(offset)}]\n"
        head = structure.table_head_at(offset, TABLE_REACH_CHARS)
        if head and len(head) < room // 2:
            opening += f"{head}\n…\n"
            room -= len(head)
    end = _page_end(text, offset, room - len(parts))
    if end == len(text):
        return f"{opening}{text[offset:]}\n[End of the text.]"
    rest = (
        f"[{len(text) - end:,} of {len(text):,} characters are left. "
        f"Go on with offset={end}, or find a passage with query.]"
    )
    return "\n".join(filter(None, (opening + text[offset:end], parts, rest)))


@dataclass(frozen=True)
class _OutlineItem:
    """One heading of an outline."""

    level: int
    title: str
    place: Section


def _outline(text: str, room: int, *, by_page: bool = False) -> str:
    """Return a text's headings with their offsets, or "" if it has fewer than two.

    With `by_page`, page numbers are given in place of offsets.
    """
    structure = Structure(text)
    found = [place for place in structure.sections if place.level]
    by_page = by_page and not any(place.member for place in found)
    items = _headings(text, found)
    if len(items) < 2:
        items = _page_titles(structure)
    if len(items) < 2:
        return ""
    levels = sorted({item.level for item in items})
    lines = [(item.level, _line(item, levels.index(item.level), by_page)) for item in items]
    shown = _fitting(lines, room)
    some = "" if len(shown) == len(lines) else f", {len(shown)} of {len(lines):,} headings"
    return "\n".join([f"[Outline{some}:", *shown]) + "]"


def _headings(text: str, found: Sequence[Section]) -> list[_OutlineItem]:
    """Return the outline items for a text's headings and archive members."""
    items = []
    for place in found:
        is_page_mark = place.page and place.opens
        if is_page_mark or not _stands_alone(text, place):
            continue
        if place.title:
            items.append(_OutlineItem(place.level, place.title, place))
        else:
            items.append(_OutlineItem(0, place.member, place))
    return items


def _stands_alone(text: str, place: Section) -> bool:
    """Return whether a heading is a real one, and not a `#` comment with code right below it."""
    line_end = text.find("\n", place.start)
    return place.level > 1 or place.opens or text.startswith("\n\n", line_end)


def _page_titles(structure: Structure) -> list[_OutlineItem]:
    """Return an outline item for each page, named by the first title or line on it."""
    from lilith.index.passages import is_title

    marks = [structure.section_at(page.start) for page in structure.pages]
    tops = [_first_lines(structure.text, page) for page in structure.pages]
    repeats: Counter[str] = Counter()
    for top in tops:
        repeats.update(set(top))
    items: list[_OutlineItem] = []
    for mark, top in zip(marks, tops, strict=True):
        own = [line for line in top if line and repeats[line] < RUNNING_HEAD_PAGES]
        title = next(filter(is_title, own), "")
        if title:
            items.append(_OutlineItem(1, title, mark))
        else:
            items.append(_OutlineItem(2, " ".join(own[:1]) or mark.title, mark))
    return items


def _first_lines(text: str, page: PageSpan) -> list[str]:
    """Return the whole lines after a page's heading, without the reader's bracketed notes."""
    from lilith.index.passages import TOP_CHARS

    lines = text[page.start : min(page.start + 2 * TOP_CHARS, page.end)].split("\n")[1:-1]
    return [line.strip("# ") for line in lines if not line.startswith("[")]


def _line(item: _OutlineItem, depth: int, by_page: bool) -> str:
    """Return an item's line in the outline, indented by its depth."""
    place = item.place
    title = " ".join(item.title.split())[:MAX_LINE_TITLE_CHARS]
    if not place.page:
        target = f"offset {place.start}"
    elif by_page:
        target = f"page {place.page}"
    else:
        target = f"offset {place.start} (page {place.page})"
    return f"{' ' * depth}{target}: {title}"


def _fitting(lines: list[tuple[int, str]], room: int) -> list[str]:
    """Return the lines that fit: the upper levels whole, and an even sample of the next."""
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


def _page_end(text: str, offset: int, room: int) -> int:
    """Return where a page ends: at a nearby line end, else at a space, else at its size."""
    end = offset + room
    if end >= len(text):
        return len(text)
    for boundary in "\n ":
        found = text.rfind(boundary, end - room // 10, end)
        if found >= 0:
            return found + 1
    return end


def _best_passages(text: str, query: str, offset: int, room: int) -> str:
    """Return the passages from `offset` on that best match a query, in the order of the text."""
    from lilith.index.passages import SECTION_CHARS, search_words, split_passages

    size = min(max(room // PASSAGES_IN_RESULT, MIN_PASSAGE_CHARS), SECTION_CHARS)
    if search_words(query):
        ranking = _ranked(text, query, offset, size)
        least = WEAKEST * max((hit.score for hit in ranking.hits), default=0)
        best = [hit.passage for hit in ranking.hits if hit.score >= least]
        matching = ranking.matching
        absent = ranking.absent
        if best and len(best[0].text) > room:
            best = [_within(best[0], ranking, room)]
    else:
        best = []
        for passage, _ in split_passages(text, size):
            if passage.end > offset and query.strip() in passage.text:
                best.append(passage)
        matching = len(best)
        absent = []
    if not best:
        return f"[No passage has any word of the query. The text has {len(text):,} characters.]"
    chosen = _passages_fitting(text, best, room)
    missing = f" Not found: {', '.join(absent)}." if absent else ""
    opening = (
        f"[The best {len(chosen)} of {matching:,} matching passages, in order, from "
        f"{len(text):,} characters.{missing} Read on from one with its offset.]"
    )
    places = Structure(text)
    return "\n\n".join([opening, *(_shown(run, places) for run in _joined(text, chosen))])


def _ranked(text: str, query: str, offset: int, size: int) -> Ranking:
    """Rank a text's passages from `offset` on, using an index in memory."""
    from lilith.index import database
    from lilith.index.database import Database
    from lilith.index.ranking import rank

    entry = database.prepare_text(text, size=size)
    later = tuple(termed for termed in entry.passages if termed.passage.end > offset)
    with closing(Database(":memory:")) as index:
        index.put("", replace(entry, passages=later))
        return rank({"": index}, query, MAX_PASSAGES)


def _within(passage: Passage, ranking: Ranking, room: int) -> Passage:
    """Cut a passage down to the `room` characters that best match the query."""
    from lilith.index.ranking import best_stretch

    start, end = best_stretch(passage.text, ranking, room)
    return replace(passage, start=passage.start + start, text=passage.text[start:end])


def _passages_fitting(text: str, best: list[Passage], room: int) -> list[Passage]:
    """Return the best passages that fit in `room`, skipping any that another contains."""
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
    """Return a passage's end, extended over the rows of a table that it opens.

    The query's words are often in a table's title, while the answer is in its rows.
    """
    next_table = TABLE_HEAD.match(text, end, end + MAX_HEAD_CHARS)
    head_end = next_table.end() if next_table else end
    opening = text.rfind("\n| --- |", start, head_end)
    if opening < 0:
        return end
    rows = TABLE_ROWS.match(text, opening + 1, start + room + 1)
    if not rows:
        return end
    rows_end = rows.end()
    if rows_end > start + room:  # leave out the row that was cut
        rows_end = text.rfind("\n", start, rows_end - 1) + 1
    return max(end, rows_end)


def _joined(text: str, passages: list[Passage]) -> list[Passage]:
    """Sort passages by position, and merge those that touch or overlap."""
    runs: list[Passage] = []
    for passage in sorted(passages, key=lambda passage: passage.start):
        if runs and passage.start <= runs[-1].end:
            runs[-1] = replace(runs[-1], text=text[runs[-1].start : max(passage.end, runs[-1].end)])
        else:
            runs.append(passage)
    return runs


def _shown(passage: Passage, places: Structure) -> str:
    """Return a passage with its position and, inside a table, the table's column names."""
    lines = [f"[offset {passage.start}, {places.describe(passage.start)}]"]
    if passage.columns:
        lines += [passage.columns, "…"]
    lines.append(passage.text.strip("\n"))
    if places.text.startswith("|\n| ", passage.end - 2):
        lines.append(f"[The table goes on at offset {passage.end}.]")
    return "\n".join(lines)
