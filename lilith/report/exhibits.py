"""What is shown of a source: a crop of its page, rows of a table, or a passage, each only once."""

import re
from dataclasses import dataclass, field

from lilith.core.records import Citation, Finding

MAX_CELL_CHARS = 80  # in a row with no headings; a longer cell is a sentence, such as a footnote

Evidence = Citation | Finding
Row = tuple[str, ...]
Piece = tuple[str, bool]
"""Some text, and whether it is marked."""

_RULE = re.compile(r"[|: -]*---[|: -]*")
_BAR = re.compile(r"(?<!\\)\|")


@dataclass
class Passage:
    """Sentences of a source, with the quotes and values that stand in them marked."""

    text: str
    shown: list[Evidence] = field(default_factory=list)

    def take(self, evidence: Evidence) -> bool:
        """Show this evidence too if one passage holds the other, and return whether it does."""
        ours, theirs = _squeezed(self.text), _squeezed(evidence.passage)
        if theirs not in ours and ours not in theirs:
            return False
        if len(theirs) > len(ours):
            self.text = evidence.passage
        self.shown.append(evidence)
        return True

    @property
    def pieces(self) -> list[Piece]:
        """Return the text, cut where a mark begins or ends."""
        from lilith.audit.quotes import Searchable

        text = self.text
        spans: list[tuple[int, int]] = []
        for quote in (cited.quote for cited in self.shown if isinstance(cited, Citation)):
            if matches := Searchable(self.text).find(quote):
                text = matches[0].text
                spans += matches[0].spans
        for finding in (found for found in self.shown if isinstance(found, Finding)):
            if place := find_figure(finding.value or finding.text, text):
                spans.append(place.span())

        pieces = []
        position = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > position:
                start = max(start, position)
                pieces += [(text[position:start], False), (text[start:end], True)]
                position = end
        return [*pieces, (text[position:], False)]


@dataclass
class Table:
    """Some rows of a source's table, under its scale and headings."""

    scale: str
    headings: list[Row]
    rows: dict[Row, set[int]]  # with the columns in which a figure is marked
    quotes: list[str] = field(default_factory=list)

    def take(self, evidence: Evidence) -> bool:
        """Show this evidence too if it is from the same table, and return whether it is."""
        other = table_of(evidence)
        if not other:
            return False
        if self.headings and other.headings:
            is_same = self.headings == other.headings
        else:
            is_same = not self.rows.keys().isdisjoint(other.rows)
        if not is_same or len({self.scale, other.scale} - {""}) > 1:
            return False
        self.scale = self.scale or other.scale
        self.headings = self.headings or other.headings
        self.quotes += other.quotes
        for row, columns in other.rows.items():
            self.rows.setdefault(row, set()).update(columns)
        return True

    @property
    def head(self) -> list[Row]:
        """Return the headings, aligned from the right, as a corner cell may be missing."""
        return [("",) * (self._width - len(row)) + row for row in self.headings]

    @property
    def body(self) -> list[list[Piece]]:
        """Return the rows' cells. A row with no marked figure has its quoted cells marked."""
        quoted = _squeezed(" ".join(self.quotes))
        body = []
        for row, columns in self.rows.items():
            marked = columns or {n for n, cell in enumerate(row) if _squeezed(cell) in quoted}
            cells = [(cell, bool(cell) and n in marked) for n, cell in enumerate(row)]
            body.append(cells + [("", False)] * (self._width - len(row)))
        return body

    @property
    def _width(self) -> int:
        return max(map(len, [*self.headings, *self.rows]))


@dataclass
class Crop:
    """A picture of part of a page, and the address of the whole page if that can be opened."""

    address: str
    whole_page: str | None
    shown: list[Evidence] = field(default_factory=list)

    @property
    def description(self) -> str:
        """Return the picture's place and the words that it shows, for one who cannot see it."""
        first = self.shown[0]
        place = f"Page {first.page} of {first.source}" if first.page else first.source
        lines = {
            _squeezed(text): text.replace("|", "·").strip(" ·")
            for evidence in self.shown
            for text in evidence.passage.splitlines()
        }
        if not lines and isinstance(first, Citation):
            return f"{place}: {first.quote}"
        return f"{place}: {'; '.join(lines.values())}"


def table_of(evidence: Evidence) -> Table | None:
    """Read a passage as rows of a table, or return None if it is prose."""
    lines = [text for text in evidence.passage.splitlines() if text.strip()]
    lines = [text for text in lines if not _RULE.fullmatch(text)]
    start = next((n for n, text in enumerate(lines) if _BAR.search(text)), len(lines))
    rows = [_cells(text) for text in lines[start:]]
    if not rows or len(rows[-1]) < 2:
        return None
    if len(rows) == 1 and max(map(len, rows[0])) > MAX_CELL_CHARS:
        return None

    scale = " ".join(lines[:start])
    if isinstance(evidence, Finding):
        return Table(scale, rows[:-1], {rows[-1]: _columns_of(evidence, rows)})
    first = _first_quoted(rows, evidence.quote)
    return Table(scale, rows[:first], {row: set() for row in rows[first:]}, [evidence.quote])


def find_figure(figure: str, text: str, start: int = 0) -> re.Match[str] | None:
    """Find a figure in a text, but not as part of a longer number."""
    return re.compile(rf"(?<!\d)(?<!\d[.,]){re.escape(figure)}(?![.,]?\d)").search(text, start)


def _cells(text: str) -> Row:
    """Split a row into its cells. A Markdown row has a bar at each end too."""
    text = text.strip()
    if text.startswith("|") and text.endswith("|"):
        text = text[1:-1]
    return tuple(cell.strip().replace("\\|", "|") for cell in _BAR.split(text))


def _first_quoted(rows: list[Row], quote: str) -> int:
    """Return the index of the first row below the headings, which is where the quote begins."""
    quoted = _squeezed(quote)
    for index, row in enumerate(rows[1:], 1):
        if _squeezed("".join(row)) in quoted:
            return index
    return len(rows) - 1


def _columns_of(finding: Finding, rows: list[Row]) -> set[int]:
    """Return the columns that hold a figure. Of equal values, its label's headings pick one."""
    *headings, row = rows
    value = finding.value or finding.text
    holding = [n for n, cell in enumerate(row) if find_figure(value, cell)]

    def headings_in_label(column: int) -> int:
        from_right = len(row) - column
        above = [heading[-from_right] for heading in headings if len(heading) >= from_right]
        return sum(len(cell) for cell in above if cell in finding.label)

    most = max(map(headings_in_label, holding), default=0)
    return {column for column in holding if headings_in_label(column) == most}


def _squeezed(text: str) -> str:
    """Return a text without spaces and bars, in which two copies of a passage may differ."""
    return re.sub(r"[\s|]+", "", text).casefold()
