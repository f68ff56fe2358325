"""Writing HTML tables as Markdown grids, with their row and column spans resolved."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.tree import attribute, children, integer, text_of

MAX_COLUMN_SPAN = 100
MAX_GROWTH = 100  # repeating spanned cells may make a table this many times longer
MAX_REPEATED_CHARS = 120  # a spanning cell is whole only in its first place
MAX_DATA_CELL_CHARS = 1500  # a longer cell in a table without headers is a page's column

_MARKDOWN_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()\s]*\)")
_GROUPS = ("thead", "tbody", "tfoot")


@dataclass(frozen=True, eq=False)
class HtmlCell:
    """A cell's text and span.

    Cells compare by identity, so a spanning one is recognised in each place that it covers.
    """

    text: str
    is_header: bool = False
    rows: int = 1
    columns: int = 1


HtmlRow = list[HtmlCell]
_GAP = HtmlCell("", is_header=True)


def is_layout(table: Node) -> bool:
    """Return whether a table only arranges blocks on the page, and holds no data."""
    rows = []
    for group in children(table, *_GROUPS):
        for row_node in children(group, "tr"):
            rows.append(_cells(row_node))
    cells = list(chain.from_iterable(rows))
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


def read_grid(table: Node, cell_text: Callable[[Node], str]) -> tuple[list[HtmlRow], bool]:
    """Return the rows, with a spanning cell in each place it covers, and whether all spans fit."""
    groups = sorted(children(table, *_GROUPS), key=lambda group: group.tag == "tfoot")
    rows: list[HtmlRow] = []
    for group in groups:
        nodes = list(children(group, "tr"))
        for index, row in enumerate(nodes):
            rows.append([_cell(node, cell_text(node), len(nodes) - index) for node in _cells(row)])
    grid, complete = _expand_spans(rows)
    return _without_blanks(grid), complete


def as_markdown(grid: list[HtmlRow]) -> str:
    """Return a grid as a Markdown table. Leading rows of one cell become paragraphs above it."""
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
    repeats: dict[HtmlCell, str] = {}
    lines = [_markdown_row(_header(grid[:height], width)), _markdown_row(["---"] * width)]
    for row in grid[height:]:
        lines.append(_markdown_row(_texts(row, width, repeats)))
    return "\n\n".join([*titles, "\n".join(lines)])


def as_lines(grid: list[HtmlRow]) -> str:
    """Return a grid as plain lines, for a table inside a cell, where Markdown allows no table."""
    lines = []
    for row in grid:
        lines.append(" · ".join(cell.text for cell in dict.fromkeys(row)))
    return "\n".join(lines)


def _markdown_row(texts: list[str]) -> str:
    return "| " + " | ".join(text.replace("|", r"\|") for text in texts) + " |"


def _cells(row: Node) -> list[Node]:
    return list(children(row, "td", "th"))


def _cell(node: Node, text: str, rows_left: int) -> HtmlCell:
    """Return the cell for a `<td>` or `<th>`, with its spans kept within bounds."""
    rows = integer(node, "rowspan", 1) or rows_left
    columns = min(integer(node, "colspan", 1), MAX_COLUMN_SPAN)
    return HtmlCell(text, node.tag == "th", max(1, min(rows, rows_left)), max(1, columns))


def _expand_spans(rows: list[HtmlRow]) -> tuple[list[HtmlRow], bool]:
    """Put each cell in every place it covers. Also return whether that fit `MAX_GROWTH`."""
    grid: list[HtmlRow] = [[] for _ in rows]
    budget = MAX_GROWTH * sum(len(cell.text) + 10 for cell in chain.from_iterable(rows))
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


def _without_blanks(grid: list[HtmlRow]) -> list[HtmlRow]:
    """Drop empty rows, and columns in which no text starts."""
    used = set()
    for row in grid:
        for column, cell in enumerate(row):
            starts_here = column == 0 or cell is not row[column - 1]
            if cell.text and starts_here:
                used.add(column)
    rows = []
    for row in grid:
        kept = [cell for column, cell in enumerate(row) if column in used]
        if any(cell.text for cell in kept):
            rows.append(kept)
    return rows


def _header_height(grid: list[HtmlRow]) -> int:
    """Return how many rows form the header. A further row must subdivide the one above it."""
    for height, row in enumerate(grid[1:], 1):
        above = grid[height - 1]
        subdivides = len(set(above)) < len(above) and len(set(row)) > 1
        if not (subdivides and all(cell.is_header or not cell.text for cell in above + row)):
            return height
    return 1


def _header(rows: list[HtmlRow], width: int) -> list[str]:
    """Return one heading for each column, joining stacked ones: "Population / 2020"."""
    columns: list[dict[str, None]] = [{} for _ in range(width)]
    for row in rows:
        for column, cell in zip(columns, row, strict=False):
            column[cell.text] = None
    return [" / ".join(filter(None, column)) for column in columns]


def _texts(row: HtmlRow, width: int, repeats: dict[HtmlCell, str]) -> list[str]:
    """Return a row's texts. A spanning cell is whole at first, then shortened through `repeats`."""
    texts = []
    if len(row) == width and len(set(row)) == 1:  # one cell spans the whole table
        row = row[:1]
    for cell in row:
        texts.append(repeats.get(cell, cell.text))
        if cell.rows * cell.columns > 1 and cell not in repeats:
            repeats[cell] = _shortened(cell.text)
    return texts


def _shortened(text: str) -> str:
    """Return a cell's first words, without URLs, to stand for it where it repeats."""
    words = _MARKDOWN_LINK.sub(r"\1", _MARKDOWN_LINK.sub(r"\1", text))  # a link can hold a picture
    if len(words) > MAX_REPEATED_CHARS:
        return f"{words[:MAX_REPEATED_CHARS].rsplit(' ', 1)[0]} … (same)"
    return words.removeprefix("<br>") or ("(same)" if text else "")
