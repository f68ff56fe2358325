"""Reading an answer as sentences and table rows, each with its citation markers and figures."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from lilith.audit.figures import Figure, claimed_figures
from lilith.audit.text import blanked, is_row, sentences
from lilith.core.urls import LINK_TARGET, URL

MAX_RANGE = 50

_NUMBERS = r"\^?\d{1,3}(?: ?[-–,;，、] ?\^?\d{1,3})*+"
MARKER = re.compile(
    rf"\\?[\[【［](?:(?:sources?|ref\.?) )?(?P<numbers>{_NUMBERS})"
    r"(?:†[^\]】\n]{0,40}|[,:] ?(?:pp?\.|pages?|slide) ?[\d–-]{1,11})?\\?[\]】］]",
    re.I,
)
_CODE = re.compile(r"(?<!`)(`{1,3})(?!`)[^\n]{1,500}?(?<!`)\1(?!`)")
_LIST_NUMBER = re.compile(
    r"^[ >]*+(?:[*_]*+\(?\d{1,3}[.)][*_]*+|#{1,6} [*_]*+\d{1,2}(?:\.\d{1,2})*+[.):]|#+ \d\.\d)(?= )"
    r"|(?:(?<=[:;,.] )|(?<=and ))\(\d\)(?= [^\W\d])",
    re.M,
)
_DECORATION = re.compile(r"\*{2,3}|(?<!\w)_{1,2}|_{1,2}(?!\w)|&#?\w{1,30};|</?[a-z]{1,6} ?/?>")
_RANK = re.compile(r"\s*+\|\s*+#?(\d{1,3})\.?\s*+\|")
_ITEM = re.compile(r"\s*+(?:[-*+•]|\d{1,3}[.)]) ")
_CREDIT = re.compile(r"[ *(]*+(?:sources?|data|all (?:figures|data))\b", re.I)
# In "the list is [1, 2]" and "x[2]", the brackets hold data.
_BEFORE_DATA = re.compile(
    r"(?:^|[=∈\[]|\b(?:is|are|be|list|array|vector|interval|range|returns?|gives|shape):?) *$"
    r"|(?:\b[a-z]|_\w*)$"
)


@dataclass(frozen=True)
class Marker:
    """A citation marker in an answer, such as [1] or [2-4]."""

    start: int
    end: int
    numbers: tuple[int, ...]


@dataclass(eq=False)
class Statement:
    """A sentence or a table row. The offsets of its figures count from its own start."""

    start: int
    written: str
    text: str  # with spaces in place of code, addresses, markers and emphasis
    row: bool
    figures: list[Figure]
    markers: list[Marker]
    lent: tuple[int, ...] = ()  # the markers of the line above or below its table or list
    titles: bool = False  # it is a heading, or the head of a table
    above: list["Statement"] = field(default_factory=list, repr=False)  # its table's earlier rows
    previous: "Statement | None" = field(default=None, repr=False)  # in the same paragraph
    next_numbers: tuple[int, ...] = ()  # that a later sentence of its paragraph cites
    setting: tuple[str, ...] = ()  # the line that leads into its table or list, and the heading

    @property
    def numbers(self) -> tuple[int, ...]:
        """Return the numbers of the sources that the statement's own markers cite."""
        return tuple(dict.fromkeys(n for marker in self.markers for n in marker.numbers))

    def spelling(self, figure: Figure) -> str:
        """Return one of the statement's figures as the answer writes it."""
        return self.written[figure.start : figure.end]


def without_code(answer: str) -> str:
    """Replace the answer's code by spaces, so that everything else keeps its offset."""
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", answer)
    is_indented = any(line.startswith(("    ", "\t")) for line in lines)
    if is_indented or "```" in answer or "~~~" in answer:
        from markdown_it import MarkdownIt

        for token in MarkdownIt("js-default").disable("inline").parse(answer):
            if token.type in ("fence", "code_block") and token.map:
                for at in range(*token.map):
                    lines[at] = "\n".join(" " * len(part) for part in lines[at].split("\n"))
    return blanked(_CODE, "".join(lines))


def markers_in(prose: str, known: Collection[int]) -> Iterator[Marker]:
    """Yield the citation markers, leaving out brackets that hold data, as in x[2].

    `known` are the numbers of the answer's sources.
    """
    for found in MARKER.finditer(prose):
        numbers = _numbers(found["numbers"])
        before = prose[max(0, found.start() - 16) : found.start()]
        is_data = not set(numbers) <= set(known) and _BEFORE_DATA.search(before)
        if numbers and 0 not in numbers and not is_data:
            yield Marker(*found.span(), numbers)


def read_statements(answer: str, known: Collection[int]) -> list[Statement]:
    """Split an answer into statements. `known` are the numbers of its sources."""
    prose = without_code(answer)
    markers = list(markers_in(prose, known))
    starts = [marker.start for marker in markers]
    prose = blanked(URL, blanked(LINK_TARGET, prose))
    text = blanked(_DECORATION, blanked(_LIST_NUMBER, blanked(MARKER, prose)))
    statements: list[Statement] = []
    lead_in = heading = ""
    for start, end in sentences(prose):
        own = markers[bisect_left(starts, start) : bisect_left(starts, end)]
        words = text[start:end]
        if statements and own and not words.strip(" .()"):  # markers on a line of their own
            _credit_lines_above(statements, own, answer)
            statements[-1].markers += own
            continue
        if own and _CREDIT.match(words):
            _credit_lines_above(statements, own, answer)
        statement = Statement(start, answer[start:end], words, is_row(words), [], own)
        if statements:
            _join_to_previous(statement, statements[-1], answer)
        statement.titles = words.startswith("#") or (statement.row and not statement.above)
        if statement.row or _is_listed(statement, answer):
            statement.setting = lead_in, heading
        elif words.startswith("#"):
            lead_in = ""
            heading = words
        else:
            lead_in = words
        skipped = _row_number_end(statement)
        statement.figures = [figure for figure in claimed_figures(words) if figure.start >= skipped]
        statements.append(statement)
    for statement in reversed(statements):
        if statement.previous:
            statement.previous.next_numbers = statement.numbers or statement.next_numbers
    return statements


def _row_number_end(statement: Statement) -> int:
    """Return the end of a first cell that only counts the table's rows, or 0 if there is none."""
    rank = _RANK.match(statement.text)
    if rank and int(rank[1]) == len(statement.above) - 1:
        return rank.end()
    return 0


def _credit_lines_above(statements: list[Statement], markers: list[Marker], answer: str) -> None:
    """Give the markers below a table or a list to each of its lines that has none lent."""
    numbers = tuple(number for marker in markers for number in marker.numbers)
    for statement in reversed(statements):
        if statement.lent or not (statement.row or _is_listed(statement, answer)):
            return
        statement.lent = numbers


def _is_listed(statement: Statement, answer: str) -> bool:
    """Return whether a statement is on the line of a list's item."""
    return bool(_ITEM.match(answer, answer.rfind("\n", 0, statement.start) + 1))


def _join_to_previous(statement: Statement, before: Statement, answer: str) -> None:
    """Join a row to its table, and a row or a list's item to the line that leads into it."""
    line = answer.rfind("\n", 0, statement.start) + 1
    if line <= before.start:
        statement.previous = before
    if statement.row and before.row and answer.count("\n", before.start, line) == 1:
        statement.above = [*before.above[:2], *before.above[2:][-MAX_RANGE:], before]
        statement.lent = before.lent
        if not before.above and before.numbers:  # the markers of the table's head
            statement.lent = before.numbers
    elif statement.row or _is_listed(statement, answer):
        statement.lent = before.lent if _is_listed(before, answer) else before.numbers


def _numbers(written: str) -> tuple[int, ...]:
    """Return the numbers in a marker, with ranges written out. An absurd range gives none."""
    numbers: list[int] = []
    for first, last in re.findall(r"(\d+)(?: ?[-–] ?\^?(\d+))?", written):
        if not 0 <= int(last or first) - int(first) <= MAX_RANGE:
            return ()
        numbers += range(int(first), int(last or first) + 1)
    return tuple(numbers)
