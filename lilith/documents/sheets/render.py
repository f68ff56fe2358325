"""Sheets as a document: the whole text and, where that is long, an overview and CSV tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from string import ascii_lowercase

from lilith.documents.document import Document, Table, UnreadableError, counted
from lilith.documents.sheets.sheet import FILL, HIDDEN, LAST_COLUMN, LAST_ROW, Area, Sheet, letters

# MERGED grid: A sheet's values laid out as lines of text, or as CSV.

SPARSE = 8  # with more places than this for each value, cells are listed by address
MAX_CSV_PLACES = 30_000_000  # rows × columns, empty ones included
HEADER_SEARCH_ROWS = 30


class Grid:
    """The rows and columns that hold a value. Work goes a column at a time, which is quick."""

    def __init__(self, sheet: Sheet) -> None:
        self.columns = {n: column for n, column in sorted(sheet.columns.items()) if column.rows}
        self.rows: list[int] = sorted(set().union(*(c.rows for c in self.columns.values())))
        self.places = len(self.rows) * len(self.columns)
        self._sparse = self.places > SPARSE * sheet.count_cells()

    def shape(self) -> str:
        if not self.rows:
            return "no values"
        area = Area(self.rows[0], min(self.columns), self.rows[-1], max(self.columns))
        return f"{area}, {counted(len(self.rows), 'row')} × {counted(len(self.columns), 'column')}"

    def lines(self) -> tuple[list[str], list[str]]:
        """The line of column letters, if the layout has one, and a line for each row."""
        if not self.rows or self._sparse:
            return [], self._listed()
        shown = (_one_line(self._spread(c.rows, c.shown)) for c in self.columns.values())
        cells = zip(map(str, self.rows), *shown, strict=True)
        lines = [_trim(line) if line[-1] == " " else line for line in map(" | ".join, cells)]
        return [" | ".join(["row", *map(letters, self.columns)])], lines

    @cached_property
    def header_row(self) -> int:
        """The first row that is not a title: over half full, or reaching the last column."""
        rows = self.rows[:HEADER_SEARCH_ROWS]
        held = [set(rows).intersection(column.rows) for column in self.columns.values()]
        filled = Counter(row for column in held for row in column)
        fullest, last = max(filled.values()), held[-1]
        return next(r for r in rows if filled[r] * 2 > fullest or (fullest == 2 and r in last))

    def csv(self) -> str:
        """From the header on."""
        top = self.rows.index(self.header_row)
        used = (c for c in self.columns.values() if any(row >= self.header_row for row in c.rows))
        columns = [_quoted(self._spread(c.rows, c.exact)[top:]) for c in used]
        return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"

    @cached_property
    def _places(self) -> dict[int, int]:
        return dict(zip(self.rows, count()))

    def _spread(self, rows: list[int], texts: list[str]) -> list[str]:
        """A column's texts with one for every row, in order."""
        if rows == self.rows:
            return texts
        spread = [""] * len(self.rows)
        for place, text in zip(map(self._places.__getitem__, rows), texts, strict=True):
            spread[place] = text
        return spread

    def _listed(self) -> list[str]:
        by_row = defaultdict(list)
        for number, column in self.columns.items():
            for row, shown in dict(zip(column.rows, column.shown, strict=True)).items():
                by_row[row].append(f"{letters(number)}{row}: {shown}")
        return [" | ".join(_one_line(by_row[row])) for row in self.rows]


def _trim(line: str) -> str:
    """Drop the empty cells at a line's end, but not a bar that belongs to the last value."""
    trimmed = line.rstrip(" |")
    return trimmed + "|" if line.startswith("|", len(trimmed)) else trimmed


def _holds(texts: list[str], marks: str) -> bool:
    together = "".join(texts)
    return any(mark in together for mark in marks)


def _quoted(texts: list[str]) -> list[str]:
    if not _holds(texts, '",\r\n'):
        return texts
    return ['"' + text.replace('"', '""') + '"' for text in texts]


def _one_line(texts: list[str]) -> list[str]:
    """Keep each cell on its row's line: a line break becomes a tab, and a bar is escaped."""
    if not _holds(texts, "|\r\n"):
        return texts
    return ["\t".join(text.splitlines()).replace("|", "\\|") for text in texts]


# MERGED notes: What a sheet says besides its values: formatting, merged cells, formulas and the rest.

MAP_SIDE = 50  # fills are drawn as a map where they fit in a square of this many cells…
MAP_AREAS = 8  # …and fall into at least this many ranges


def sections(sheet: Sheet) -> dict[str, list[str]]:
    """Lines under their headings."""
    traits = sorted(sheet.traits, key=lambda trait: (not trait.startswith(FILL), trait == HIDDEN))
    found = {
        "Formatting": [f"{trait}: {sheet.traits[trait]}" for trait in traits],
        "Map of fills": _fill_map(sheet),
        "Merged cells": [", ".join(map(str, sorted(sheet.merged)))] if sheet.merged else [],
        "Formulas": sheet.formulas.lines(),
        **sheet.notes,
    }
    return {heading: lines for heading, lines in found.items() if lines}


def _fill_map(sheet: Sheet) -> list[str]:
    """A picture of an intricate colouring, from which neighbours can be read off."""
    fills = {
        trait.removeprefix(FILL): areas
        for trait, region in sheet.traits.items()
        if trait.startswith(FILL) and (areas := list(filter(_bounded, region.areas())))
    }
    every = [area for areas in fills.values() for area in areas]
    if len(every) < MAP_AREAS or len(fills) > len(ascii_lowercase):
        return []
    rows = range(min(a.top for a in every), max(a.bottom for a in every) + 1)
    columns = range(min(a.left for a in every), max(a.right for a in every) + 1)
    if max(len(rows), len(columns)) > MAP_SIDE or len({(a.left, a.right) for a in every}) < 3:
        return []
    keys = dict(zip(fills, ascii_lowercase, strict=False))
    painted = {
        (row, column): keys[fill]
        for fill, areas in fills.items()
        for area in areas
        for row in range(area.top, area.bottom + 1)
        for column in range(area.left, area.right + 1)
    }
    return [
        "; ".join(f"{key} = {fill}" for fill, key in keys.items()) + "; . = none",
        " ".join(["row", *map(letters, columns)]),
        *(" ".join([f"{r:<3}", *(painted.get((r, c), ".") for c in columns)]) for r in rows),
    ]


def _bounded(area: Area) -> bool:
    return area.bottom < LAST_ROW and area.right < LAST_COLUMN


# MERGED render: Sheets as a document: the whole text and, where that is long, an overview and CSV tables.

MAX_TEXT_CHARS = 200_000_000  # many cells can share one long string, so the file's size is no guide
LONG_TEXT_CHARS = 20_000  # a longer text gets an overview
OVERVIEW_CHARS = 10_000
FIRST_ROWS, LAST_ROWS = 15, 3
SHORTEST_LINE = 120  # an overview drops whole lines rather than cut them shorter than this


class View:
    """One sheet, laid out."""

    def __init__(self, sheet: Sheet) -> None:
        self.name, self.grid, self.sections = sheet.name, Grid(sheet), sections(sheet)
        self.letters, self.rows = self.grid.lines()
        self.cut_short = bool(sheet.extent)
        self.heading = _heading(sheet, self.grid)
        lines = [self.heading, *self.letters, *self.rows]
        for heading, notes in self.sections.items():
            lines += [f"\n{heading}:", *notes]
        self.text = "\n".join(lines)

    def has_table(self) -> bool:
        return len(self.rows) > FIRST_ROWS + LAST_ROWS and self.grid.places <= MAX_CSV_PLACES

    def table(self) -> Table:
        return Table(self.name, self.grid.csv())

    def summary(self, room: int) -> str:
        if len(self.text) <= room:
            return self.text
        lines = [self.heading]
        if self.has_table() and not self.cut_short:
            lines.append(f"(As CSV it starts at row {self.grid.header_row}, without empty rows.)")
        room -= sum(map(len, lines))
        notes = self._brief_notes(room // 2)
        return "\n".join([*lines, *self._brief_rows(room - sum(map(len, notes))), *notes])

    def _brief_rows(self, room: int) -> list[str]:
        for first, last in ((FIRST_ROWS, LAST_ROWS), (5, 1), (2, 0)):
            left_out = len(self.rows) - first - last
            gap = [f"… {left_out:,} more rows …", *self.rows[len(self.rows) - last :]]
            lines = self.letters + (self.rows[:first] + gap if left_out > 0 else self.rows)
            if sum(map(len, lines)) + len(lines) <= room:
                break
        return _fit(lines, room)

    def _brief_notes(self, room: int) -> list[str]:
        lines = []
        shares = _shares([sum(map(len, n)) + len(n) for n in self.sections.values()], room)
        for (heading, notes), share in zip(self.sections.items(), shares, strict=True):
            lines += [f"\n{heading}:", *_fit(notes, share)]
        return lines


def render(sheets: Sequence[Sheet], remarks: Sequence[str] = ()) -> Document:
    """`remarks` are lines about the file as a whole."""
    _check_length(sheets)
    views = [View(sheet) for sheet in sheets]
    text = _join([view.text for view in views], remarks)
    if len(text) <= LONG_TEXT_CHARS:
        return Document(text)
    remarks = _fit(remarks, OVERVIEW_CHARS // 10)
    shares = _shares([len(view.text) for view in views], OVERVIEW_CHARS - sum(map(len, remarks)))
    summaries = [view.summary(share) for view, share in zip(views, shares, strict=True)]
    if sum(map(len, summaries)) > OVERVIEW_CHARS * 1.1:  # too many sheets to say much of each
        summaries = ["\n".join(_fit([view.heading for view in views], sum(shares)))]
    tables = [
        view.table()
        for view, share in zip(views, shares, strict=True)
        if len(view.text) > share and view.has_table()
    ]
    return Document(text, _join(summaries, remarks), tuple(tables))


def _heading(sheet: Sheet, grid: Grid) -> str:
    title = f'Sheet "{sheet.name}"' if sheet.name else "Table"
    hidden = " (hidden)" if sheet.hidden else ""
    shape = f"{sheet.extent}; its first rows only" if sheet.extent else grid.shape()
    return f"## {title}{hidden}: {shape}"


def _check_length(sheets: Sequence[Sheet]) -> None:
    columns = (column for sheet in sheets for column in sheet.columns.values())
    if sum(sum(map(len, column.shown)) for column in columns) > MAX_TEXT_CHARS:
        raise UnreadableError(f"its cells hold over {MAX_TEXT_CHARS:,} characters; split it")


def _join(parts: list[str], remarks: Sequence[str]) -> str:
    return "\n\n".join(filter(None, [*parts, "\n".join(remarks)]))


def _shares(needs: list[int], room: int) -> list[int]:
    """Divide room evenly, passing on what the modest do not need."""
    shares = [0] * len(needs)
    for served, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = min(needs[index], max(room, 0) // (len(needs) - served))
        room -= shares[index]
    return shares


def _fit(lines: Sequence[str], room: int) -> list[str]:
    """As much of the lines as there is room for, saying what was cut."""
    kept, needed = [], 0
    for line in lines:
        needed += min(len(line), SHORTEST_LINE) + 1
        if needed > room:
            break
        kept.append(line)
    shares = _shares([len(line) for line in kept], room - len(kept))
    cut = [_cut(line, share) for line, share in zip(kept, shares, strict=True)]
    left_out = len(lines) - len(kept)
    return [*cut, f"… {left_out:,} more in the full text"] if left_out else cut


def _cut(line: str, room: int) -> str:
    """Cut at a space, since half an address or a number reads as another one."""
    if len(line) <= room:
        return line
    start = line[: room - 8]
    return f"{start.rpartition(' ')[0] or start} … (cut)"
