"""Put a PDF page's fragments in reading order, and line up the columns of its tables.

Prose is nearly always drawn in the order in which it is read, column by column. Tables are drawn in
any order. So the page is cut into blocks where the drawing moves to another column of prose, and
within a block everything at one height is one row.
"""

import re
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from lilith.documents.pdf.glyphs import Fragment, Row, is_mostly_right_to_left

# A column's texts by the number of their row. There is nearly always one text for each row.
_TableColumn = dict[int, list[str]]
Part = list[Row]  # a table, or one line outside any table

WIDE_GAP = 2.5  # in line heights, from one line's middle to the next

MIN_PROSE_LINES = 3
MIN_PROSE_WIDTH = 8  # in line heights
MAX_CELL_LINES = 6
MAX_HEADING_ROWS = 5
MAX_SECTION_LABELS = 3  # between a table's headings and its first values

YEAR = re.compile(r"(?:19|20)\d\d")
_CURRENCY_SIGNS = frozenset("$€£¥₹")
_ENDS_WITH_COLON = re.compile(r": ?(?:\(\w\))?$")  # a footnote's mark may follow
_FIGURE = re.compile(r"[-−–+(~$€£¥₹ ]*+(\d[\d,.'’ ]*+)[%)~$€£¥₹* ]*+(?:\^\S+|[a-z]{1,3})?")


@dataclass
class Preamble:
    """What to write above one part of a page: whole lines, and then headings in its columns."""

    part: Part
    lines: list[str]
    headings: list[Row]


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
        if self.heads(lone, row) or self.resumes(lone, row):
            return True
        is_note = len(row) == 2 and _count_overlaps(row[1], self.fullest) > 2
        if is_note and has_figures(self.rows[-1]):
            return False
        if lone:
            return all(
                _count_overlaps(cell, self.fullest) < 2 for (cell,) in lone
            ) and self.lines_up(row)
        above = self.rows[-1]
        if not _are_apart(above, row) or _share_columns(above, row):
            return True
        is_under_headings = len(self.rows) == 1 and len(above) > 2
        return is_under_headings or self.lines_up(row)

    def heads(self, lone: list[Row], row: Row) -> bool:
        """Return whether the table so far is only the headings of this row of figures.

        Headings are often centred over columns that are set flush right, so no edges line up.
        """
        if len(self.rows) > MAX_HEADING_ROWS or len(lone) > MAX_SECTION_LABELS:
            return False
        if any(map(has_figures, self.rows)) or not has_figures(row):
            return False
        headings = self.rows[-1]
        if len(headings) > len(row) or headings[1].left < row[0].right:
            return False
        if any(_are_apart(above, below) for above, below in pairwise([headings, *lone, row])):
            return False
        if any(label.right > headings[1].left for (label,) in lone):
            return False
        return all(_is_near_any(heading, row[1:]) for heading in headings[1:])

    def resumes(self, lone: list[Row], row: Row) -> bool:
        """Return whether a row's figures go on in the same columns after a section's label."""
        if len(lone) != 1 or not _ENDS_WITH_COLON.search(lone[0][0].text):
            return False
        above, label = self.rows[-1], lone[0]
        if _are_apart(above, label) or label[0].right > row[1].left:
            return False
        return has_figures(above) and has_figures(row) and _share_columns(above, row)

    def lines_up(self, row: Row) -> bool:
        """Return whether most of a row's cells are flush with, or centred under, a cell above."""
        for earlier in self.rows[self.rows_in_edges :]:
            for cell in earlier:
                self.edges.update(edges(cell))
        self.rows_in_edges = len(self.rows)
        aligned = 0
        for cell in row:
            near: set[tuple[str, int]] = set()
            for side, x in edges(cell):
                near.update([(side, x - 1), (side, x), (side, x + 1)])
            if not self.edges.isdisjoint(near):
                aligned += 1
        return 2 * aligned > len(row)


def lay_out(fragments: list[Fragment]) -> str:
    """Return the text of a page's fragments in reading order, with tabs between cells."""
    return "\n\n".join(map(write_block, arrange(fragments)))


def arrange(fragments: list[Fragment]) -> list[list[Part]]:
    """Return a page's blocks in reading order, each as its tables and other lines."""
    if is_mostly_right_to_left("".join(fragment.text for fragment in fragments)):
        # Seen in a mirror, the page has its first column on the left like any other.
        fragments = [replace(f, left=-f.right, right=-f.left, seams=[]) for f in fragments]
    blocks = []
    for block in _blocks(fragments):
        rows = group_rows(_join_wrapped(block))
        blocks.append(list(_tables_and_lines(rows)))
    return blocks


def write_block(parts: list[Part], preamble: Preamble | None = None) -> str:
    """Return a block's lines, with a tab for each column so that empty cells keep their places."""
    lines: list[str] = []
    above = None
    for part in parts:
        if above and _are_apart(above, part[0]):
            lines.append("")
        above = part[-1]
        rows = part
        if preamble and part is preamble.part:
            lines += preamble.lines
            rows = preamble.headings + part
        if len(rows) > 1 or len(rows[0]) > 1:
            lines += _table_lines(rows)
        else:
            lines.append(rows[0][0].text)
    return "\n".join(lines)


def is_figure(cell: Fragment) -> bool:
    """Return whether a cell holds just a number, other than a year, which may be a heading."""
    found = _FIGURE.fullmatch(cell.text)
    return found is not None and not YEAR.fullmatch(found[1].strip())


def has_figures(row: Row) -> bool:
    """Return whether any cell after a row's first is a figure."""
    return any(map(is_figure, row[1:]))


def _is_near_any(heading: Fragment, cells: Row) -> bool:
    """Return whether a heading stands over one of the cells, or nearly so."""
    return any(heading.overlap(cell) > -2 * heading.height for cell in cells)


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
        if len(row) == 1 and _is_label(row[0], spans):
            columns[0][number] = [row[0].text]
            continue
        for cell in row:
            place = max(place, _column_index(cell, spans, ends))
            columns[place].setdefault(number, []).append(cell.text)
    columns = list(filter(None, columns))
    if len(spans) > len(fullest):
        columns = _join_to_headings(columns)
    _move_headings_off_signs(columns)
    return columns


def _is_label(cell: Fragment, spans: Row) -> bool:
    """Return whether a row's only cell stands left of a table's second column, and has words."""
    return cell.right < spans[1].left and any(map(str.isalpha, cell.text))


def _move_headings_off_signs(columns: list[_TableColumn]) -> None:
    """Move the headings of a column of currency signs to the amounts on its right."""
    for signs, amounts in pairwise(columns):
        others = [number for number in signs if signs[number][0] not in _CURRENCY_SIGNS]
        if not others or len(others) == len(signs):
            continue
        first_sign = min(signs.keys() - others)
        if max(others) < first_sign and amounts.keys().isdisjoint(others):
            for number in others:
                amounts[number] = signs.pop(number)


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


def _tables_and_lines(rows: list[Row]) -> Iterator[Part]:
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


def edges(cell: Fragment) -> list[tuple[str, int]]:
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
        own = sorted(fragment.y for fragment in run if continues_sentence(fragment))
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


def continues_sentence(fragment: Fragment) -> bool:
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
    rows = group_rows([stack[0] for stack in stacks if len(stack) == 1])
    levels = [row[0].y for row in rows]
    label_ends = sorted(row[0].right for row in rows if has_figures(row))
    lengths = defaultdict(list)
    for stack in stacks:
        lengths[round(stack[0].y)].append(len(stack))
    joined = []
    for stack in stacks:
        if 1 < len(stack) <= MAX_CELL_LINES:
            y, height = stack[0].y, stack[0].height
            low, high = y - height / 2, stack[-1].y + height / 2
            beside = rows[bisect_left(levels, low) : bisect_right(levels, high)]
            cell = _as_one_cell(stack)
            if len(beside) == 1 and all(cell.overlap(other) <= 0 for other in beside[0]):
                sections = _count_section_lines(stack, beside[0], label_ends)
                joined += stack[:sections]
                cell = _as_one_cell(stack[sections:])
                cell.y = beside[0][0].y
                stack = [cell]
            elif not beside and _all_wrap(lengths[round(y)]):
                stack = [cell]
        joined += stack
    return joined


def _as_one_cell(lines: list[Fragment]) -> Fragment:
    """Return the lines of a wrapped cell as one fragment, at the height of the first."""
    left = min(line.left for line in lines)
    right = max(line.right for line in lines)
    text = " ".join(line.text for line in lines)
    return Fragment(text, left, right, lines[0].y, lines[0].height)


def _count_section_lines(stack: list[Fragment], values: Row, label_ends: list[float]) -> int:
    """Return how many of the lines left of a row's values are the titles of sections above it.

    A title ends with a colon, or stops although the next line's first word had room beside it.
    `label_ends` are the sorted right edges of the other rows' labels, which show that room.
    """
    first_value = values[0]
    if first_value.left < stack[0].right or not any(map(is_figure, values)):
        return 0
    shorter = bisect_left(label_ends, first_value.left)
    room = max(line.right for line in stack)
    if shorter:
        room = max(room, label_ends[shorter - 1])
    count = 0
    for number, (above, below) in enumerate(pairwise(stack), 1):
        if above.y > first_value.y - 0.75 * above.height:
            break
        word_share = (len(below.text.split(" ")[0]) + 2) / len(below.text)
        had_room = above.right + word_share * (below.right - below.left) < room
        if _ENDS_WITH_COLON.search(above.text) or (had_room and below.text[0].isupper()):
            count = number
    return count


def _all_wrap(lengths: list[int]) -> bool:
    """Return whether stacks of these lengths, side by side, are the wrapped cells of one row.

    Stacks of equal length over two lines are taken to be a table's columns instead.
    """
    if len(lengths) < 2 or max(lengths) > MAX_CELL_LINES:
        return False
    return max(lengths) == 2 or len(set(lengths)) > 1


def group_rows(fragments: list[Fragment]) -> list[Row]:
    """Group fragments by height into rows, each sorted from left to right."""
    rows: list[Row] = []
    for fragment in sorted(fragments, key=lambda fragment: fragment.y):
        # The smaller height decides, or one large letter would gather several lines into a row.
        if rows and fragment.y - rows[-1][0].y < min(fragment.height, rows[-1][0].height) / 2:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda fragment: fragment.left) for row in rows]
