"""Follow a PDF's tables from page to page, so that a table's later pages keep its headings.

The file does not say that a table goes on. It is taken to do so when it ends one page and starts
the next, with nothing between but running heads and feet, and when the next page either repeats the
headings or goes straight on with the same kinds of values in the same columns.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, pairwise, takewhile

from lilith.documents.pdf.glyphs import Fragment, Row
from lilith.documents.pdf.layout import (
    MAX_HEADING_ROWS,
    YEAR,
    Part,
    Preamble,
    edges,
    has_figures,
    is_figure,
)
from lilith.documents.structure import TABLE_CONTINUES

MARGIN = 0.07  # of the page's height: only running heads and feet stand so near its edge
FOOT = 0.8  # of the page's height: a table that fills its page ends below this
MAX_EDGE_PARTS = 8  # lines between a table and the top or bottom of its page
MAX_CAPTION_LINES = 6
SAMPLE_ROWS = 30  # compared on each side of a page break
MIN_ALIGNED_SHARE = 0.75
MAX_LABEL_WORDS = 6

_SCALE = re.compile(
    r"(?:\bin |^|[($€£¥] ?)(?:\S+ ){0,2}(?:thousands|millions|billions|lakhs|crores)\b"
    r"|(?:\bin |[($€£¥] ?)(?:[a-z$€£¥]{1,3} ?)?(?:thousand|million|billion|['’]?000s?|mn?|bn)\b",
    re.IGNORECASE,
)
_SAYS_CONTINUED = re.compile(r"\bcont(?:inued|inues|['’]?d)\b", re.IGNORECASE)
_PAGE_NUMBER = re.compile(r"\W*(?:page |[a-z]-)?\d+(?: ?(?:of|/) ?\d+)?\W*", re.IGNORECASE)
_LIST_MARK = re.compile(r"[^\w#%]+|\(?\w{1,3}\)|[\d.]+\.|\w\.")
_NO_VALUE = ("n/a", "n.a.", "na", "nm", "n/m", "nil", "none")
_DIGITS = re.compile(r"\d+")


@dataclass
class PageParts:
    """A page's tables and other lines in reading order, with the heights of its edges."""

    parts: list[Part]
    top: float
    bottom: float

    def depth(self, row: Row) -> float:
        """Return how far down the page a row is, from 0 to 1."""
        return (row[0].y - self.top) / max(self.bottom - self.top, 1.0)


@dataclass
class _Headings:
    """What a table's first page says about all of its rows."""

    rows: list[Row]
    spanning: list[Row]  # a line over all the columns of values, such as "Year ended"
    scale: list[str]  # the caption's line that declares a scale, if any

    def moved(self, shift: float) -> "_Headings":
        """Return these headings moved to the right."""
        return _Headings(_moved(self.rows, shift), _moved(self.spanning, shift), self.scale)


@dataclass
class _PageBreak:
    """The tables on both sides of a page break, with only running heads and feet between."""

    above: Part
    below: Part
    fills_page: bool  # the table above runs down to the foot of its page


class TableFollower:
    """Finds the tables that continue, reading earlier pages as far back as that needs."""

    def __init__(self, read_page: Callable[[int], PageParts]) -> None:
        self.read_page = read_page
        # By page: the table that continues on it, and its headings over that page's columns.
        self.carried: dict[int, tuple[Part, _Headings] | None] = {1: None}
        self.recent: dict[int, PageParts] = {}

    def continuation(self, number: int, page: PageParts) -> Preamble | None:
        """Return what to write above the table that a page continues, if there is one."""
        self.recent = {number: page, number - 1: self._page(number - 1)}
        self._follow(number)
        carried = self.carried[number]
        if carried is None:
            return None
        opening, headings = carried
        table = next(part for part in page.parts if part[0] == opening[0])
        notice = TABLE_CONTINUES.format(number - 1)
        if _repeats(table, headings):
            return Preamble(_top_of_headings(table, page.parts), [notice], [])
        return Preamble(table, [notice, *headings.scale], headings.spanning + headings.rows)

    def _page(self, number: int) -> PageParts:
        if number < 1:
            return PageParts([], 0, 0)
        return self.recent.get(number) or self.read_page(number)

    def _follow(self, number: int) -> None:
        """Work out what is carried onto a page, going back to where its table begins."""
        breaks = []
        page = self._page(number)
        while number not in self.carried:
            earlier = self._page(number - 1)
            found = _find_break(earlier, page)
            if found is None:
                self.carried[number] = None
                break
            breaks.append((number, found, _own_headings(found.above, earlier)))
            number, page = number - 1, earlier
        for later, found, headings in reversed(breaks):
            inherited = self.carried[later - 1]
            if inherited and inherited[0][0] == found.above[0]:
                headings = inherited[1]
            moved = _carry(headings, found) if headings else None
            self.carried[later] = (found.below[:1], moved) if moved else None


def _find_break(earlier: PageParts, later: PageParts) -> _PageBreak | None:
    """Return the table that ends one page and the one that starts the next, if both exist."""
    if not any(map(_is_table, earlier.parts[-MAX_EDGE_PARTS:])):
        return None
    below = _first_table(later, earlier)
    above = _last_table(earlier, later) if below else None
    if not above or not below:
        return None
    return _PageBreak(_after_last_headings(above), below, earlier.depth(above[-1]) > FOOT)


def _after_last_headings(part: Part) -> Part:
    """Return the last table of a part, as tables that share their columns are laid out as one."""
    first_values = next((n for n, row in enumerate(part) if has_figures(row)), None)
    for place in range(len(part) - 1, first_values or 1, -1):
        above, row = part[place - 1], part[place]
        if len(row) < 2 or not all(map(_may_be_heading, row[1:])):
            continue
        if row[0].text[0].isdigit() and not YEAR.match(row[0].text):
            continue
        # Rows of words may stand anywhere, so only a title or a gap shows that these are headings.
        has_title = len(above) == 1 and above[0].left < row[0].right
        has_gap = _gap(above, row) > 1.5 * _gap(part[0], part[1])
        if first_values is None:
            starts = has_title and _gap(part[place - 2], above) > 1.5 * _gap(part[0], part[1])
        else:
            starts = has_title or has_gap or _are_years(row)
        if starts and not _is_like_values(row, part[1:place]):
            return part[place:]
    return part


def _may_be_heading(cell: Fragment) -> bool:
    """Return whether a cell has words or a year, unlike a figure or a sign for a missing one."""
    if is_figure(cell) or cell.text.lower() in _NO_VALUE:
        return False
    return any(map(str.isalnum, cell.text))


def _are_years(row: Row) -> bool:
    """Return whether a row's cells after the first are several years, one after another."""
    if len(row) < 3 or not all(YEAR.fullmatch(cell.text) for cell in row[1:]):
        return False
    return all(abs(int(a.text) - int(b.text)) == 1 for a, b in pairwise(row[1:]))


def _gap(above: Row, below: Row) -> float:
    return below[0].y - above[0].y


def _top_of_headings(table: Part, parts: list[Part]) -> Part:
    """Return the highest of the lines that stand over a table's values, or else the table."""
    top = table
    for part in reversed(parts[: parts.index(table)]):
        cell = part[-1][0]
        is_close = 0 < _gap(part[-1], top[0]) < 3 * cell.height
        if not is_close or cell.left < max(table, key=len)[0].right:
            break
        top = part
    return top


def _first_table(page: PageParts, earlier: PageParts) -> Part | None:
    """Return the table that starts a page, unless a title or other text comes before it."""
    for part in page.parts[:MAX_EDGE_PARTS]:
        if _is_table(part):
            return part
        text = _text(part[0])
        is_section_label = text.endswith(":") and len(text.split()) <= MAX_LABEL_WORDS
        is_running_head = _is_running(part, page, earlier)
        if not (is_running_head or is_section_label):
            return part if has_figures(part[0]) else None
    return None


def _last_table(page: PageParts, later: PageParts) -> Part | None:
    """Return the table that ends a page, unless text other than small notes comes after it."""
    tallest_note = 0.0
    for part in reversed(page.parts[-MAX_EDGE_PARTS:]):
        if _is_table(part):
            return part if tallest_note < 0.9 * part[-1][0].height else None
        if not _is_running(part, page, later) and page.depth(part[0]) < 1 - MARGIN:
            tallest_note = max(tallest_note, part[0][0].height)
    return None


def _is_table(part: Part) -> bool:
    return len(part) > 1


def _is_running(part: Part, page: PageParts, neighbour: PageParts) -> bool:
    """Return whether a line is a running head or foot, a page number, or says "continued"."""
    row = part[0]
    text = _text(row)
    if _SAYS_CONTINUED.search(text) or _PAGE_NUMBER.fullmatch(text):
        return True
    near_edge = not MARGIN < page.depth(row) < 1 - MARGIN
    outer = neighbour.parts[:MAX_EDGE_PARTS] + neighbour.parts[-MAX_EDGE_PARTS:]
    others = [_text(other[0]) for other in outer]
    if text in others:
        return True
    # Only a page number may differ. In a title, another number means another table.
    return near_edge and _without_page_number(text) in map(_without_page_number, others)


def _without_page_number(text: str) -> str:
    return re.sub(r"(?i)\bpage \d+|^\d{1,3}\b|\b\d{1,3}$", "", text)


def _text(row: Row) -> str:
    return " ".join(cell.text for cell in row)


def _own_headings(table: Part, page: PageParts) -> _Headings | None:
    """Return the headings with which a table starts, or None if it has none."""
    first_values = next((n for n, row in enumerate(table) if has_figures(row)), None)
    if first_values is None or first_values > MAX_HEADING_ROWS:
        # In a table of words only the first row can be told to be headings.
        first_values = 1 if len(table[0]) > 2 else 0
    rows = [row for row in table[:first_values] if len(row) > 1]
    if not rows or _LIST_MARK.fullmatch(rows[0][0].text):
        return None
    caption = _lines_above(table, page)
    inside = [row for row in table[:first_values] if len(row) == 1]
    scale = [_text(row) for row in inside + caption if _SCALE.search(_text(row))][:1]
    spanning = []
    if caption and _text(caption[0]) not in scale and _spans_values(caption[0], table):
        spanning.append(caption[0])
    return _Headings(rows, spanning, scale)


def _lines_above(table: Part, page: PageParts) -> list[Row]:
    """Return the lines between a table and the one before it, the nearest first."""
    rows = list(chain.from_iterable(page.parts))
    place = rows.index(table[0])
    nearest = reversed(rows[max(place - MAX_CAPTION_LINES, 0) : place])
    return list(takewhile(lambda row: not has_figures(row), nearest))


def _spans_values(line: Row, table: Part) -> bool:
    """Return whether a line stands right above a table, centred over its columns of values."""
    fullest = max(table, key=len)
    if len(line) > 1:
        return False
    cell = line[0]
    is_close = 0 < table[0][0].y - cell.y < 2 * cell.height
    offset = (cell.left + cell.right - fullest[1].left - fullest[-1].right) / 2
    return is_close and cell.left > fullest[0].right and abs(offset) < 2 * cell.height


def _carry(headings: _Headings, found: _PageBreak) -> _Headings | None:
    """Return the headings over the later page's columns, or None if it has another table."""
    above = found.above[-SAMPLE_ROWS:]
    below = found.below[:SAMPLE_ROWS]
    if _repeats(below, headings):
        return headings.moved(below[0][0].left - headings.rows[0][0].left)
    if not _starts_with_values(found):
        return None
    widest = max(map(len, [*headings.rows, *above]))
    if 2 * max(map(len, below)) <= widest:
        return None
    # Facing pages may have different margins.
    margin_shift = min(row[0].left for row in below) - min(row[0].left for row in above)
    for shift in (0.0, margin_shift):
        if _aligned_share(_moved(above, shift), below) >= MIN_ALIGNED_SHARE:
            return headings.moved(shift)
    return None


def _repeats(table: Part, headings: _Headings) -> bool:
    """Return whether a table starts with these headings."""
    own = [row for row in table[: MAX_HEADING_ROWS + 1] if len(row) > 1]
    return list(map(_text, own[: len(headings.rows)])) == list(map(_text, headings.rows))


def _starts_with_values(found: _PageBreak) -> bool:
    """Return whether the later table's first row holds values, and not headings of its own."""
    first = found.below[0]
    if has_figures(first):
        return True
    return found.fills_page and _is_like_values(first, found.above[1:])


def _is_like_values(row: Row, above: list[Row]) -> bool:
    """Return whether a row has a cell that, but for its digits, is also above it in its column."""
    values = _cells(above[-SAMPLE_ROWS:])
    for cell in row:
        if YEAR.fullmatch(cell.text):
            continue
        shape = _DIGITS.sub("0", cell.text)
        column = (other for other in values if other.overlap(cell) > 0)
        if any(_DIGITS.sub("0", other.text) == shape for other in column):
            return True
    return False


def _aligned_share(above: list[Row], below: list[Row]) -> float:
    """Return the share of the lower cells that line up with an upper cell of the same kind."""
    known: set[tuple[bool, str, int]] = set()
    for cell in _cells(above):
        for side, x in edges(cell):
            known.update((_has_digits_only(cell), side, x + slack) for slack in (-1, 0, 1))
    cells = _cells(below)
    aligned = 0
    for cell in cells:
        kind = _has_digits_only(cell)
        aligned += any((kind, side, x) in known for side, x in edges(cell))
    return aligned / len(cells)


def _has_digits_only(cell: Fragment) -> bool:
    """Return whether a cell is a number, or a sign that stands for or beside one."""
    return is_figure(cell) or not any(map(str.isalpha, cell.text))


def _cells(rows: list[Row]) -> list[Fragment]:
    cells = []
    for row in rows:
        if len(row) > 1:
            cells += row
    return cells


def _moved(rows: list[Row], shift: float) -> list[Row]:
    """Return rows moved to the right."""
    moved = []
    for row in rows:
        moved.append([replace(c, left=c.left + shift, right=c.right + shift) for c in row])
    return moved
