"""Finding the cells in a worksheet's XML.

Visiting a million elements from Python takes many seconds. Nearly every program spells its cells
alike, so a pattern picks those out; `xlsx_pieces.respell` rewrites any other spelling.
Once a table's columns are known, one pattern takes a whole row, and cells come out as columns.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress, islice, starmap
from typing import Any, NamedTuple

from lilith.documents.sheets.ranges import column_number, letters

MAX_TEMPLATE_COLUMNS = 200
MIN_CHARS_PER_PLACE = 8  # a cell takes 25 or more
GROUPS_PER_PIECE = 100
USUAL_SHARE = 0.95
ROW = r'<row r="([0-9]{1,7}+)"([^>]{0,1000}+)>'
AFTER_ADDRESS = (  # optional parts are written `(…|)`, which matches faster than `(…)?`
    r'"([^>]{0,200}+)(?:>'
    r"(?:(?<=/>)|(<f[^>]{0,200}+(?:(?<=/)>|>[^<]*+</f>)|)"
    r"(?:<v>|<is><t[^>]{0,200}+>|(?=<))([^<]*+)(?:</v></c>|</t></is></c>|</c>|<v ?/></c>)))"
)
CELL = re.compile(r'<c r="([A-Z]{1,3}+)([0-9]{1,7}+)' + AFTER_ADDRESS)
START = re.compile(r"<(?:\w++:)?(?:c|row)[\s/>]")
ATTRIBUTE = re.compile(r"""\s(\w++) ?= ?(["'])([^"']*+)\2""")


class SpellingError(ValueError):
    """The patterns do not account for every row and cell."""


class Rows(NamedTuple):
    numbers: list[int]
    kinds: Sequence[str]  # each one's attributes, as written


class Cells(NamedTuple):
    """Some cells of one column that have the same attributes. Text is still escaped."""

    column: int
    kind: str
    rows: Sequence[int]
    formulas: Sequence[str | None]  # as XML
    values: Sequence[str | None]


class _Template:
    """A pattern for rows like those of a sample. What does not fit it is read cell by cell."""

    def __init__(self, sample: list[Rows | Cells]) -> None:
        columns = defaultdict(list)
        for found in sample:
            if isinstance(found, Cells):
                columns[found.column].append(found)
        narrow = len(columns) <= MAX_TEMPLATE_COLUMNS
        self._kinds = {n: _usual_kind(columns[n]) for n in sorted(columns) if narrow}

    def suits(self, xml: str) -> bool:
        """Each row costs as much as a full one, so it does not suit rows that are mostly empty."""
        return xml.count("<row") * len(self._kinds) * MIN_CHARS_PER_PLACE <= len(xml)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(ROW + "".join(starmap(_cell_pattern, self._kinds.items())))

    def read(self, xml: str) -> Iterator[Rows | Cells]:
        parts, step = self._pattern.split(xml), self._pattern.groups + 1
        groups = (parts[start::step] for start in range(step))
        between, rows = next(groups), list(map(int, next(groups)))
        yield Rows(rows, next(groups))
        for column, kind in self._kinds.items():
            if kind is None:
                yield from _by_kind(column, rows, *islice(groups, 3))
            elif all(values := next(groups)):
                yield Cells(column, kind, rows, (), values)
            elif any(values):
                yield Cells(column, kind, [*compress(rows, values)], (), [*filter(None, values)])
        for name, cells in _cell_by_cell("".join(between)).items():
            yield from _by_kind(column_number(name), *zip(*cells, strict=True))


def scan(pieces: Iterator[str]) -> Iterator[Rows | Cells]:
    """Every row and cell."""
    template, at_once, done, next_sample = _Template([]), 1, 0, 0
    while xml := "".join(islice(pieces, at_once)):
        sampling = done >= next_sample
        chosen = template if not sampling and template.suits(xml) else _Template([])
        yield from (found := list(chosen.read(xml)))
        done += at_once
        if sampling:  # a table may change further down, but a template is dear to make
            template, next_sample = _Template(found), done * 8
        if len(found) > GROUPS_PER_PIECE * at_once:  # many columns or styles, with few cells each
            at_once *= 8


@lru_cache(maxsize=4096)
def attributes(written: str) -> Mapping[str, str]:
    return {name: text for name, _, text in ATTRIBUTE.findall(written)}


def _usual_kind(column: list[Cells]) -> str | None:
    """The attributes of nearly all the cells, if these are plain values."""
    usual = max(column, key=lambda cells: len(cells.rows))
    plain = all(usual.values) and not any(usual.formulas)
    share = len(usual.rows) / sum(len(cells.rows) for cells in column)
    return usual.kind if plain and share > USUAL_SHARE else None


def _cell_pattern(column: int, kind: str | None) -> str:
    """For any cell of a column or, at twice the speed, for a plain value of one kind."""
    if kind is None:
        rest = AFTER_ADDRESS
    else:
        value = "<is><t>([^<]++)</t></is>" if "inlineStr" in kind else "<v>([^<]++)</v>"
        rest = f'"{re.escape(kind)}>{value}</c>'
    return rf'(?:<c r="{letters(column)}\1{rest}|)'


def _cell_by_cell(xml: str) -> dict[str, list[tuple[int, str, str, str]]]:
    """Each column's cells, as their row, attributes, formula and value."""
    columns, cells = defaultdict(list), CELL.findall(xml)
    if len(cells) != len(START.findall(xml)):
        raise SpellingError("a cell has an impossible address or type")
    for name, row, kind, formula, value in cells:
        columns[name].append((int(row), kind, formula, value))
    return columns


def _by_kind(column: int, rows: Any, kinds: Any, formulas: Any, values: Any) -> Iterator[Cells]:
    """A row that has no cell in this column has None for its kind."""
    if kinds and kinds[0] is not None and kinds.count(kinds[0]) == len(kinds):
        yield Cells(column, kinds[0], rows, formulas, values)
        return
    places = defaultdict(list)
    for place, kind in enumerate(kinds):
        places[kind].append(place)
    for kind, chosen in places.items():
        if kind is not None:
            parts = (list(map(part.__getitem__, chosen)) for part in (rows, formulas, values))
            yield Cells(column, kind, *parts)
