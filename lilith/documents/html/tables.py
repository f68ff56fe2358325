"""Tables of data as Markdown grids, with their row and column spans resolved."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.tree import attribute, children, integer, text_of

MAX_COLUMN_SPAN = 100
MAX_GROWTH = 100  # repeating spanned cells may make a table this many times longer
MAX_REPEATED_CHARS = 120  # a spanning cell is whole only in its first place
MAX_DATA_CELL_CHARS = 1500  # a longer cell in a table without headers is a page's column

_ADDRESSED = re.compile(r"!?\[([^\[\]]*)\]\([^()\s]*\)")
_GROUPS = ("thead", "tbody", "tfoot")


@dataclass(frozen=True, eq=False)
class Cell:
    text: str
    is_header: bool = False
    rows: int = 1
    columns: int = 1


Row = list[Cell]
_GAP = Cell("", is_header=True)


def is_layout(table: Node) -> bool:
    """Whether the table only arranges blocks on the page."""
    rows = [_cells(row) for group in children(table, *_GROUPS) for row in children(group, "tr")]
    cells = [cell for row in rows for cell in row]
    if all(len(row) < 2 for row in rows):
        return True
    if any(cell.tag == "th" for cell in cells) or any(children(table, "caption", "thead")):
        return False
    if attribute(table, "role") in ("presentation", "none"):
        return True
    if sum(len(row) > 1 for row in rows) > 3:
        return table.css_first("h1") is not None
    return any(
        cell.css_first("table, h1, h2, h3, pre") or len(text_of(cell)) > MAX_DATA_CELL_CHARS
        for cell in cells
    )


def read_grid(table: Node, cell_text: Callable[[Node], str]) -> tuple[list[Row], bool]:
    """The rows, with a spanning cell in each place that it covers, and whether all spans fit."""
    groups = sorted(children(table, *_GROUPS), key=lambda group: group.tag == "tfoot")
    rows: list[Row] = []
    for group in groups:
        nodes = list(children(group, "tr"))
        for index, row in enumerate(nodes):
            rows.append([_cell(node, cell_text(node), len(nodes) - index) for node in _cells(row)])
    grid, complete = _spread(rows)
    return _without_blanks(grid), complete


def as_markdown(grid: list[Row]) -> str:
    titles = []
    for row in grid[:-1]:
        if len(row) < 2 or len(set(row)) > 1:
            break
        titles.append(row[0].text.replace("<br>", "\n"))
    grid = grid[len(titles) :]
    if not grid:
        return ""
    width = max(map(len, grid))
    height = _header_height(grid)
    repeats: dict[Cell, str] = {}
    body = [_texts(row, width, repeats) for row in grid[height:]]
    lines = [_header(grid[:height], width), ["---"] * width, *body]
    table = ("| " + " | ".join(text.replace("|", r"\|") for text in line) + " |" for line in lines)
    return "\n\n".join([*titles, "\n".join(table)])


def as_lines(grid: list[Row]) -> str:
    """For a table inside a cell, where Markdown allows no grid."""
    return "\n".join(" · ".join(cell.text for cell in dict.fromkeys(row)) for row in grid)


def _cells(row: Node) -> list[Node]:
    return list(children(row, "td", "th"))


def _cell(node: Node, text: str, rows_left: int) -> Cell:
    rows = integer(node, "rowspan", 1) or rows_left
    columns = min(integer(node, "colspan", 1), MAX_COLUMN_SPAN)
    return Cell(text, node.tag == "th", max(1, min(rows, rows_left)), max(1, columns))


def _spread(rows: list[Row]) -> tuple[list[Row], bool]:
    grid: list[Row] = [[] for _ in rows]
    budget = MAX_GROWTH * sum(len(cell.text) + 10 for row in rows for cell in row)
    complete = True
    for top, row in enumerate(rows):
        left = 0
        for cell in row:
            while left < len(grid[top]) and grid[top][left] is not _GAP:
                left += 1
            right = left + cell.columns
            for index in range(top, top + cell.rows):
                if index > top and budget < 0:
                    complete = False
                    break
                gaps = [_GAP] * (right - len(grid[index]))
                grid[index] += gaps
                grid[index][left:right] = [cell] * cell.columns
                budget -= len(gaps) + cell.columns * len(cell.text)
    return grid, complete


def _without_blanks(grid: list[Row]) -> list[Row]:
    """Drop empty rows, and columns in which no text starts."""
    used = {
        column
        for row in grid
        for column, cell in enumerate(row)
        if cell.text and (column == 0 or cell is not row[column - 1])
    }
    rows = ([cell for column, cell in enumerate(row) if column in used] for row in grid)
    return [row for row in rows if any(cell.text for cell in row)]


def _header_height(grid: list[Row]) -> int:
    for height, row in enumerate(grid[1:], 1):
        above = grid[height - 1]
        subdivides = len(set(above)) < len(above) and len(set(row)) > 1
        if not (subdivides and all(cell.is_header or not cell.text for cell in above + row)):
            return height
    return 1


def _header(rows: list[Row], width: int) -> list[str]:
    """One line for stacked headers: "Population / 2020"."""
    columns: list[dict[str, None]] = [{} for _ in range(width)]
    for row in rows:
        for column, cell in zip(columns, row, strict=False):
            column[cell.text] = None
    return [" / ".join(filter(None, column)) for column in columns]


def _texts(row: Row, width: int, repeats: dict[Cell, str]) -> list[str]:
    texts = []
    for cell in row[:1] if len(row) == width and len(set(row)) == 1 else row:
        texts.append(repeats.get(cell, cell.text))
        if cell.rows * cell.columns > 1 and cell not in repeats:
            repeats[cell] = _brief(cell.text)
    return texts


def _brief(text: str) -> str:
    """Enough to know a cell by: its first words, without addresses."""
    words = _ADDRESSED.sub(r"\1", _ADDRESSED.sub(r"\1", text))  # a link can hold a picture
    if len(words) > MAX_REPEATED_CHARS:
        return f"{words[:MAX_REPEATED_CHARS].rsplit(' ', 1)[0]} … (same)"
    return words.removeprefix("<br>") or ("(same)" if text else "")
