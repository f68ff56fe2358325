"""Finding what a reply gives for each column, in the layouts that models write."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lilith.audit.statements import MARKER, markers_in
from lilith.cells.columns import Column

_LINE = re.compile(r"^.+", re.M)
_ITEM_START = re.compile(r"[ \t]*+(?:(?:[-*+•]|\d{1,3}[.)]) )?")
_ABSENT = re.compile(
    r"""(?: not[ ](?:\w+ly[ ])?(?P<stated>stated|specified|mentioned)
      | (?:not|none)[ ](?:\w+ly[ ])?(?:stated|found|given|reported|disclosed|provided|applicable)
      | no[ ](?:information|mention) | unknown | n/a )\b""",
    re.X | re.I,
)


@dataclass(frozen=True)
class Entry:
    """What a reply gives for one column."""

    column: Column
    written: str  # all that follows the column's name
    start: int  # of that, in the answer

    @property
    def text(self) -> str:
        """Return it on one line, without its markers and emphasis."""
        return plain_text(self.written)

    @property
    def is_not_stated(self) -> bool:
        """Return whether it says that the document has no answer.

        "Not given to children [1]" is an answer, and so is a cited choice called "not given".
        """
        text = self.text.strip("`*_\"'. ")
        absent = _ABSENT.match(text)
        if not absent:
            return False
        goes_on = text[absent.end() :].lstrip()[:1].isalpha()
        is_a_choice = text.casefold() in map(str.casefold, self.column.choices)
        is_answer = (goes_on or is_a_choice) and MARKER.search(self.written)
        return bool(absent["stated"]) or not is_answer

    def numbers(self, known: Sequence[int]) -> list[int]:
        """Return the numbers of the sources that it cites."""
        return [number for marker in markers_in(self.written, known) for number in marker.numbers]


def plain_text(written: str) -> str:
    """Return a cell without markers and emphasis, and with semicolons between a list's items."""
    lines = MARKER.sub("", written).replace("**", "").split("\n")
    items = [lines[0], *(line[len(_item_start(line)) :] for line in lines[1:])]
    return "; ".join(filter(None, (" ".join(item.split()).rstrip(" ,;") for item in items)))


def find_entries(answer: str, columns: Sequence[Column]) -> dict[str, Entry]:
    """Return the entry of each column that has a line, by name. Of two lines, the last counts."""
    longest_first = sorted(columns, key=lambda column: -len(column.name))
    openings = {column: _opening(column) for column in longest_first}
    heads = []
    for line in _LINE.finditer(answer):
        for column, opening in openings.items():
            if head := opening.match(answer, *line.span()):
                heads.append((column, head))
                break
    entries = {}
    limits = [*(head.start() for _, head in heads[1:]), len(answer)]
    for (column, head), limit in zip(heads, limits, strict=False):
        if written := _written(column, head[0], answer[head.end() : limit]):
            entries[column.name] = Entry(column, written, head.end())
    return entries


def _opening(column: Column) -> re.Pattern[str]:
    """Return a pattern for the start of a column's line, as a list's item or a table's row too."""
    lead = r"[-*+•|#>`_\s]*?(?:\d{1,3}[.)] )?[*`_]*"
    own_type = r"(?:[*`_]* ?\([^()]*\))?"
    return re.compile(rf"{lead}{re.escape(column.name)}{own_type}[*`_ ]*[:：|][*`_]*\s*", re.I)


def _written(column: Column, head: str, rest: str) -> str:
    """Return the rest of a column's line, with any list that is set in below it.

    Below a number or a date, such a list only explains it.
    """
    first, *below = rest.split("\n")
    lines = [first]
    if column.kind == "text" or not first.strip():
        for line in below:
            if not line.strip() or len(_item_start(line)) <= len(_item_start(head)):
                break
            lines.append(line)
    return "\n".join(lines).rstrip(" \r|")


def _item_start(line: str) -> str:
    """Return a line's indent and bullet."""
    found = _ITEM_START.match(line)
    return found[0] if found else ""
