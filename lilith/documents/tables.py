"""Finding the tables in a reader's text, and the labels of each cell.

Journals keep only a source's text, so its tables are rebuilt from that. Readers write them in three
ways: as Markdown, as a sheet's numbered rows, and with tabs between the cells of a PDF's row.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

SAMPLE_ROWS = 40  # from which a table's columns are learnt
MAX_HEADING_LINES = 6
MAX_LABEL_LINES = 3  # without cells, between two rows of a PDF's table
MAX_LABEL_CHARS = 160
MAX_CELL_CHARS = 40  # of the last cell in a PDF's row
MAX_SCALE_DIGITS = 3  # of a number that heads a column
CAPTION_LINES = 6
CAPTION_CHARS = 700
# What the readers write in a cell that a neighbour spans.
MERGED_LEFT = "(merged with left)"
MERGED_ABOVE = "(merged with above)"

Style = Literal["markdown", "sheet", "tabs"]

_SYMBOL = r"(?:[A-Z]{0,2}[$€£¥₹]|[A-Z]{3}(?=[ ]?[\d(]))"
# One number, unless it is a year or a date.
_AMOUNT = re.compile(
    rf"""(?!(?:19|20)\d\d(?:$|[ ]?[(\[^*⁰¹²³⁴-⁹])|\d\d?\.\d\d?\.\d{{4}}$|[12](?:[ ]\d){{3}}$)
    [-−–+(<>~≈ ]*+{_SYMBOL}?[-−–( ]*+
    \.?\d[\d.,'’ 千万萬億亿]*+
    [)%*† ]*+(?:[$€£¥₹]|[kmx]|mn|bn|bps|pp|pts?|[mb]illion|[⁰¹²³⁴-⁹]++|\^\w++)?[)%*† ]*+
    (?:[(\[±].{{1,40}})?  # a footnote, an interval, or a sheet's exact value""",
    re.X,
)
_NO_VALUE = re.compile(r"[$€£¥₹ ]*+(?:[-−–—*.]++|n\.?/?[am]\.?|nil)[ %]*+(?:\[=0\])?", re.I)
_LONE_SYMBOL = re.compile(r"[A-Z]{0,2}[$€£¥₹]|[)%]{1,2}")
_RULE = re.compile(r"[|: ]*+-[-|: ]*+")
_COLUMN_LETTERS = re.compile(r"row(?: \| [A-Z]{1,3})++")
_ROW_NUMBER = re.compile(r"\d++ \|")
_CONTINUED = re.compile(r"\[The table continues from page \d++\.\]")
_SECTION_PREFIX = re.compile(r"([^:]{3,80}):\s+(\S.*)")
_ROW_KEY = re.compile(r"\d++\.?|\d{1,2}(?:\.\d{1,2})++\.?|\(\d++\)")  # such as 1042, 3.1 or (2)
_TOTAL = re.compile(r"(?:sub-?)?total\b", re.I)


@dataclass(frozen=True)
class TableCell:
    """A cell that is not empty."""

    text: str
    start: int  # in the source
    position: int  # in its line; 0 is the row's label
    symbols: str = ""  # a currency or percent sign that stands in a cell of its own beside it

    @property
    def is_amount(self) -> bool:
        """Return whether the cell is one number, and no year or date."""
        return bool(_AMOUNT.fullmatch(self.text))

    @property
    def is_label(self) -> bool:
        """Return whether the cell says what its row is about."""
        return self.position == 0 or not (self.is_amount or _NO_VALUE.fullmatch(self.text))


@dataclass
class TableRow:
    """A line of a table."""

    text: str
    start: int
    style: Style
    section: str = ""  # the label above a group of rows, such as "Operating expenses:"
    wrapped: str = ""  # the start of its label, if that stands on the line above
    first_position: int = 0  # 1 if the table's first column holds values, and not labels

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @cached_property
    def cells(self) -> list[TableCell]:
        """Return the cells that are not empty, from left to right."""
        separator = "\t" if self.style == "tabs" else "|"
        pieces = self.text.split(separator)
        offset = self.start
        has_margin = self.style == "sheet" or self.text.lstrip(" ").startswith("|")
        if has_margin:  # the row's number, or the nothing before the first bar
            offset += len(pieces.pop(0)) + 1
        cells = []
        for position, piece in enumerate(pieces, self.first_position):
            if piece.strip():
                indent = len(piece) - len(piece.lstrip())
                cells.append(TableCell(piece.strip(), offset + indent, position))
            offset += len(piece) + 1
        return _with_symbols_attached(cells)

    @property
    def has_amounts(self) -> bool:
        return any(cell.position and cell.is_amount for cell in self.cells)

    @cached_property
    def labels(self) -> list[str]:
        """Return the words that say what the row is about, cell by cell."""
        labels = [cell.text for cell in self.cells if cell.is_label]
        if not labels:
            return []
        prefixed = _SECTION_PREFIX.fullmatch(labels[0])
        if prefixed and prefixed[1] == self.section:
            labels[0] = prefixed[2]
        if self.wrapped:
            labels[0] = f"{self.wrapped} {labels[0]}".removesuffix(f" {MERGED_ABOVE}")
        return [label for label in labels if label not in (MERGED_LEFT, MERGED_ABOVE)]


@dataclass(eq=False)
class Table:
    """A table's rows, with the headings of its columns and the lines that lead into it."""

    caption: str  # the lines above it, which may give its title and its scale
    continues: bool  # it goes on from the table before it, on an earlier page
    headings: list[TableRow] = field(default_factory=list)
    rows: list[TableRow] = field(default_factory=list)

    @property
    def start(self) -> int:
        return (self.headings or self.rows)[0].start

    @property
    def end(self) -> int:
        return (self.rows or self.headings)[-1].end

    @property
    def heading_lines(self) -> list[str]:
        return [row.text for row in self.headings]

    def column_of(self, row: TableRow, cell: TableCell) -> int | None:
        """Return which column of values holds a cell, or None if that is unclear."""
        values = [each for each in row.cells if each.position]
        if row.style == "tabs" and len(values) == len(self._columns) and cell.position:
            return values.index(cell)  # a page's blocks may each be lined up in their own way
        if cell.position in self._columns:
            return self._columns.index(cell.position)
        return None

    def headings_of(self, column: int | None) -> list[str]:
        """Return the headings above a column, from the top down, with those that span it."""
        if column is None:
            return []
        return list(dict.fromkeys(line[column] for line in self._aligned if line[column]))

    @cached_property
    def corner(self) -> str:
        """Return the headings that stand above no column of values, such as "In millions"."""
        used = {heading for line in self._aligned for heading in line}
        cells = [cell.text for row in self.headings for cell in row.cells]
        return "\n".join(text for text in cells if text not in used)

    @cached_property
    def _columns(self) -> list[int]:
        """Return the position of each column of values."""
        layouts: Counter[tuple[int, ...]] = Counter()
        for row in self.rows[:SAMPLE_ROWS]:
            layouts[tuple(cell.position for cell in row.cells if cell.position)] += 1
        if not layouts or self.rows[0].style != "tabs":
            return sorted({position for layout in layouts for position in layout})
        widest = max(layouts, key=lambda layout: (len(layout), layouts[layout]))
        return list(widest)

    @cached_property
    def _aligned(self) -> list[list[str]]:
        """Return each line of headings as one text for each column."""
        lines: list[list[str]] = []
        for row in reversed(self.headings):
            below = lines[0] if lines else []
            lines.insert(0, _align(row.cells, self._columns, below))
        return lines


def read_tables(text: str) -> list[Table]:
    """Return the tables of a text, in order."""
    tables = []
    end_of_last = 0
    for block in _blocks(text):
        for rows in _split_at_headings(block):
            table = _table(rows, _caption(text, end_of_last, rows[0].start))
            if table:
                tables.append(table)
                end_of_last = table.end
    return tables


def _blocks(text: str) -> Iterator[list[TableRow]]:
    """Yield each stretch of lines that have cells, with the short labels between a PDF's rows."""
    block: list[TableRow] = []
    between: list[TableRow] = []
    in_sheet = False
    start = 0
    for line in text.split("\n"):
        in_sheet = bool(_COLUMN_LETTERS.fullmatch(line) or (in_sheet and _ROW_NUMBER.match(line)))
        style = _style_of(line, in_sheet)
        is_pdf = bool(block) and block[0].style == "tabs"
        if not style and is_pdf and len(between) < MAX_LABEL_LINES and _may_be_label(line):
            between.append(TableRow(line, start, "tabs"))
        else:
            if block and style != block[0].style:
                yield block
                block = []
                between = []
            if style and not _COLUMN_LETTERS.fullmatch(line):
                block += [*between, TableRow(line, start, style)]
            between = []
        start += len(line) + 1
    if block:
        yield block


def _style_of(line: str, in_sheet: bool) -> Style | None:
    if in_sheet:
        return "sheet"
    if " | " in line or line.startswith("|"):
        return "markdown"
    is_paragraph = len(line.rpartition("\t")[2]) > MAX_CELL_CHARS  # as after a bullet or a term
    return "tabs" if "\t" in line and not is_paragraph else None


def _may_be_label(line: str) -> bool:
    """Return whether a line without cells may stand inside a table, unlike a sentence or a mark."""
    is_mark = line.startswith(("#", "["))
    is_prose = "\t" in line or line.endswith(".") or len(line) > MAX_LABEL_CHARS
    return not is_mark and not is_prose


def _split_at_headings(block: list[TableRow]) -> Iterator[list[TableRow]]:
    """Yield the rows of each table in a block. A new line of headings begins another table."""
    first = 0
    has_amounts = False
    corner = block[0].text.strip("|0123456789 ")[:12]
    for at, row in enumerate(block):
        if not has_amounts:
            has_amounts = at - first >= MAX_HEADING_LINES or row.has_amounts
        elif _heads_another_table(row, corner):
            start = at
            while start - 1 > first and _has_only_words(block[start - 1]):  # its title
                start -= 1
            yield block[first:start]
            first = start
            has_amounts = False
    yield block[first:]


def _has_only_words(row: TableRow) -> bool:
    return all(cell.is_label for cell in row.cells)


def _heads_another_table(row: TableRow, corner: str) -> bool:
    """Return whether a row below some amounts is a line of headings, and not a row of words."""
    repeats_corner = bool(corner) and row.text.lstrip("|0123456789 ").startswith(corner)
    if row.style != "tabs" and not repeats_corner and not re.match(r"\d* ?\|\s*\|", row.text):
        return False  # it has a label. A long sheet's rows need not be split to see that.
    headings = [cell for cell in row.cells if cell.position and cell.is_label]
    if row.has_amounts or len(headings) + repeats_corner < 2:
        return False
    is_dated = all(re.search(r"(?:19|20)\d\d", cell.text) for cell in headings)
    return repeats_corner or is_dated or row.cells[0].position > 0


def _table(lines: list[TableRow], caption: str) -> Table | None:
    """Return the table that these lines make, or None if they are only text with tabs or bars."""
    is_ruled = len(lines) > 1 and bool(_RULE.fullmatch(lines[1].text))
    lines = [line for line in lines if line.text.strip() and not _RULE.fullmatch(line.text)]
    titles = []
    while lines and _is_label_line(lines[0]):
        titles += [cell.text for cell in lines.pop(0).cells]
    has_amounts = any(line.has_amounts for line in lines[:SAMPLE_ROWS])
    is_tabbed = bool(lines) and lines[0].style == "tabs"
    if not (has_amounts if is_tabbed else len(lines) > 1):
        return None
    count = _count_headings(lines, is_ruled and not titles)
    if not is_tabbed and _opens_with_values(lines[count : count + SAMPLE_ROWS]):
        lines = [replace(line, first_position=1) for line in lines]
    table = Table("\n".join([caption, *titles]).strip(), bool(_CONTINUED.search(caption)))
    table.headings = lines[:count]
    table.rows = list(_with_sections(lines[count:]))
    return table if table.rows else None


def _opens_with_values(rows: Sequence[TableRow]) -> bool:
    """Return whether the first column holds amounts, and words further right name the rows.

    Numbers that could be the rows' keys, such as those of orders or clauses, stay labels.
    """
    firsts = [row.cells[0] for row in rows if row.cells and row.cells[0].position == 0]
    values = [cell for cell in firsts if not _NO_VALUE.fullmatch(cell.text)]
    if not all(cell.is_amount for cell in values):
        return False
    if all(_ROW_KEY.fullmatch(cell.text) for cell in values):
        return False
    return all(any(cell.position and cell.is_label for cell in row.cells) for row in rows)


def _is_label_line(line: TableRow) -> bool:
    return all(cell.position == 0 for cell in line.cells)


def _count_headings(lines: Sequence[TableRow], is_ruled: bool) -> int:
    """Return how many of a table's first lines are headings."""
    count = 0
    for line in lines[:MAX_HEADING_LINES]:
        is_first = count == 0
        if line.has_amounts and not (is_first and is_ruled and _may_head_columns(line)):
            break
        if not is_first and not _extends_headings(line, lines[count - 1]):
            break
        count += 1
    return count


def _may_head_columns(line: TableRow) -> bool:
    """Return whether a line with amounts has a heading of words too, or is a scale: 5% | 10%.

    Markdown rules off the first row even of a table that has no headings.
    """
    cells = [cell for cell in line.cells if cell.position]
    digits = [sum(map(str.isdecimal, cell.text)) for cell in cells]
    is_scale = len(cells) > 1 and max(digits) <= MAX_SCALE_DIGITS
    return is_scale or any(cell.is_label for cell in cells)


def _extends_headings(line: TableRow, above: TableRow) -> bool:
    """Return whether a line without amounts is one more of headings, and not the first row."""
    if _is_label_line(line):  # a section's name, unless it is a note such as "(in millions)"
        return any(cell.text.startswith("(") and cell.text.endswith(")") for cell in line.cells)
    if any(_NO_VALUE.fullmatch(cell.text) for cell in line.cells):
        return False
    if line.style == "tabs" or line.cells[0].position > 0 or line.cells[0].text == MERGED_ABOVE:
        return True
    distinct = {cell.text for cell in above.cells} - {MERGED_LEFT}
    return len(distinct) < len(line.cells) or line.cells[0].text == above.cells[0].text


def _with_sections(lines: Sequence[TableRow]) -> Iterator[TableRow]:
    """Yield the rows, each under the last label that stood alone, until a total closes that."""
    section = alone = last_label = ""
    for line in lines:
        label = re.match(r"(?:\d+ \||\|)? *([^|\t]*)", line.text)
        text = label[1].strip() if label else ""
        if _stands_alone(line):
            words = " ".join(cell.text for cell in line.cells)
            is_continued = words.endswith(":") and not alone.endswith(":")
            alone = f"{alone} {words}".strip() if is_continued else words
            continue
        if text == MERGED_ABOVE:
            line.wrapped = last_label
        elif not text and line.has_amounts and line.cells[0].is_label:
            line.wrapped = last_label  # a group's name is written in its first row alone
        elif alone and text[:1].islower() and line.style == "tabs":
            line.wrapped = alone
        else:
            prefixed = _SECTION_PREFIX.fullmatch(text) if line.style == "tabs" else None
            section = prefixed[1] if prefixed else alone.rstrip(":") or section
            last_label = text
        line.section = section
        alone = ""
        if _TOTAL.match(text):
            section = ""
        yield line


def _stands_alone(line: TableRow) -> bool:
    """Return whether a line holds one label and no value."""
    pieces = re.split(r"[|\t]", line.text)[line.style == "sheet" :]
    filled = [piece for piece in pieces if piece.strip() not in ("", MERGED_LEFT)]
    return len(filled) < 2 and not line.has_amounts


def _caption(text: str, earliest: int, start: int) -> str:
    """Return the last lines above a table, as far back as the page's mark or another table."""
    above = text[max(earliest, start - CAPTION_CHARS) : start]
    lines = [line for line in above.split("\n") if line.strip()][-CAPTION_LINES:]
    kept: list[str] = []
    for line in reversed(lines):
        if not _COLUMN_LETTERS.fullmatch(line):
            kept.insert(0, line)
        if line.startswith(("# ", "## ")):
            break
    return "\n".join(kept)


def _with_symbols_attached(cells: list[TableCell]) -> list[TableCell]:
    """Give each sign that has a cell of its own to the number that it belongs to."""
    if not any(len(cell.text) <= 3 and _LONE_SYMBOL.fullmatch(cell.text) for cell in cells):
        return cells
    kept: list[TableCell] = []
    waiting = ""
    for cell, after in zip(cells, [*cells[1:], None], strict=True):
        is_symbol = bool(_LONE_SYMBOL.fullmatch(cell.text))
        if is_symbol and cell.text[0] in ")%" and kept and not kept[-1].is_label:
            last = kept.pop()
            kept.append(TableCell(last.text, last.start, last.position, last.symbols + cell.text))
        elif is_symbol and after and not after.is_label:
            waiting = cell.text
        else:
            kept.append(TableCell(cell.text, cell.start, cell.position, waiting))
            waiting = ""
    return kept


def _align(cells: Sequence[TableCell], columns: Sequence[int], below: Sequence[str]) -> list[str]:
    """Return a line's heading for each column, given the line of headings below it."""
    cells = [cell for cell in cells if cell.text != MERGED_ABOVE]
    headings = [cell for cell in cells if cell.position]
    if _lacks_its_corner(cells, columns) or _heads_each_group(cells, below):
        headings = cells
    texts = [cell.text for cell in headings]
    for at, text in enumerate(texts):
        if text == MERGED_LEFT:
            texts[at] = texts[at - 1] if at else ""
    if len(texts) == len(columns):
        return texts
    aligned = [""] * len(columns)
    spans = _spans(headings, columns, below)
    for text, span in zip(texts, spans, strict=True):
        for column in span:
            aligned[column] = f"{aligned[column]} {text}".strip()
    return aligned


def _lacks_its_corner(cells: Sequence[TableCell], columns: Sequence[int]) -> bool:
    """Return whether the headings begin at the left edge, with no cell above the rows' labels."""
    if len(cells) != len(columns) or len(cells) < 2 or cells[0].position:
        return False
    first, second = (max(map(len, re.findall(r"\d+", cell.text)), default=0) for cell in cells[:2])
    are_alike = first == second  # both hold a year, say, or neither holds a number
    is_heading = are_alike or (cells[0].text.isdigit() and first > 1)
    return is_heading and cells[-1].position <= columns[-2]


def _heads_each_group(cells: Sequence[TableCell], below: Sequence[str]) -> bool:
    """Return whether a line has one like heading for each group of columns, and no corner."""
    if len(cells) < 2 or len(cells) != len(_repeating_groups(below)):
        return False
    first, second = (set(cell.text.split()) for cell in cells[:2])
    return bool(first & second) or cells[0].text.isdigit()


def _spans(
    headings: Sequence[TableCell], columns: Sequence[int], below: Sequence[str]
) -> list[range]:
    """Return the columns that each heading stands above, where it may span several."""
    if not headings or not columns:
        return [range(0) for _ in headings]
    if len(headings) == 1:
        return [range(len(columns))]
    groups = _repeating_groups(below)
    if len(groups) == len(headings):
        return groups
    places = [_column_at(columns, heading.position) for heading in headings]
    width, rest = divmod(len(columns), len(headings))
    if not rest and [place // width for place in places] == list(range(len(headings))):
        return [range(first, first + width) for first in range(0, len(columns), width)]
    return [range(place, min(place + 1, len(columns))) for place in places]


def _column_at(columns: Sequence[int], position: int) -> int:
    """Return the first column at or after a position, or the number of columns if there is none."""
    return sum(column < position for column in columns)


def _repeating_groups(headings: Sequence[str]) -> list[range]:
    """Split the columns wherever a heading comes again, as in 2023, 2022, 2023, 2022."""
    groups = []
    first = 0
    for at, heading in enumerate(headings):
        if heading and heading in headings[first:at]:
            groups.append(range(first, at))
            first = at
    return [*groups, range(first, len(headings))]
