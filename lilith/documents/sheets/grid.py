"""A sheet's values laid out as lines of text, or as CSV."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import repeat
from operator import itemgetter

from lilith.documents.sheets.model import BLANK, Sheet, Value
from lilith.documents.sheets.ranges import Area, letters

SPARSE = 8  # with more places than this for each value, cells are listed by address
MAX_CSV_PLACES = 30_000_000  # rows × columns, empty ones included
HEADER_SEARCH_ROWS = 30
NEEDS_QUOTES = re.compile('[",\r\n]')


class Grid:
    """The rows and columns that hold a value. Work goes a column at a time, which is quick."""

    def __init__(self, sheet: Sheet) -> None:
        self.columns = {number: cells for number, cells in sorted(sheet.columns.items()) if cells}
        self.rows: list[int] = sorted(set().union(*self.columns.values()))
        self.places = len(self.rows) * len(self.columns)

    @cached_property
    def _dense(self) -> dict[int, list[Value]]:
        """Each column with a value for every row."""
        blanks = repeat(BLANK)
        return {n: list(map(cells.get, self.rows, blanks)) for n, cells in self.columns.items()}

    def shape(self) -> str:
        if not self.rows:
            return "no values"
        area = Area(self.rows[0], min(self.columns), self.rows[-1], max(self.columns))
        return f"{area}, {_count(len(self.rows), 'row')} × {_count(len(self.columns), 'column')}"

    def lines(self) -> tuple[list[str], list[str]]:
        """The line of column letters, if the layout has one, and a line for each row."""
        if not self.rows or self.places > SPARSE * sum(map(len, self.columns.values())):
            return [], self._listed()
        shown = [_one_line(list(map(itemgetter(0), values))) for values in self._dense.values()]
        cells = zip(map(str, self.rows), *shown, strict=True)
        lines = [_trim(line) if line[-1] == " " else line for line in map(" | ".join, cells)]
        return [" | ".join(["row", *map(letters, self.columns)])], lines

    def header_row(self) -> int:
        """The first row that is not a title: over half full, or reaching the last column."""
        rows = self.rows[:HEADER_SEARCH_ROWS]
        filled = Counter(row for cells in self.columns.values() for row in rows if row in cells)
        fullest, last = max(filled.values()), self.columns[max(self.columns)]
        return next(r for r in rows if filled[r] * 2 > fullest or (fullest == 2 and r in last))

    def csv(self, first_row: int) -> str:
        top = self.rows.index(first_row)
        used = [number for number, cells in self.columns.items() if max(cells) >= first_row]
        columns = [_quoted(list(map(itemgetter(1), self._dense[number][top:]))) for number in used]
        return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"

    def _listed(self) -> list[str]:
        by_row = defaultdict(list)
        for number, cells in self.columns.items():
            for row, (shown, _) in cells.items():
                by_row[row].append(f"{letters(number)}{row}: {shown}")
        return [" | ".join(_one_line(by_row[row])) for row in self.rows]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _trim(line: str) -> str:
    """Drop the empty cells at a line's end, but not a bar that belongs to the last value."""
    trimmed = line.rstrip(" |")
    return trimmed + "|" if line.startswith("|", len(trimmed)) else trimmed


def _quoted(texts: list[str]) -> list[str]:
    if not NEEDS_QUOTES.search("".join(texts)):
        return texts
    return ['"' + text.replace('"', '""') + '"' for text in texts]


def _one_line(texts: list[str]) -> list[str]:
    """Keep each cell on its row's line: a line break becomes a tab, and a bar is escaped."""
    together = "".join(texts)
    if not any(mark in together for mark in "|\r\n"):
        return texts
    return ["\t".join(text.splitlines()).replace("|", "\\|") for text in texts]
