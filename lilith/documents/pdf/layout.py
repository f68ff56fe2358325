"""Put a PDF page's fragments in reading order, and line up the columns of its tables.

Prose is nearly always drawn in the order in which it is read, column by column. Tables are drawn in
any order. So the page is cut into blocks where the drawing moves to another column of prose, and
within a block everything at one height is one row.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from lilith.documents.pdf.glyphs import Fragment, Row, is_mostly_right_to_left

# A column's texts by the number of their row. There is nearly always one text for each row.
_TableColumn = dict[int, list[str]]

WIDE_GAP = 2.5  # in line heights, from one line's middle to the next

MIN_PROSE_LINES = 3
MIN_PROSE_WIDTH = 8  # in line heights
MAX_CELL_LINES = 6


class _PdfTable:
    """The rows gathered so far into one table, and the edges of their cells."""

    def __init__(self, first: Row) -> None:
        self.rows = [first]
        self.fullest = first
        self.edges: set[tuple[str, int]] = set()
        self.rows_in_edges = 0

    def add(self, lone: list[Row], row: Row) -> None:
        """Add a row, after the one-cell rows that came before it."""
        self.rows += [*lone, row]
        if len(row) > len(self.fullest):
            self.fullest = row

    def goes_on(self, lone: list[Row], row: Row) -> bool:
        """Return whether a row continues this table, given the one-cell rows between them."""
        if lone:
            return all(
                _count_overlaps(cell, self.fullest) < 2 for (cell,) in lone
            ) and self.lines_up(row)
        above = self.rows[-1]
        if not _are_apart(above, row) or _share_columns(above, row):
            return True
        is_under_headings = len(self.rows) == 1 and len(above) > 2
        return is_under_headings or self.lines_up(row)

    def lines_up(self, row: Row) -> bool:
        """Return whether most of a row's cells are flush with, or centred under, a cell above."""
        for earlier in self.rows[self.rows_in_edges :]:
            for cell in earlier:
                self.edges.update(_edges(cell))
        self.rows_in_edges = len(self.rows)
        aligned = 0
        for cell in row:
            near: set[tuple[str, int]] = set()
            for side, x in _edges(cell):
                near.update([(side, x - 1), (side, x), (side, x + 1)])
            if not self.edges.isdisjoint(near):
                aligned += 1
        return 2 * aligned > len(row)


def lay_out(fragments: list[Fragment]) -> str:
    """Return the text of a page's fragments in reading order, with tabs between cells."""
    if is_mostly_right_to_left("".join(fragment.text for fragment in fragments)):
        # Seen in a mirror, the page has its first column on the left like any other.
        fragments = [replace(f, left=-f.right, right=-f.left, seams=[]) for f in fragments]
    texts = []
    for block in _blocks(fragments):
        rows = _rows(_join_wrapped(block))
        texts.append(_write_rows(rows))
    return "\n\n".join(texts)


def _find_columns(rows: list[Row], fullest: Row) -> list[_TableColumn]:
    """Return a table's columns, which the file knows only as text that lines up.

    No one row need show every column. So this starts from the fullest row, and a cell that stands
    under none of its cells adds a column.
    """
    spans = list(fullest)  # for each column, the cell that says where it lies
    ends = [span.right for span in spans]
    for row in rows:
        if len(row) < 2:
            continue
        for cell in row:
            place = bisect_right(ends, cell.left)
            if place == len(spans) or spans[place].left >= cell.right:
                spans.insert(place, cell)
                ends.insert(place, cell.right)
    columns: list[_TableColumn] = [{} for _ in spans]
    for number, row in enumerate(rows):
        place = 0
        for cell in row:
            place = max(place, _column_index(cell, spans, ends))
            columns[place].setdefault(number, []).append(cell.text)
    columns = list(filter(None, columns))
    return columns if len(spans) == len(fullest) else _join_to_headings(columns)


def _column_index(cell: Fragment, spans: Row, ends: list[float]) -> int:
    """Return the index of the column that a cell overlaps most."""
    first = last = min(bisect_right(ends, cell.left), len(spans) - 1)
    while last + 1 < len(spans) and spans[last + 1].left < cell.right:
        last += 1
    if first == last:
        return first
    return max(range(first, last + 1), key=lambda place: cell.overlap(spans[place]))


def _join_to_headings(columns: list[_TableColumn]) -> list[_TableColumn]:
    """Join values to a heading that stands beside them rather than over them.

    Numbers set flush right are nearer to the next heading than to their own, so distance cannot
    say on which side the headings are. The side that leaves the fewest columns does.
    """
    left_first = _join_right(_join_left(columns))
    right_first = _join_left(_join_right(columns))
    return min(left_first, right_first, key=len)


def _join_left(columns: list[_TableColumn]) -> list[_TableColumn]:
    """Join each column to the one on its left, if that starts higher and they share no row."""
    joined = columns[:1]
    for column in columns[1:]:
        if min(joined[-1]) < min(column) and joined[-1].keys().isdisjoint(column):
            joined[-1] = joined[-1] | column
        else:
            joined.append(column)
    return joined


def _join_right(columns: list[_TableColumn]) -> list[_TableColumn]:
    """Join each column to the one on its right, if that starts higher and they share no row."""
    return _join_left(columns[::-1])[::-1]


def _write_rows(rows: list[Row]) -> str:
    """Return rows as lines, with a tab for each column so that empty cells keep their places."""
    lines: list[str] = []
    above = None
    for part in _tables_and_lines(rows):
        if above and _are_apart(above, part[0]):
            lines.append("")
        lines += _table_lines(part) if len(part[0]) > 1 else [part[0][0].text]
        above = part[-1]
    return "\n".join(lines)


def _tables_and_lines(rows: list[Row]) -> Iterator[list[Row]]:
    """Yield each table, and each line between tables, as a list of rows.

    A table can continue past a row that has only one cell.
    """
    table: _PdfTable | None = None
    lone: list[Row] = []
    for row in rows:
        if len(row) == 1:
            lone.append(row)
            continue
        if table and table.goes_on(lone, row):
            table.add(lone, row)
        else:
            if table:
                yield table.rows
            for line in lone:
                yield [line]
            table = _PdfTable(row)
        lone = []
    if table:
        yield table.rows
    for line in lone:
        yield [line]


def _edges(cell: Fragment) -> list[tuple[str, int]]:
    """Return the rounded positions of a cell's left edge, middle and right edge."""
    left, right = cell.left, cell.right
    return [("left", round(left)), ("middle", round((left + right) / 2)), ("right", round(right))]


def _are_apart(above: Row, below: Row) -> bool:
    """Return whether there is a wide vertical gap between two rows."""
    return below[0].y - above[0].y > WIDE_GAP * max(above[0].height, below[0].height)


def _count_overlaps(cell: Fragment, row: Row) -> int:
    """Return how many of a row's cells stand over or under a cell."""
    return sum(cell.left < other.right and other.left < cell.right for other in row)


def _share_columns(one: Row, other: Row) -> bool:
    """Return whether each cell of the shorter row lines up with exactly one of the longer."""
    shorter, longer = sorted((one, other), key=len)
    return all(_count_overlaps(cell, longer) == 1 for cell in shorter)


def _table_lines(rows: list[Row]) -> list[str]:
    """Return a table's rows as tab-separated lines."""
    fullest = max(rows, key=len)
    rows = [_split_joined_cell(row, fullest) for row in rows]
    lines: list[list[str]] = [[] for _ in rows]
    for place, column in enumerate(_find_columns(rows, fullest)):
        for number, texts in column.items():
            lines[number] += [""] * (place - len(lines[number])) + texts
    return ["\t".join(line) for line in lines]


def _split_joined_cell(row: Row, fullest: Row) -> Row:
    """Split a fragment that runs across two columns, if its row is one cell short."""
    if len(row) != len(fullest) - 1 or len(row) < 2:
        return row
    for place, (fragment, column) in enumerate(zip(row, fullest[1:], strict=True)):
        near = fragment.height / 10
        flush_right = abs(fragment.right - column.right) < near
        if fragment.left > fullest[place].right or fragment.overlap(column) <= 0:
            continue
        for spaces, left in reversed(fragment.seams):
            starts_column = abs(left - column.left) < near
            ends_column = flush_right and left > fullest[place].right
            if starts_column or ends_column:
                words = fragment.text.split(" ")
                first = replace(fragment, text=" ".join(words[:spaces]), right=left)
                second = replace(fragment, text=" ".join(words[spaces:]), left=left)
                return [*row[:place], first, second, *row[place + 1 :]]
    return row


def _downward_runs(fragments: list[Fragment]) -> list[list[Fragment]]:
    """Split the fragments wherever the drawing goes back up the page."""
    runs = [fragments[:1]]
    for previous, fragment in pairwise(fragments):
        if fragment.y < previous.y - previous.height:
            runs.append([])
        runs[-1].append(fragment)
    return runs


def _blocks(fragments: list[Fragment]) -> list[list[Fragment]]:
    """Split the fragments into blocks, each to be read from top to bottom.

    A downward run starts a new block if it or the block so far is prose where they stand side by
    side.
    """
    blocks: list[list[Fragment]] = [[]]
    top = bottom = fragments[0].y
    prose: list[float] = []
    for run in _downward_runs(fragments):
        start, end = run[0].y, run[-1].y
        height = run[0].height
        own = sorted(fragment.y for fragment in run if _continues_sentence(fragment))
        low, high = max(top, start) - height, min(bottom, end) + height
        lines = _count_between(prose, low, high) + _count_between(own, low, high)
        if blocks[-1] and lines >= max(MIN_PROSE_LINES, (high - low) / height / 10):
            blocks.append([])
            top, bottom = start, end
            prose = []
        blocks[-1] += run
        top, bottom = min(top, start), max(bottom, end)
        for y in own:
            insort(prose, y)
    return blocks


def _count_between(ordered: list[float], low: float, high: float) -> int:
    return bisect_right(ordered, high) - bisect_left(ordered, low)


def _continues_sentence(fragment: Fragment) -> bool:
    """Return whether a fragment is a wide line of prose that starts in mid-sentence."""
    first = fragment.text[0]
    wide = fragment.right - fragment.left > MIN_PROSE_WIDTH * fragment.height
    return wide and first.isalpha() and not first.isupper()


def _stacks(block: list[Fragment]) -> list[list[Fragment]]:
    """Group lines of words that are each drawn right after the last and tight beneath it."""
    stacks = [block[:1]]
    for above, below in pairwise(block):
        is_stacked = (
            0.5 < (below.y - above.y) / above.height < 1.45
            and abs(below.height - above.height) < above.height / 10
            and above.overlap(below) > 0
            and any(map(str.isalpha, above.text))
            and any(map(str.isalpha, below.text))
        )
        if not is_stacked:
            stacks.append([])
        stacks[-1].append(below)
    return stacks


def _join_wrapped(block: list[Fragment]) -> list[Fragment]:
    """Make one fragment of each cell that wraps, so that its row stays on one line."""
    stacks = _stacks(block)
    rows = _rows([stack[0] for stack in stacks if len(stack) == 1])
    levels = [row[0].y for row in rows]
    lengths = defaultdict(list)
    for stack in stacks:
        lengths[round(stack[0].y)].append(len(stack))
    joined = []
    for stack in stacks:
        if 1 < len(stack) <= MAX_CELL_LINES:
            y, height = stack[0].y, stack[0].height
            low, high = y - height / 2, stack[-1].y + height / 2
            beside = rows[bisect_left(levels, low) : bisect_right(levels, high)]
            left = min(line.left for line in stack)
            right = max(line.right for line in stack)
            cell = Fragment(" ".join(line.text for line in stack), left, right, y, height)
            if len(beside) == 1 and all(cell.overlap(other) <= 0 for other in beside[0]):
                cell.y = beside[0][0].y
                stack = [cell]
            elif not beside and _all_wrap(lengths[round(y)]):
                stack = [cell]
        joined += stack
    return joined


def _all_wrap(lengths: list[int]) -> bool:
    """Return whether stacks of these lengths, side by side, are the wrapped cells of one row.

    Stacks of equal length over two lines are taken to be a table's columns instead.
    """
    if len(lengths) < 2 or max(lengths) > MAX_CELL_LINES:
        return False
    return max(lengths) == 2 or len(set(lengths)) > 1


def _rows(fragments: list[Fragment]) -> list[Row]:
    """Group fragments by height into rows, each sorted from left to right."""
    rows: list[Row] = []
    for fragment in sorted(fragments, key=lambda fragment: fragment.y):
        # The smaller height decides, or one large letter would gather several lines into a row.
        if rows and fragment.y - rows[-1][0].y < min(fragment.height, rows[-1][0].height) / 2:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda fragment: fragment.left) for row in rows]
