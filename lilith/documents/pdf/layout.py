"""Reading order for a PDF page.

Prose is nearly always drawn in the order in which it is read, column by column. Tables are drawn in
any order. So the page is cut into blocks where the drawing moves to another column of prose, and
within a block everything at one height is one row.
"""

from bisect import bisect_left, bisect_right, insort
from itertools import groupby, pairwise

from lilith.documents.pdf.fragments import Fragment

MIN_PROSE_LINES = 3
MIN_PROSE_WIDTH = 8  # in line heights
MAX_CELL_LINES = 6

Row = list[Fragment]


def lay_out(fragments: list[Fragment]) -> str:
    return "\n\n".join(_write(_rows(_join_wrapped(block))) for block in _blocks(fragments))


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
            and _overlap(above, below) > 0
            and all(any(map(str.isalpha, line.text)) for line in (above, below))
        ):
            stacks.append([])
        stacks[-1].append(below)
    return stacks


def _join_wrapped(block: list[Fragment]) -> list[Fragment]:
    """A short stack with just one row of single lines beside it is a wrapped cell of that row."""
    stacks = _stacks(block)
    rows = _rows([stack[0] for stack in stacks if len(stack) == 1])
    levels = [row[0].y for row in rows]
    joined = []
    for stack in stacks:
        if 1 < len(stack) <= MAX_CELL_LINES:
            height = stack[0].height
            low, high = stack[0].y - height / 2, stack[-1].y + height / 2
            beside = rows[bisect_left(levels, low) : bisect_right(levels, high)]
            if len(beside) == 1:
                left, right = min(line.left for line in stack), max(line.right for line in stack)
                text = " ".join(line.text for line in stack)
                cell = Fragment(text, left, right, beside[0][0].y, height)
                if all(_overlap(cell, other) <= 0 for other in beside[0]):
                    stack = [cell]
        joined += stack
    return joined


def _rows(fragments: list[Fragment]) -> list[Row]:
    rows: list[Row] = []
    for fragment in sorted(fragments, key=lambda fragment: fragment.y):
        # The smaller height decides, or one large letter would gather several lines into a row.
        if rows and fragment.y - rows[-1][0].y < min(fragment.height, rows[-1][0].height) / 2:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda fragment: fragment.left) for row in rows]


def _write(rows: list[Row]) -> str:
    lines: list[str] = []
    for is_table, group in groupby(rows, key=lambda row: len(row) > 1):
        run = list(group)
        if is_table:
            fullest = max(run, key=len)
            lines += ["\t".join(_cells(row, fullest)) for row in run]
            continue
        lines.append(run[0][0].text)
        for (above,), (below,) in pairwise(run):
            apart = below.y - above.y > 2.5 * max(above.height, below.height)
            lines.append("\n" * apart + below.text)
    return "\n".join(lines)


def _cells(row: Row, fullest: Row) -> list[str]:
    """A row's texts, with an empty one for each column of the table's fullest row that it skips."""
    borders = [(before.right + after.left) / 2 for before, after in pairwise(fullest)]
    cells: list[str] = []
    for fragment in row:
        column = bisect_left(borders, (fragment.left + fragment.right) / 2)
        if column < len(cells) or len(row) == len(fullest):
            return [fragment.text for fragment in row]
        cells += [""] * (column - len(cells)) + [fragment.text]
    return cells


def _overlap(one: Fragment, other: Fragment) -> float:
    return min(one.right, other.right) - max(one.left, other.left)
