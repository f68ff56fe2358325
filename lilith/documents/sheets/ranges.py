"""Cell addresses, and sets of cells written as few ranges. Rows and columns count from 1."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
SHORTEST_STRIPE = 6  # fewer evenly spaced ranges than this are listed one by one
ADDRESS = re.compile(r"\$?([A-Za-z]{1,3})\$?(\d{1,7})")


@cache
def letters(column: int) -> str:
    before, last = divmod(column - 1, 26)
    return (letters(before) if before > 0 else "") + chr(ord("A") + last)


@cache
def column_number(name: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(name.upper()[::-1]))


def address(row: int, column: int) -> str:
    return f"{letters(column)}{row}"


def position(cell: str) -> tuple[int, int]:
    """The row and column of an address such as `B7`."""
    if not (match := ADDRESS.fullmatch(cell)):
        raise ValueError(f"{cell[:20]!r} is not a cell address")
    return int(match[2]), column_number(match[1])


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    def __str__(self) -> str:
        top, left, bottom, right = self
        if left == 1 and right >= LAST_COLUMN:
            return f"row {top}" if top == bottom else f"rows {top}:{bottom}"
        if top == 1 and bottom >= LAST_ROW:
            first, last = letters(left), letters(right)
            return f"column {first}" if left == right else f"columns {first}:{last}"
        first, last = address(top, left), address(bottom, right)
        return first if first == last else f"{first}:{last}"


def whole_rows(top: int, bottom: int) -> Area:
    return Area(top, 1, bottom, LAST_COLUMN)


def whole_columns(left: int, right: int) -> Area:
    return Area(1, left, LAST_ROW, right)


class Region:
    """A set of cells, given as rows of single columns or as whole areas."""

    def __init__(self) -> None:
        self._rows: defaultdict[int, list[int]] = defaultdict(list)
        self._areas: list[Area] = []

    def add(self, column: int, rows: Iterable[int]) -> None:
        self._rows[column].extend(rows)

    def add_area(self, area: Area) -> None:
        self._areas.append(area)

    def areas(self) -> list[Area]:
        """The cells as rectangles, in reading order."""
        stacked = _stack([*self._areas, *self._column_runs()])
        return sorted(_stack(map(_transpose, _stack(map(_transpose, stacked)))))

    def __str__(self) -> str:
        return ", ".join(_striped(self.areas()))

    def _column_runs(self) -> Iterator[Area]:
        # Neighbouring columns with the same rows go together, so a wide table costs one column.
        columns = enumerate(sorted(self._rows))
        for (_, rows), alike in groupby(
            columns, lambda item: (item[1] - item[0], sorted(self._rows[item[1]]))
        ):
            span = [column for _, column in alike]
            for top, bottom in _runs(rows):
                yield Area(top, span[0], bottom, span[-1])


def _runs(numbers: list[int]) -> Iterator[tuple[int, int]]:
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
    groups = defaultdict(list)
    for area in areas:
        groups[area.left, area.right].append(area)
    return map(sorted, groups.values())


def _stack(areas: Iterable[Area]) -> list[Area]:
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


def _striped(areas: list[Area]) -> list[str]:
    """Name the areas, with evenly spaced rows (a banded table) as one item."""
    named = []
    for group in _by_columns(areas):
        start = 0
        while start < len(group):
            first, end = group[start], _stripe_end(group, start)
            if end - start < SHORTEST_STRIPE:
                named.append((first, str(first)))
                start += 1
            else:
                step = group[start + 1].top - first.top
                named.append((first, f"{first} and every {step} rows down to {group[end - 1]}"))
                start = end
    return [name for _, name in sorted(named)]


def _stripe_end(group: list[Area], start: int) -> int:
    end = start + 1
    while end < len(group):
        step = group[start + 1].top - group[start].top
        above, area = group[end - 1], group[end]
        if area.top - above.top != step or area.bottom - above.bottom != step:
            break
        end += 1
    return end
