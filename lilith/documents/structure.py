"""The places in a document's text: pages, slides, sheets, inner files, headings, times, tables.

Lilith's readers mark these in the text, and a journal stores only that text.
This module knows the marks, and the index, the pager and the audit all ask it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from lilith.documents.tables import Table, read_tables

MAX_TITLE_CHARS = 100
MAX_HEAD_CHARS = 2_000
TABLE_OPENING_CHARS = 12_000

OCR_NOTICE = "[Text recognised by OCR; it may hold mistakes.]"
TABLE_CONTINUES = "[The table continues from page {}.]"

PAGE_MARK = re.compile(
    r"^## (?P<kind>Page|Slide) (?P<number>\d{1,9})(?:, numbered (?P<printed>.+)| \(hidden\))?\r?$",
    re.M,
)
# What Lilith's readers say about a file. `[Label: words]` holds the file's own words.
NOTICE = re.compile(
    r"""^\[[A-Z](?:[^:\[\]\n]*+|[^:\[\]\n]*?\ (?:is|has|asks)\ [^\n]*)(?<=\.)\]$
      | ^\#\#\ (?:Page|Slide)\ \d++(?:,\ numbered\ [^\n]*+|\ \(hidden\))?$
      | ^\#\#\ Table:\ (?:no\ values|[A-Z]++\d[^\n]*+)$
      | :\ [A-Z]++\d++(?::[A-Z]++\d++)?,\ [\d,]++\ rows?\ ×\ [\d,]++\ columns?$
      | ^row(?:\ \|\ [A-Z]{1,3})++$
      | \A(?:PDF,\ \d++\ pages?|Archive\ of\ \d++\ files?)\.[^\n]*+""",
    re.X | re.M,
)
# The marks that stand among a source's own words: a transcript's times and a sheet's row numbers.
INLINE_MARK = re.compile(r"\[\d{1,2}(?::\d\d){1,2}(?:\.\d{1,3})?\]|^\d{1,7}(?=[ ]\|[ ])", re.M)

# A fenced block is matched so that the comments in it are passed over.
_LANDMARK = re.compile(
    r"^(?:(?P<hashes>#{1,6}) (?P<title>.+)"
    r"|- (?P<listed>.+) \([\d,]+ bytes?\b.*"
    r"|```.*\n(?:(?!```|## Page \d|# File ).*\n)*+```)",
    re.M,
)
_SHEET_MARK = re.compile(
    r'^## (?:Sheet "(?P<name>.*)"|Table)(?: \(hidden\))?: [A-Z]+\d.*'
    r"(?:\nrow \| (?P<letters>[A-Z |]+)$)?",
    re.M,
)
_ROW_NUMBER = re.compile(r"(\d+) \| ")
_CELL_ADDRESS = re.compile(r"(?:^|\| )([A-Z]{1,3}\d+): ")
_TIME_MARK = re.compile(r"^\[(\d{1,3}(?::\d\d){1,2})\] ", re.M)
_BLANK_LINE = re.compile(r"\n\n")
_COLUMN_LETTERS = re.compile(r"^row(?: \| [A-Z]{1,3})+$", re.M)
_RULE_BELOW = re.compile(r"\n(\|[-:| ]+)$", re.M)
_OCR_MARK = re.compile(re.escape(OCR_NOTICE))


def page_mark(number: int, printed: str = "") -> str:
    """Return the line that opens a page, with the number printed on it where that differs."""
    if printed in ("", str(number)):
        return f"## Page {number}"
    return f"## Page {number}, numbered {printed}"


def slide_mark(number: int, *, hidden: bool = False) -> str:
    """Return the line that opens a slide."""
    return f"## Slide {number} (hidden)" if hidden else f"## Slide {number}"


def member_mark(name: str) -> str:
    """Return the line that opens a file inside an archive or a mail."""
    return f"# File {name}"


def is_row(line: str) -> bool:
    """Return whether a line is a row of a table."""
    return " | " in line or "\t" in line.lstrip()


@dataclass(frozen=True)
class TextPosition:
    """An offset in a text, with the page and the inner file that it falls in."""

    start: int = 0
    page: int | None = None
    member: str = ""  # the path of a file inside an archive or a mail
    member_start: int = 0

    def path_from(self, path: str) -> str:
        """Return the path of the inner file, given that of the file that holds it."""
        return f"{path}/{self.member}" if self.member else path

    def address(self, path: str) -> str:
        """Return the position as the path, and the page or offset, that read_file takes."""
        name = " ".join(self.path_from(path).splitlines())
        offset = self.start - self.member_start
        if self.page:
            return f"{name}, page {self.page}"
        return f"{name}, offset {offset}" if offset > 0 else name


@dataclass(frozen=True)
class Section(TextPosition):
    """The part of a text from one heading to the next."""

    level: int = 0  # of the heading; 0 before the first
    trail: tuple[tuple[int, str], ...] = ()  # the level and title of it and of those above it
    opens: bool = True  # whether a page or a member begins here
    chapter: str = ""  # the last heading on an earlier page, which still holds on this one

    @property
    def title(self) -> str:
        return self.trail[-1][1] if self.trail else ""

    @property
    def name(self) -> str:
        """Return the section's name for a reader, such as "a.pdf > Page 3 > Results"."""
        page = f"Page {self.page}" if self.page and not self.opens else ""
        return " > ".join(filter(None, (self.member, page, self.title, self.chapter)))


@dataclass(frozen=True)
class PageSpan:
    """A page or a slide, from its mark to the next page or inner file."""

    number: int
    printed: str  # the number that is printed on the page, where that differs
    is_slide: bool
    member: str
    start: int
    end: int


@dataclass(frozen=True)
class SheetRange:
    """Some cells of a sheet. The name or an address is empty where it is unknown."""

    sheet: str
    first: str
    last: str


class Structure:
    """The places in one text, for looking up where an offset is.

    Each kind of mark is found in one pass over the text, when it is first asked for.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._marks: dict[re.Pattern[str], list[re.Match[str]]] = {}
        self._openings: dict[tuple[int, int], Structure] = {}

    @cached_property
    def sections(self) -> list[Section]:
        """Return the sections in order, beginning with the one before the first heading."""
        return list(_find_sections(self.text))

    @cached_property
    def pages(self) -> list[PageSpan]:
        """Return the pages and slides in order, with those of inner files."""
        openings = [section for section in self.sections if section.opens]
        ends = [*(section.start for section in openings[1:]), len(self.text)]
        pages = []
        for section, end in zip(openings, ends, strict=True):
            mark = PAGE_MARK.match(self.text, section.start)
            if mark and section.page is not None:
                printed = mark["printed"] or ""
                is_slide = mark["kind"] == "Slide"
                pages.append(
                    PageSpan(section.page, printed, is_slide, section.member, section.start, end)
                )
        return pages

    @cached_property
    def tables(self) -> list[Table]:
        """Return the tables in order."""
        return read_tables(self.text)

    def table_at(self, offset: int) -> Table | None:
        """Return the table that holds an offset."""
        after = bisect_right(self.tables, offset, key=lambda table: table.start)
        if after and offset < self.tables[after - 1].end:
            return self.tables[after - 1]
        return None

    def tables_between(self, start: int, end: int) -> list[Table]:
        """Return the tables that reach into a span."""
        first = bisect_right(self.tables, start, key=lambda table: table.end)
        last = bisect_right(self.tables, end - 1, key=lambda table: table.start)
        return self.tables[first:last]

    def table_head_at(self, offset: int, reach: int = TABLE_OPENING_CHARS) -> str:
        """Return the lines of headings above the table's row at an offset, or "" if it is no row.

        Only the first `reach` characters of the page or paragraph are read, to be quick.
        A row further down is taken to be in the last table that begins there.
        """
        line_start = self.text.rfind("\n", max(0, offset - MAX_HEAD_CHARS), offset) + 1 or offset
        line = self.text[line_start : offset + MAX_HEAD_CHARS].partition("\n")[0]
        if not is_row(line):
            return ""
        start, end = self._block_at(offset)
        span = start, min(end, start + reach)
        if span not in self._openings:
            self._openings = {span: Structure(self.text[slice(*span)])}
        opening = self._openings[span]
        if offset < span[1]:
            table = opening.table_at(line_start - start)
        else:
            table = opening.tables[-1] if opening.tables else None
        if not table:
            return ""
        return opening._head_of(table, line_start - start)[:MAX_HEAD_CHARS]

    def section_at(self, offset: int) -> Section:
        """Return the section that holds an offset."""
        after = bisect_right(self.sections, offset, key=lambda section: section.start)
        return self.sections[after - 1]

    def page_span_at(self, offset: int) -> PageSpan | None:
        """Return the page or slide that holds an offset."""
        if self.section_at(offset).page is None:
            return None
        return self.pages[bisect_right(self.pages, offset, key=lambda page: page.start) - 1]

    def page_at(self, offset: int) -> int | None:
        """Return the number of the page that holds an offset. A slide is no page."""
        page = self.page_span_at(offset)
        return page.number if page and not page.is_slide else None

    def line_at(self, offset: int) -> int:
        """Return the number of the line that holds an offset, counting from 1."""
        return self.text.count("\n", 0, offset) + 1

    def time_at(self, offset: int) -> str:
        """Return the time of a transcript's line, such as "1:05", or "" in any other text."""
        mark = self._last_mark(_TIME_MARK, offset)
        return mark[1] if mark else ""

    def cells_between(self, start: int, end: int) -> SheetRange | None:
        """Return the cells that a span covers, or None if it is not in a sheet."""
        mark = self._last_mark(_SHEET_MARK, start)
        if not mark:
            return None
        columns = mark["letters"].split(" | ") if mark["letters"] else []
        first = self._cell_at(start, columns)
        last = self._cell_at(end - 1, columns)
        return SheetRange(mark["name"] or "", first or last, last or first)

    def recognised_by(self, offset: int) -> str:
        """Return "OCR" if the words at an offset were read from a picture, or else "".

        A notice holds until the next page, heading or inner file.
        """
        notice = self._last_mark(_OCR_MARK, offset)
        if not notice or notice.start() < self.section_at(offset).start:
            return ""
        return "OCR"

    def describe(self, offset: int) -> str:
        """Return the name of an offset's section, or its line number if that has no name."""
        if name := self.section_at(offset).name:
            return f"under: {name}"
        return f"line {self.line_at(offset)}"

    def archived_files(self) -> list[tuple[str, str]]:
        """Return the path and text of each file in an archive, after its list under the path "".

        Any other text is returned whole, under the path "".
        """
        if not self.text.startswith("Archive of "):
            return [("", self.text)]
        openings = [part for part in self.sections if part.opens and part.page is None]
        ends = [*(section.start for section in openings[1:]), len(self.text)]
        return [
            (section.member, self.text[section.member_start : end])
            for section, end in zip(openings, ends, strict=True)
        ]

    def _all_marks(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        if pattern not in self._marks:
            self._marks[pattern] = list(pattern.finditer(self.text))
        return self._marks[pattern]

    def _last_mark(self, pattern: re.Pattern[str], offset: int) -> re.Match[str] | None:
        """Return the last mark of a kind that begins by an offset, within the same inner file."""
        marks = self._all_marks(pattern)
        after = bisect_right(marks, offset, key=lambda mark: mark.start())
        if not after or marks[after - 1].start() < self.section_at(offset).member_start:
            return None
        return marks[after - 1]

    def _block_at(self, offset: int) -> tuple[int, int]:
        """Return the span of the page that holds an offset, or else of its paragraph."""
        if page := self.page_span_at(offset):
            return page.start, page.end
        blanks = self._all_marks(_BLANK_LINE)
        after = bisect_right(blanks, offset, key=lambda blank: blank.end())
        start = blanks[after - 1].end() if after else 0
        end = blanks[after].end() if after < len(blanks) else len(self.text)
        return start, end

    def _head_of(self, table: Table, before: int) -> str:
        """Return a table's headings above an offset, with a sheet's letters or Markdown's rule."""
        headings = [row for row in table.headings if row.start < before]
        lines = [row.text for row in headings]
        letters = self._last_mark(_COLUMN_LETTERS, table.start)
        if letters and table.rows[0].style == "sheet":
            lines.insert(0, letters[0])
        rule = _RULE_BELOW.match(self.text, headings[0].end) if headings else None
        if rule:
            lines.insert(1, rule[1])
        return "\n".join(lines)

    def _cell_at(self, offset: int, columns: list[str]) -> str:
        """Return the address of the sheet's cell at this offset, or "" if it is unknown."""
        start = self.text.rfind("\n", 0, offset) + 1
        row = _ROW_NUMBER.match(self.text, start)
        if columns and row:
            column = self.text.count("|", row.end(), max(offset, row.end()))
            return f"{columns[min(column, len(columns) - 1)]}{row[1]}"
        addresses = _CELL_ADDRESS.findall(self.text[start : offset + 1])  # as a sparse sheet has
        return str(addresses[-1]) if addresses else ""


def _find_sections(text: str) -> Iterator[Section]:
    """Yield a text's sections in order, beginning with the one before the first heading."""
    place = Section()
    yield place
    holders: list[tuple[str, set[str]]] = [("", set())]  # each open file, and what it has listed
    for found in _LANDMARK.finditer(text):
        if found["listed"]:
            holders[-1][1].add(found["listed"])
        elif found["title"]:
            if member := _open_member(holders, found[0]):
                place = Section(found.start(), None, member, found.end() + 1, level=1)
            elif place.page and len(found["hashes"]) < 3 and not PAGE_MARK.match(found[0]):
                continue  # on a page, such a line is the page's own text
            else:
                place = _section_under(place, found)
            yield place


def _open_member(holders: list[tuple[str, set[str]]], line: str) -> str | None:
    """Return the path of the inner file that this heading opens, if any, and note it as open."""
    name = line.removeprefix(member_mark(""))
    for depth, (holder, listed) in reversed(list(enumerate(holders))):
        if name in listed:
            listed.remove(name)
            holders[depth + 1 :] = [(f"{holder}/{name}".lstrip("/"), set())]
            return holders[-1][0]
    return None


def _section_under(before: Section, heading: re.Match[str]) -> Section:
    """Return the section that a heading begins, given the section before it."""
    level = len(heading["hashes"])
    mark = PAGE_MARK.match(heading[0])
    above = (step for step in before.trail if step[0] < level)
    chapter = before.title if before.level > 2 else before.chapter
    return replace(
        before,
        start=heading.start(),
        level=level,
        trail=(*above, (level, heading["title"].strip()[:MAX_TITLE_CHARS])),
        page=int(mark["number"]) if mark else before.page,
        opens=bool(mark),
        chapter=chapter if heading[0].startswith("## Page") else "",
    )
