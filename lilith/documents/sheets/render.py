"""Write sheets as a document: the whole text and, if that is long, an overview and CSV tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from string import ascii_lowercase

from lilith.documents.document import Document, Table, UnreadableError, counted
from lilith.documents.sheets.sheet import (
    FILL,
    HIDDEN,
    LAST_COLUMN,
    LAST_ROW,
    Area,
    Sheet,
    column_letters,
)

SPARSE = 8  # with more places than this for each value, cells are listed by address
MAX_CSV_PLACES = 30_000_000  # rows × columns, empty ones included
HEADER_SEARCH_ROWS = 30

MAP_SIDE = 50  # fills are drawn as a map where they fit in a square of this many cells…
MAP_AREAS = 8  # …and fall into at least this many ranges

MAX_TEXT_CHARS = 200_000_000  # many cells can share one long string, so the file's size is no guide
LONG_TEXT_CHARS = 20_000  # a longer text gets an overview
OVERVIEW_CHARS = 10_000
FIRST_ROWS, LAST_ROWS = 15, 3
SHORTEST_LINE = 120  # an overview drops whole lines rather than cut them shorter than this


class _Grid:
    """The rows and columns of a sheet that hold a value, written as lines or as CSV.

    It works a column at a time, which is quicker than a cell at a time.
    """

    def __init__(self, sheet: Sheet) -> None:
        self.columns = {n: column for n, column in sorted(sheet.columns.items()) if column.rows}
        rows: set[int] = set()
        for column in self.columns.values():
            rows.update(column.rows)
        self.rows = sorted(rows)
        self.places = len(self.rows) * len(self.columns)
        self._sparse = self.places > SPARSE * sheet.count_cells()

    def shape(self) -> str:
        """Describe the range that holds values, and its numbers of rows and columns."""
        if not self.rows:
            return "no values"
        area = Area(self.rows[0], min(self.columns), self.rows[-1], max(self.columns))
        return f"{area}, {counted(len(self.rows), 'row')} × {counted(len(self.columns), 'column')}"

    def lines(self) -> tuple[list[str], list[str]]:
        """Return the line of column letters, if the layout has one, and a line for each row."""
        if not self.rows or self._sparse:
            return [], self._listed()
        shown = []
        for column in self.columns.values():
            shown.append(_one_line(self._spread(column.rows, column.shown)))
        cells = zip(map(str, self.rows), *shown, strict=True)
        lines = [_trim(line) if line[-1] == " " else line for line in map(" | ".join, cells)]
        return [" | ".join(["row", *map(column_letters, self.columns)])], lines

    @cached_property
    def header_row(self) -> int:
        """The number of the first row that is not a title."""
        rows = self.rows[:HEADER_SEARCH_ROWS]
        held = [set(rows).intersection(column.rows) for column in self.columns.values()]
        filled: Counter[int] = Counter()
        for column_rows in held:
            filled.update(column_rows)
        fullest = max(filled.values())

        def is_header(row: int) -> bool:
            over_half_full = filled[row] * 2 > fullest
            reaches_last_column = fullest == 2 and row in held[-1]
            return over_half_full or reaches_last_column

        return next(filter(is_header, rows))

    def csv(self) -> str:
        """Return the exact values as CSV, from the header row on."""
        top = self.rows.index(self.header_row)
        columns = []
        for column in self.columns.values():
            if max(column.rows) >= self.header_row:
                columns.append(_quote_for_csv(self._spread(column.rows, column.exact)[top:]))
        return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"

    @cached_property
    def _places(self) -> dict[int, int]:
        """The index of each row among those that hold a value."""
        return dict(zip(self.rows, count()))

    def _spread(self, rows: list[int], texts: list[str]) -> list[str]:
        """Return a column's texts in row order, with "" for each row that it lacks."""
        if rows == self.rows:
            return texts
        spread = [""] * len(self.rows)
        for place, text in zip(map(self._places.__getitem__, rows), texts, strict=True):
            spread[place] = text
        return spread

    def _listed(self) -> list[str]:
        """Return a line for each row with its cells listed by address, for a sparse sheet."""
        by_row = defaultdict(list)
        for number, column in self.columns.items():
            for row, shown in dict(zip(column.rows, column.shown, strict=True)).items():
                by_row[row].append(f"{column_letters(number)}{row}: {shown}")
        return [" | ".join(_one_line(by_row[row])) for row in self.rows]


class _SheetView:
    """One sheet as text, in full or shortened for an overview."""

    def __init__(self, sheet: Sheet) -> None:
        self.name = sheet.name
        self.grid = _Grid(sheet)
        self.sections = _sections(sheet)
        self.column_line, self.rows = self.grid.lines()
        self.cut_short = bool(sheet.extent)
        self.heading = _heading(sheet, self.grid)
        lines = [self.heading, *self.column_line, *self.rows]
        for heading, notes in self.sections.items():
            lines += [f"\n{heading}:", *notes]
        self.text = "\n".join(lines)

    def has_table(self) -> bool:
        """Return whether the sheet is too long for an overview, yet small enough for a CSV."""
        return len(self.rows) > FIRST_ROWS + LAST_ROWS and self.grid.places <= MAX_CSV_PLACES

    def table(self) -> Table:
        return Table(self.name, self.grid.csv())

    def summary(self, room: int) -> str:
        """Return the sheet in about `room` characters, leaving out middle rows and long notes."""
        if len(self.text) <= room:
            return self.text
        lines = [self.heading]
        if self.has_table() and not self.cut_short:
            lines.append(f"(As CSV it starts at row {self.grid.header_row}, without empty rows.)")
        room -= sum(map(len, lines))
        notes = self._brief_notes(room // 2)
        return "\n".join([*lines, *self._brief_rows(room - sum(map(len, notes))), *notes])

    def _brief_rows(self, room: int) -> list[str]:
        """Return as many of the first and last rows as fit in `room` characters."""
        for first, last in ((FIRST_ROWS, LAST_ROWS), (5, 1), (2, 0)):
            left_out = len(self.rows) - first - last
            rows = self.rows
            if left_out > 0:
                rows = [*rows[:first], f"… {left_out:,} more rows …", *rows[len(rows) - last :]]
            lines = self.column_line + rows
            if sum(map(len, lines)) + len(lines) <= room:
                break
        return _fit(lines, room)

    def _brief_notes(self, room: int) -> list[str]:
        """Return the sections of notes, each cut to its share of `room` characters."""
        lines = []
        needs = [sum(map(len, notes)) + len(notes) for notes in self.sections.values()]
        shares = _divide_room(needs, room)
        for (heading, notes), share in zip(self.sections.items(), shares, strict=True):
            lines += [f"\n{heading}:", *_fit(notes, share)]
        return lines


def render(sheets: Sequence[Sheet], remarks: Sequence[str] = ()) -> Document:
    """Return sheets as a document, with an overview and CSV tables if its text is long.

    `remarks` are lines about the file as a whole.
    """
    _check_length(sheets)
    views = [_SheetView(sheet) for sheet in sheets]
    text = _join([view.text for view in views], remarks)
    if len(text) <= LONG_TEXT_CHARS:
        return Document(text)
    remarks = _fit(remarks, OVERVIEW_CHARS // 10)
    shares = _divide_room(
        [len(view.text) for view in views], OVERVIEW_CHARS - sum(map(len, remarks))
    )
    summaries = []
    tables = []
    for view, share in zip(views, shares, strict=True):
        summaries.append(view.summary(share))
        if len(view.text) > share and view.has_table():
            tables.append(view.table())
    if sum(map(len, summaries)) > OVERVIEW_CHARS * 1.1:  # too many sheets to say much of each
        summaries = ["\n".join(_fit([view.heading for view in views], sum(shares)))]
    return Document(text, _join(summaries, remarks), tuple(tables))


def _trim(line: str) -> str:
    """Drop the empty cells at a line's end, but not a bar that belongs to the last value."""
    trimmed = line.rstrip(" |")
    return trimmed + "|" if line.startswith("|", len(trimmed)) else trimmed


def _contains_any(texts: list[str], marks: str) -> bool:
    together = "".join(texts)
    return any(mark in together for mark in marks)


def _quote_for_csv(texts: list[str]) -> list[str]:
    """Quote all of a column's texts if any of them needs it."""
    if not _contains_any(texts, '",\r\n'):
        return texts
    return ['"' + text.replace('"', '""') + '"' for text in texts]


def _one_line(texts: list[str]) -> list[str]:
    """Keep each cell on its row's line: a line break becomes a tab, and a bar is escaped."""
    if not _contains_any(texts, "|\r\n"):
        return texts
    return ["\t".join(text.splitlines()).replace("|", "\\|") for text in texts]


def _sections(sheet: Sheet) -> dict[str, list[str]]:
    """Return the lines on a sheet's formatting, merged cells, formulas and notes, by heading."""
    traits = sorted(sheet.traits, key=lambda trait: (not trait.startswith(FILL), trait == HIDDEN))
    found = {
        "Formatting": [f"{trait}: {sheet.traits[trait]}" for trait in traits],
        "Map of fills": _fill_map(sheet),
        "Merged cells": _merged_cells(sheet),
        "Formulas": sheet.formulas.lines(),
        **sheet.notes,
    }
    return {heading: lines for heading, lines in found.items() if lines}


def _merged_cells(sheet: Sheet) -> list[str]:
    if not sheet.merged:
        return []
    return [", ".join(map(str, sorted(sheet.merged)))]


def _fill_map(sheet: Sheet) -> list[str]:
    """Draw the fills as a grid of letters, if they are small and intricate enough to need it.

    The map shows which colours are neighbours, which a list of ranges does not.
    """
    fills = {}
    every: list[Area] = []
    for trait, region in sheet.traits.items():
        if not trait.startswith(FILL):
            continue
        areas = list(filter(_is_bounded, region.areas()))
        if areas:
            fills[trait.removeprefix(FILL)] = areas
            every += areas
    if len(every) < MAP_AREAS or len(fills) > len(ascii_lowercase):
        return []
    tops, lefts, bottoms, rights = zip(*every, strict=True)
    rows = range(min(tops), max(bottoms) + 1)
    columns = range(min(lefts), max(rights) + 1)
    column_spans = set(zip(lefts, rights, strict=True))
    if max(len(rows), len(columns)) > MAP_SIDE or len(column_spans) < 3:
        return []
    keys = dict(zip(fills, ascii_lowercase, strict=False))
    painted = {}
    for fill, areas in fills.items():
        for area in areas:
            for row in range(area.top, area.bottom + 1):
                for column in range(area.left, area.right + 1):
                    painted[row, column] = keys[fill]
    legend = "; ".join(f"{key} = {fill}" for fill, key in keys.items())
    lines = [f"{legend}; . = none", " ".join(["row", *map(column_letters, columns)])]
    for row in rows:
        cells = [painted.get((row, column), ".") for column in columns]
        lines.append(" ".join([f"{row:<3}", *cells]))
    return lines


def _is_bounded(area: Area) -> bool:
    """Return whether an area stops short of the sheet's last row and last column."""
    return area.bottom < LAST_ROW and area.right < LAST_COLUMN


def _heading(sheet: Sheet, grid: _Grid) -> str:
    title = f'Sheet "{sheet.name}"' if sheet.name else "Table"
    hidden = " (hidden)" if sheet.hidden else ""
    shape = f"{sheet.extent}; its first rows only" if sheet.extent else grid.shape()
    return f"## {title}{hidden}: {shape}"


def _check_length(sheets: Sequence[Sheet]) -> None:
    """Raise UnreadableError if the cells together hold too much text."""
    length = 0
    for sheet in sheets:
        for column in sheet.columns.values():
            length += sum(map(len, column.shown))
    if length > MAX_TEXT_CHARS:
        raise UnreadableError(f"its cells hold over {MAX_TEXT_CHARS:,} characters; split it")


def _join(parts: list[str], remarks: Sequence[str]) -> str:
    return "\n\n".join(filter(None, [*parts, "\n".join(remarks)]))


def _divide_room(needs: list[int], room: int) -> list[int]:
    """Divide `room` evenly among `needs`, giving what the small ones leave to the larger."""
    shares = [0] * len(needs)
    for served, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = min(needs[index], max(room, 0) // (len(needs) - served))
        room -= shares[index]
    return shares


def _fit(lines: Sequence[str], room: int) -> list[str]:
    """Return as much of the lines as fits in `room` characters, saying what was cut."""
    kept = []
    needed = 0
    for line in lines:
        needed += min(len(line), SHORTEST_LINE) + 1
        if needed > room:
            break
        kept.append(line)
    shares = _divide_room([len(line) for line in kept], room - len(kept))
    cut = [_cut(line, share) for line, share in zip(kept, shares, strict=True)]
    left_out = len(lines) - len(kept)
    if left_out:
        cut.append(f"… {left_out:,} more in the full text")
    return cut


def _cut(line: str, room: int) -> str:
    """Shorten a line at a space, since half an address or a number reads as another one."""
    if len(line) <= room:
        return line
    start = line[: room - 8]
    return f"{start.rpartition(' ')[0] or start} … (cut)"
