"""The model of a sheet that every format's reader fills in.

It covers cell addresses and ranges, formulas, formatting in words, and the limits and parsing
helpers that the readers share.
"""

import colorsys
import re
import struct
import zipfile
import zlib
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import compress, groupby
from typing import IO, NamedTuple

from lxml import etree

from lilith.documents.document import UnreadableError
from lilith.documents.zip_package import Element

Look = tuple[str, ...]  # formatting in words, such as ("fill #FF0000 (red)", "bold")

HUES = {  # each name reaches up to this angle on the colour wheel
    14: "red",
    46: "orange",
    68: "yellow",
    165: "green",
    190: "cyan",
    255: "blue",
    295: "purple",
    315: "magenta",
    344: "pink",
    361: "red",
}
GREYS = {0.1: "black", 0.35: "dark grey", 0.72: "grey", 0.985: "light grey", 2: "white"}
SHADE_NAMES = {
    "light red": "pink",
    "dark orange": "brown",
    "dark yellow": "olive",
    "dark cyan": "teal",
    "dark magenta": "purple",
}
FILL = "fill "
PATTERNS = {  # by their names in xlsx, in the order in which xls numbers them from 2
    "mediumGray": "dots (50% cover)",
    "darkGray": "dense dots (75% cover)",
    "lightGray": "sparse dots (25% cover)",
    "darkHorizontal": "horizontal stripes",
    "darkVertical": "vertical stripes",
    "darkDown": "falling diagonal stripes",
    "darkUp": "rising diagonal stripes",
    "darkGrid": "a diagonal crosshatch",
    "darkTrellis": "a thick diagonal crosshatch",
    "lightHorizontal": "thin horizontal lines",
    "lightVertical": "thin vertical lines",
    "lightDown": "thin falling diagonal lines",
    "lightUp": "thin rising diagonal lines",
    "lightGrid": "a thin grid",
    "lightTrellis": "a thin diagonal crosshatch",
    "gray125": "sparse dots (12.5% cover)",
    "gray0625": "sparse dots (6.25% cover)",
}

LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
SHORTEST_STRIPE = 6  # fewer evenly spaced ranges than this are listed one by one
ADDRESS = re.compile(r"\$?([A-Za-z]{1,3})\$?(\d{1,7})")

QUOTED_OR_REFERENCE = re.compile(
    r""""[^"]*"|'[^']*'|(?<![\w$])(\$?)([A-Z]{1,3})(\$?)(\d{1,7})(?![\w(!])"""
)

MAX_CELLS = 10_000_000

CellValue = tuple[str, str]  # as displayed, and as code should read it

HIDDEN = "hidden"
WITHIN_CELLS = "Formatting within cells"
CONDITIONAL = "Conditional formats (rules only, not applied above)"
UNSHOWN_STYLING = "Not shown: borders, typefaces, sizes and alignment."
UNREAD_SETTINGS = "Not read in this format: rules for allowed input, printed headers and footers."

DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    etree.XMLSyntaxError,
    ArithmeticError,
    EOFError,
    LookupError,
    NotImplementedError,
    ValueError,
)


def describe_colour(code: str) -> str:
    """Return a hex colour with its name: `FF0000` as `#FF0000 (red)`."""
    return f"#{code.upper()} ({_colour_name(code)})"


def tinted(code: str, tint: float) -> str:
    """Make a colour lighter (up to 1) or darker (down to -1), as Excel's themes do."""
    hue, light, saturation = _hls(code)
    if tint < 0:
        light *= 1 + tint
    else:
        light += (1 - light) * tint
    channels = colorsys.hls_to_rgb(hue, min(max(light, 0), 1), saturation)
    return bytes(round(channel * 255) for channel in channels).hex().upper()


def fill_look(code: str) -> Look:
    """Describe a solid fill. An empty code is no fill."""
    return (FILL + describe_colour(code),) if code else ()


def gradient_look(codes: Iterable[str]) -> Look:
    """Describe a gradient fill by its distinct colours."""
    colours = " and ".join(describe_colour(code) for code in dict.fromkeys(codes) if code)
    return (f"{FILL}{colours}, gradient",) if colours else ()


def pattern_look(pattern: str, ink: str, ground: str) -> Look:
    """Describe a patterned fill, which is black on white unless it has colours."""
    marks = f"{PATTERNS.get(pattern, 'a pattern')} in {describe_colour(ink or '000000')}"
    return (f"{FILL}{describe_colour(ground or 'FFFFFF')} under {marks}",)


def font_look(code: str, *, bold: bool, italic: bool, underline: bool, strike: bool) -> Look:
    """Describe a font's colour, unless it is black, and its emphasis."""
    flags = {"bold": bold, "italic": italic, "underlined": underline, "struck through": strike}
    traits = []
    if code and code != "000000":
        traits.append(f"font colour {describe_colour(code)}")
    for name, present in flags.items():
        if present:
            traits.append(name)
    return tuple(traits)


def styled_runs(runs: Iterable[tuple[str, Look]]) -> str:
    """Describe the pieces of one cell's text that have formatting of their own."""
    return "; ".join(
        f'"{text.strip()}" {", ".join(look)}' for text, look in runs if look and text.strip()
    )


@cache
def column_letters(column: int) -> str:
    """Return a column's letters: 1 as `A`, and 27 as `AA`."""
    before, last = divmod(column - 1, 26)
    return (column_letters(before) if before > 0 else "") + chr(ord("A") + last)


@cache
def column_number(name: str) -> int:
    """Return a column's number: `A` as 1, and `AA` as 27."""
    number = 0
    for letter in name.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def address(row: int, column: int) -> str:
    """Return an address such as `B7` for a row and a column, both counted from 1."""
    return f"{column_letters(column)}{row}"


def position(cell: str) -> tuple[int, int]:
    """Return the row and column of an address such as `B7`, or raise ValueError."""
    match = ADDRESS.fullmatch(cell)
    if not match:
        raise ValueError(f"{cell[:20]!r} is not a cell address")
    return int(match[2]), column_number(match[1])


class Area(NamedTuple):
    """A rectangle of cells, edges included. Rows and columns count from 1."""

    top: int
    left: int
    bottom: int
    right: int

    def __str__(self) -> str:
        top, left, bottom, right = self
        if left == 1 and right >= LAST_COLUMN:
            return f"row {top}" if top == bottom else f"rows {top}:{bottom}"
        if top == 1 and bottom >= LAST_ROW:
            first, last = column_letters(left), column_letters(right)
            return f"column {first}" if left == right else f"columns {first}:{last}"
        first, last = address(top, left), address(bottom, right)
        return first if first == last else f"{first}:{last}"


def whole_rows(top: int, bottom: int) -> Area:
    return Area(top, 1, bottom, LAST_COLUMN)


def whole_columns(left: int, right: int) -> Area:
    return Area(1, left, LAST_ROW, right)


class Region:
    """A set of cells, which prints as a few ranges."""

    def __init__(self) -> None:
        self._rows: defaultdict[int, list[int]] = defaultdict(list)
        self._areas: list[Area] = []

    def add(self, column: int, rows: Iterable[int]) -> None:
        """Add some rows of one column."""
        self._rows[column].extend(rows)

    def add_area(self, area: Area) -> None:
        self._areas.append(area)

    def areas(self) -> list[Area]:
        """Return the cells as rectangles, in reading order."""
        stacked = _join_vertically([*self._areas, *self._column_runs()])
        widened = map(_transpose, _join_vertically(map(_transpose, stacked)))
        return sorted(_join_vertically(widened))

    def __str__(self) -> str:
        return ", ".join(_name_areas(self.areas()))

    def _column_runs(self) -> Iterator[Area]:
        """Yield an area for each unbroken run of the rows that were added by column."""
        # Neighbouring columns with the same rows go together, so a wide table costs one column.
        columns = enumerate(sorted(self._rows))
        for (_, rows), alike in groupby(
            columns, lambda item: (item[1] - item[0], sorted(self._rows[item[1]]))
        ):
            span = [column for _, column in alike]
            for top, bottom in _runs(rows):
                yield Area(top, span[0], bottom, span[-1])


@dataclass
class Formula:
    """A formula, and the cells that it was filled down or across to."""

    text: str
    origin: str  # the cell in which it reads as `text`
    cells: Region = field(default_factory=Region)

    def __str__(self) -> str:
        cells = str(self.cells)
        if cells == self.origin:
            return f"{cells}: {self.text}"
        return f"{cells}: {self.text} (as in {self.origin}, filled to the others)"


class Formulas:
    """A sheet's formulas, with the copies of each grouped so that it is listed once."""

    def __init__(self) -> None:
        self._by_pattern: dict[str, Formula] = {}

    def add(self, row: int, column: int, text: str) -> Formula:
        """Record a cell's formula, and return the group of its copies."""
        pattern = _relative(text, row, column)
        formula = self._by_pattern.get(pattern)
        if formula is None:
            formula = Formula(text, address(row, column))
            self._by_pattern[pattern] = formula
        formula.cells.add(column, (row,))
        return formula

    def lines(self) -> list[str]:
        """Return a line for each formula, with the cells that hold it."""
        return [str(formula) for formula in self._by_pattern.values()]


@dataclass
class SheetColumn:
    """A column's cells that hold a value, in any order. Empty cells take no memory."""

    rows: list[int] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    exact: list[str] = field(default_factory=list)  # as code should read them

    def add(self, row: int, shown: str, exact: str) -> None:
        self.rows.append(row)
        self.shown.append(shown)
        self.exact.append(exact)

    def extend(self, rows: Sequence[int], shown: Sequence[str], exact: Sequence[str]) -> None:
        """Add many cells, leaving out those that show nothing."""
        if all(shown):
            self.rows += rows
            self.shown += shown
            self.exact += exact
        else:
            self.rows += compress(rows, shown)
            self.shown += compress(shown, shown)
            self.exact += compress(exact, shown)


@dataclass
class Sheet:
    """One sheet's values, formatting, formulas and notes, whatever format it came from."""

    name: str
    hidden: bool = False
    extent: str = ""  # what is known of the whole, where only the first rows were read
    columns: defaultdict[int, SheetColumn] = field(default_factory=lambda: defaultdict(SheetColumn))
    traits: defaultdict[str, Region] = field(default_factory=lambda: defaultdict(Region))
    formulas: Formulas = field(default_factory=Formulas)
    merged: list[Area] = field(default_factory=list)
    notes: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def count_cells(self) -> int:
        return sum(len(column.rows) for column in self.columns.values())

    def mark(self, look: Look, column: int, rows: Collection[int]) -> None:
        """Record the formatting of some rows of one column."""
        for trait in look:
            self.traits[trait].add(column, rows)

    def mark_area(self, look: Look, area: Area) -> None:
        """Record the formatting of a rectangle of cells."""
        for trait in look:
            self.traits[trait].add_area(area)

    def comment(self, cell: str, author: str, text: str) -> None:
        """Add a cell's comment to the notes."""
        self.notes["Comments"].append(f"{cell} ({author}): {text}" if author else f"{cell}: {text}")


def default_look(look: Look) -> Look:
    """Return the part of a whole row's or column's formatting that shows in its empty cells.

    That is only the fill, and cells with a value have formatting of their own.
    """
    return tuple(
        f"{trait}, in empty cells with no format of their own"
        for trait in look
        if trait.startswith(FILL)
    )


def check_size(cells: int) -> None:
    """Raise UnreadableError if the number of cells is over the limit."""
    if cells > MAX_CELLS:
        raise UnreadableError(f"it has over {MAX_CELLS:,} cells; split it, or read it with code")


@contextmanager
def refusing_damage(*errors: type[Exception]) -> Iterator[None]:
    """Turn the errors of parsing a damaged workbook, and `errors`, into UnreadableError."""
    try:
        yield
    except (*DAMAGE, *errors) as error:
        cause = str(error)[:200] or type(error).__name__
        raise UnreadableError(f"the workbook is damaged ({cause}); save it again") from error


def stream_elements(part: IO[bytes], *tags: str) -> Iterator[Element]:
    """Parse a long part, yielding the elements of these names as each one ends."""
    names = ["{*}" + name for name in tags]
    with part:
        for _, element in etree.iterparse(
            part, tag=names, resolve_entities=False, remove_comments=True, remove_pis=True
        ):
            yield element


def discard(element: Element) -> None:
    """Free an element that has been read, and those before it. The parser still needs its place."""
    element.clear()
    while element.getprevious() is not None:
        del element.getparent()[0]


def _hls(code: str) -> tuple[float, float, float]:
    red, green, blue = (channel / 255 for channel in bytes.fromhex(code))
    return colorsys.rgb_to_hls(red, green, blue)


def _colour_name(code: str) -> str:
    """Return an everyday name for a hex colour, such as "light blue"."""
    hue, light, saturation = _hls(code)
    if saturation < 0.12 or not 0.05 < light < 0.985:
        return list(GREYS.values())[bisect(list(GREYS), light)]
    name = list(HUES.values())[bisect(list(HUES), hue * 360)]
    dark_below = 0.35 if name == "orange" else 0.28
    if light > 0.75:
        name = f"light {name}"
    elif light < dark_below:
        name = f"dark {name}"
    return SHADE_NAMES.get(name, name)


def _runs(numbers: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the first and last of each run of consecutive numbers in a sorted list."""
    first = last = numbers[0]
    for number in numbers:
        if number > last + 1:
            yield first, last
            first = number
        last = number
    yield first, last


def _transpose(area: Area) -> Area:
    return Area(area.left, area.top, area.right, area.bottom)


def _by_columns(areas: Iterable[Area]) -> Iterable[list[Area]]:
    """Group the areas that span the same columns, each group sorted from the top."""
    groups = defaultdict(list)
    for area in areas:
        groups[area.left, area.right].append(area)
    return map(sorted, groups.values())


def _join_vertically(areas: Iterable[Area]) -> list[Area]:
    """Join the areas that span the same columns and touch."""
    joined: list[Area] = []
    for first, *others in _by_columns(areas):
        joined.append(first)
        for area in others:
            if area.top > joined[-1].bottom + 1:
                joined.append(area)
            elif area.bottom > joined[-1].bottom:
                joined[-1] = joined[-1]._replace(bottom=area.bottom)
    return joined


def _name_areas(areas: list[Area]) -> list[str]:
    """Name the areas, with evenly spaced rows (a banded table) as one item."""
    named = []
    for group in _by_columns(areas):
        start = 0
        while start < len(group):
            first = group[start]
            end = _stripe_end(group, start)
            if end - start < SHORTEST_STRIPE:
                named.append((first, str(first)))
                start += 1
            else:
                step = group[start + 1].top - first.top
                named.append((first, f"{first} and every {step} rows down to {group[end - 1]}"))
                start = end
    return [name for _, name in sorted(named)]


def _stripe_end(group: list[Area], start: int) -> int:
    """Return the index after the evenly spaced areas that begin at `start`."""
    end = start + 1
    while end < len(group):
        step = group[start + 1].top - group[start].top
        above, area = group[end - 1], group[end]
        if area.top - above.top != step or area.bottom - above.bottom != step:
            break
        end += 1
    return end


def _relative(text: str, row: int, column: int) -> str:
    """Return a formula with its references as offsets, which is the same for all its copies."""

    def offsets(match: re.Match[str]) -> str:
        fixed_column, name, fixed_row, number = match.groups()
        if name is None:
            return match[0]
        across = name if fixed_column else column_number(name) - column
        down = f"${number}" if fixed_row else int(number) - row
        return f"\0{across},{down}\0"

    return QUOTED_OR_REFERENCE.sub(offsets, text)
