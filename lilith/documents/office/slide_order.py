"""Put a slide's shapes in the order in which a reader meets them."""

from collections.abc import Iterable
from typing import NamedTuple

SLACK = 0.1  # of a shape's size, by which it may reach into the next row or column
BODY_TO_HEADING = 2  # a column's body is at least this many times as tall as its heading
MAX_DEPTH = 20


class Area(NamedTuple):
    """Where a shape stands, in any one unit."""

    left: float
    top: float
    width: float
    height: float


Placed = tuple[Area, str]


def in_reading_order(shapes: Iterable[tuple[Area | None, str]]) -> list[str]:
    """Return the shapes' texts row by row and left to right, keeping a column together.

    Shapes with no known place come last, in the order given.
    """
    placed, unplaced = [], []
    for area, text in shapes:
        if area is None:
            unplaced.append(text)
        elif text:
            placed.append((area, text))
    return [text for _, text in _ordered(placed, 0)] + unplaced


def enclosing(areas: list[Area]) -> Area | None:
    """Return the smallest area that holds all of these, or None if there are none."""
    if not areas:
        return None
    left = min(area.left for area in areas)
    top = min(area.top for area in areas)
    right = max(area.left + area.width for area in areas)
    bottom = max(area.top + area.height for area in areas)
    return Area(left, top, right - left, bottom - top)


def _ordered(shapes: list[Placed], depth: int) -> list[Placed]:
    """Order shapes by cutting them into rows, or else into columns, and then each part again."""
    if len(shapes) < 2 or depth == MAX_DEPTH:
        return sorted(shapes, key=lambda shape: (shape[0].top, shape[0].left))
    parts = _rows(shapes)
    if len(parts) == 1:
        parts = _bands(shapes, across=True)
    if len(parts) == 1:  # they overlap, and the largest is most likely the others' backdrop
        rest = list(shapes)
        backdrop = max(rest, key=lambda shape: shape[0].width * shape[0].height)
        rest.remove(backdrop)
        parts = [[backdrop], rest]
    return [shape for part in parts for shape in _ordered(part, depth + 1)]


def _rows(shapes: list[Placed]) -> list[list[Placed]]:
    """Return the rows of shapes. A row of headings is joined to the columns under it."""
    rows: list[list[Placed]] = []
    for row in _bands(shapes, across=False):
        if rows and _are_headings(rows[-1], row):
            rows[-1] += row
        else:
            rows.append(row)
    return rows


def _are_headings(upper: list[Placed], lower: list[Placed]) -> bool:
    """Return whether each upper shape heads its own column of much taller shapes."""
    counts = {len(_bands(row, across=True)) for row in (upper, lower, upper + lower)}
    if len(upper) < 2 or counts != {len(upper)}:
        return False
    heading = max(area.height for area, _ in upper)
    return max(area.height for area, _ in lower) >= BODY_TO_HEADING * heading


def _bands(shapes: list[Placed], *, across: bool) -> list[list[Placed]]:
    """Split shapes at the gaps between them: into columns if `across`, or else into rows."""

    def span(shape: Placed) -> tuple[float, float]:
        area = shape[0]
        start, size = (area.left, area.width) if across else (area.top, area.height)
        return start + SLACK * size, start + (1 - SLACK) * size

    bands: list[list[Placed]] = []
    reach = 0.0
    for shape in sorted(shapes, key=span):
        start, end = span(shape)
        if not bands or start > reach:
            bands.append([])
            reach = end
        bands[-1].append(shape)
        reach = max(reach, end)
    return bands
