"""Reading order for a PDF page.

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

# MERGED columns: The columns of a PDF's table, which the file knows only as text that lines up.
#
# No one row need show every column, and a heading need not stand right over its values.

Column = dict[int, list[str]]  # its texts by the number of their row, nearly always one for each


def find_columns(rows: list[Row], fullest: Row) -> list[Column]:
    """Start from the fullest row. A cell that stands under none of its cells adds a column."""
    spans = list(fullest)  # for each column, the cell that says where it lies
    ends = [span.right for span in spans]
    for row in rows:
        for cell in row if len(row) > 1 else ():
            place = bisect_right(ends, cell.left)
            if place == len(spans) or spans[place].left >= cell.right:
                spans.insert(place, cell)
                ends.insert(place, cell.right)
    columns: list[Column] = [{} for _ in spans]
    for number, row in enumerate(rows):
        place = 0
        for cell in row:
            place = max(place, _place(cell, spans, ends))
            columns[place].setdefault(number, []).append(cell.text)
    columns = [column for column in columns if column]
    return columns if len(spans) == len(fullest) else _under_headings(columns)


def _place(cell: Fragment, spans: Row, ends: list[float]) -> int:
    """The column that the cell lies over, or the one most under it if there are several."""
    first = last = min(bisect_right(ends, cell.left), len(spans) - 1)
    while last + 1 < len(spans) and spans[last + 1].left < cell.right:
        last += 1
    if first == last:
        return first
    return max(range(first, last + 1), key=lambda place: cell.overlap(spans[place]))


def _under_headings(columns: list[Column]) -> list[Column]:
    """Join values to a heading that stands beside them rather than over them.

    Numbers set flush right are nearer to the next heading than to their own, so distance cannot
    say on which side the headings are. The side that leaves the fewest columns does.
    """
    left_first = _join_right(_join_left(columns))
    right_first = _join_left(_join_right(columns))
    return min(left_first, right_first, key=len)


def _join_left(columns: list[Column]) -> list[Column]:
    """Join each column to the one on its left, if that starts higher and they share no row."""
    joined = columns[:1]
    for column in columns[1:]:
        if min(joined[-1]) < min(column) and joined[-1].keys().isdisjoint(column):
            joined[-1] = joined[-1] | column
        else:
            joined.append(column)
    return joined


def _join_right(columns: list[Column]) -> list[Column]:
    return _join_left(columns[::-1])[::-1]


# MERGED tables: A PDF's rows as lines, with a tab for each column so that empty cells keep their places.

WIDE_GAP = 2.5  # in line heights, from one line's middle to the next


def write_rows(rows: list[Row]) -> str:
    lines: list[str] = []
    above = None
    for part in _parts(rows):
        if above and _are_apart(above, part[0]):
            lines.append("")
        lines += _table_lines(part) if len(part[0]) > 1 else [part[0][0].text]
        above = part[-1]
    return "\n".join(lines)


def _parts(rows: list[Row]) -> Iterator[list[Row]]:
    """Tables, and each line between them. A table goes on past a row that has only one cell."""
    table: _Table | None = None
    lone: list[Row] = []
    for row in rows:
        if len(row) == 1:
            lone.append(row)
            continue
        if table and table.goes_on(lone, row):
            table.add(lone, row)
        else:
            yield from [table.rows] if table else []
            yield from ([line] for line in lone)
            table = _Table(row)
        lone = []
    yield from [table.rows] if table else []
    yield from ([line] for line in lone)


class _Table:
    def __init__(self, first: Row) -> None:
        self.rows, self.fullest = [first], first
        self.edges: set[tuple[str, int]] = set()
        self.rows_in_edges = 0

    def add(self, lone: list[Row], row: Row) -> None:
        self.rows += [*lone, row]
        if len(row) > len(self.fullest):
            self.fullest = row

    def goes_on(self, lone: list[Row], row: Row) -> bool:
        """Whether the row belongs to this table, after the rows of one cell that lie between."""
        if lone:
            return all(_spanned(cell, self.fullest) < 2 for (cell,) in lone) and self.lines_up(row)
        above = self.rows[-1]
        if not _are_apart(above, row) or _share_columns(above, row):
            return True
        is_under_headings = len(self.rows) == 1 and len(above) > 2
        return is_under_headings or self.lines_up(row)

    def lines_up(self, row: Row) -> bool:
        """Whether most of its cells are flush with, or centred under, a cell of the table."""
        for earlier in self.rows[self.rows_in_edges :]:
            self.edges.update(edge for cell in earlier for edge in _edges(cell))
        self.rows_in_edges = len(self.rows)
        near = (
            {(side, x + slack) for side, x in _edges(cell) for slack in (-1, 0, 1)} for cell in row
        )
        return 2 * sum(not self.edges.isdisjoint(edges) for edges in near) > len(row)


def _edges(cell: Fragment) -> list[tuple[str, int]]:
    left, right = cell.left, cell.right
    return [("left", round(left)), ("middle", round((left + right) / 2)), ("right", round(right))]


def _are_apart(above: Row, below: Row) -> bool:
    return below[0].y - above[0].y > WIDE_GAP * max(above[0].height, below[0].height)


def _spanned(cell: Fragment, row: Row) -> int:
    return sum(cell.left < other.right and other.left < cell.right for other in row)


def _share_columns(one: Row, other: Row) -> bool:
    """Whether each cell of the shorter row stands over or under exactly one of the longer."""
    shorter, longer = sorted((one, other), key=len)
    return all(_spanned(cell, longer) == 1 for cell in shorter)


def _table_lines(rows: list[Row]) -> list[str]:
    fullest = max(rows, key=len)
    rows = [_parted(row, fullest) for row in rows]
    lines: list[list[str]] = [[] for _ in rows]
    for place, column in enumerate(find_columns(rows, fullest)):
        for number, texts in column.items():
            lines[number] += [""] * (place - len(lines[number])) + texts
    return ["\t".join(line) for line in lines]


def _parted(row: Row, fullest: Row) -> Row:
    """Text that fills its cell runs into the next. Part it where that makes the row whole."""
    if len(row) != len(fullest) - 1 or len(row) < 2:
        return row
    for place, (fragment, column) in enumerate(zip(row, fullest[1:], strict=True)):
        near = fragment.height / 10
        flush_right = abs(fragment.right - column.right) < near
        if fragment.left > fullest[place].right or fragment.overlap(column) <= 0:
            continue
        for spaces, left in reversed(fragment.seams):
            if abs(left - column.left) < near or (flush_right and left > fullest[place].right):
                words = fragment.text.split(" ")
                first = replace(fragment, text=" ".join(words[:spaces]), right=left)
                second = replace(fragment, text=" ".join(words[spaces:]), left=left)
                return [*row[:place], first, second, *row[place + 1 :]]
    return row


# MERGED layout: Reading order for a PDF page.
#
# Prose is nearly always drawn in the order in which it is read, column by column. Tables are drawn in
# any order. So the page is cut into blocks where the drawing moves to another column of prose, and
# within a block everything at one height is one row.

MIN_PROSE_LINES = 3
MIN_PROSE_WIDTH = 8  # in line heights
MAX_CELL_LINES = 6


def lay_out(fragments: list[Fragment]) -> str:
    if is_mostly_right_to_left("".join(fragment.text for fragment in fragments)):
        # Seen in a mirror, the page has its first column on the left like any other.
        fragments = [replace(f, left=-f.right, right=-f.left, seams=[]) for f in fragments]
    return "\n\n".join(write_rows(_rows(_join_wrapped(block))) for block in _blocks(fragments))


def _descents(fragments: list[Fragment]) -> list[list[Fragment]]:
    """Cut wherever the drawing goes back up the page."""
    descents = [fragments[:1]]
    for previous, fragment in pairwise(fragments):
        if fragment.y < previous.y - previous.height:
            descents.append([])
        descents[-1].append(fragment)
    return descents


def _blocks(fragments: list[Fragment]) -> list[list[Fragment]]:
    """A descent starts a block if it or the block so far is prose where they stand side by side."""
    blocks: list[list[Fragment]] = [[]]
    top = bottom = fragments[0].y
    prose: list[float] = []
    for descent in _descents(fragments):
        start, end, height = descent[0].y, descent[-1].y, descent[0].height
        own = sorted(fragment.y for fragment in descent if _continues_sentence(fragment))
        low, high = max(top, start) - height, min(bottom, end) + height
        lines = sum(bisect_right(ys, high) - bisect_left(ys, low) for ys in (prose, own))
        if blocks[-1] and lines >= max(MIN_PROSE_LINES, (high - low) / height / 10):
            blocks.append([])
            top, bottom, prose = start, end, []
        blocks[-1] += descent
        top, bottom = min(top, start), max(bottom, end)
        for y in own:
            insort(prose, y)
    return blocks


def _continues_sentence(fragment: Fragment) -> bool:
    first = fragment.text[0]
    wide = fragment.right - fragment.left > MIN_PROSE_WIDTH * fragment.height
    return wide and first.isalpha() and not first.isupper()


def _stacks(block: list[Fragment]) -> list[list[Fragment]]:
    """Runs of worded lines, each drawn right after the last and tight beneath it."""
    stacks = [block[:1]]
    for above, below in pairwise(block):
        if not (
            0.5 < (below.y - above.y) / above.height < 1.45
            and abs(below.height - above.height) < above.height / 10
            and above.overlap(below) > 0
            and all(any(map(str.isalpha, line.text)) for line in (above, below))
        ):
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
            left, right = min(line.left for line in stack), max(line.right for line in stack)
            cell = Fragment(" ".join(line.text for line in stack), left, right, y, height)
            if len(beside) == 1 and all(cell.overlap(other) <= 0 for other in beside[0]):
                stack, cell.y = [cell], beside[0][0].y
            elif not beside and _all_wrap(lengths[round(y)]):
                stack = [cell]
        joined += stack
    return joined


def _all_wrap(lengths: list[int]) -> bool:
    """Whether level stacks are a row's cells. Longer ones of equal length are a table's columns."""
    return (
        len(lengths) > 1
        and max(lengths) <= MAX_CELL_LINES
        and (max(lengths) == 2 or len(set(lengths)) > 1)
    )


def _rows(fragments: list[Fragment]) -> list[Row]:
    rows: list[Row] = []
    for fragment in sorted(fragments, key=lambda fragment: fragment.y):
        # The smaller height decides, or one large letter would gather several lines into a row.
        if rows and fragment.y - rows[-1][0].y < min(fragment.height, rows[-1][0].height) / 2:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda fragment: fragment.left) for row in rows]
